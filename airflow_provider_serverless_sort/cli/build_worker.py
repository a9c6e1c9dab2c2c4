"""`serverless-sort build-worker`."""

import contextlib
import logging
import sys
from dataclasses import replace
from typing import Any

from .. import engine
from ..engine.environment import Environment
from ..engine.image import builders
from ..engine.options import Options, kinds
from ..engine.options.image import BuildWorkerOptions
from .outcome import Outcome


class _AirflowOptions(Options):
    heading = "settings"
    lithops_conn_id: kinds.Text[str | None] = kinds.Text(
        "Take the settings from this Airflow connection. Default: from the Lithops configuration."
    )


OPTIONS = [*BuildWorkerOptions.definitions.values(), *_AirflowOptions.definitions.values()]


def run(given: dict[str, Any], environment: Environment) -> Outcome:
    if conn_id := given.pop("lithops_conn_id", None):
        # Airflow logs to standard output, which is for the result.
        with contextlib.redirect_stdout(sys.stderr):
            from ..hooks.outside_tasks import lithops_config

            environment = replace(environment, lithops_config=lithops_config(conn_id))
    # A build takes minutes, so the builder's output is shown as it comes.
    builders.log.setLevel(logging.INFO)
    result = engine.build_worker(**given, environment=environment)
    return Outcome(result.summary(), str(result))

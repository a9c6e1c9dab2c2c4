"""`serverless-sort teragen`."""

from typing import Any

from .. import engine
from ..engine.environment import Environment
from ..engine.options import TeraGenOptions
from ..report.units import counted, duration, size
from .outcome import Outcome

OPTIONS = TeraGenOptions.definitions.values()


def run(given: dict[str, Any], environment: Environment) -> Outcome:
    summary = engine.teragen(**given, environment=environment).summary()
    written = f"{counted(summary['rows'], 'row')} ({size(summary['bytes'])})"
    return Outcome(summary, f"Wrote {written} to {summary['output_path']} in {duration(summary['seconds'])}.")

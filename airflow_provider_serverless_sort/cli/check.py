"""`serverless-sort check`."""

from typing import Any

from .. import engine
from ..engine.environment import Environment
from ..engine.options import CheckOptions
from ..report.units import counted
from .outcome import Outcome

OPTIONS = CheckOptions.definitions.values()


def run(given: dict[str, Any], environment: Environment) -> Outcome:
    result = engine.check(**given, environment=environment)
    failure = None if result.ok else f"{counted(len(result.failures), 'check')} failed."
    return Outcome(result.summary(), str(result), failure)

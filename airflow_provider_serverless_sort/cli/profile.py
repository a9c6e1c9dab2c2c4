"""`serverless-sort profile`."""

from typing import Any

from .. import engine
from ..engine.environment import Environment
from ..engine.options import ProfileOptions
from .outcome import Outcome

OPTIONS = ProfileOptions.definitions.values()


def run(given: dict[str, Any], environment: Environment) -> Outcome:
    result = engine.profile(**given, environment=environment)
    return Outcome(result.summary(), str(result))

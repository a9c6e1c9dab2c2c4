"""`serverless-sort profile`."""

from argparse import ArgumentParser
from typing import Any

from .. import engine
from ..engine.environment import Environment
from ..engine.options import ProfileOptions
from .arguments import add_options
from .outcome import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    add_options(parser, ProfileOptions.definitions.values())


def run(given: dict[str, Any], environment: Environment) -> Outcome:
    result = engine.profile(**given, environment=environment)
    return Outcome(result.summary(), str(result))

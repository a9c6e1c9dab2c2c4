"""`serverless-sort profile`."""

from argparse import ArgumentParser
from typing import Any

from .. import engine
from ..engine.environment import Environment
from .arguments import OneOrMore, add_memory, add_model
from .outcome import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("path", metavar="PATH", help="a folder or prefix in the store; what is written there is removed")
    add("--input-path", nargs="+", action=OneOrMore, metavar="INPUT", help="also choose p for this input")
    add("--seconds", help="roughly how long to measure (default 20)")
    add("--max-bytes", metavar="BYTES", help="the most to write while measuring")
    add("--max-age", metavar="DAYS", help="use a saved profile that is younger, without measuring")
    add_memory(parser)
    add_model(parser)


def run(options: dict[str, Any], environment: Environment) -> Outcome:
    result = engine.profile(**options, environment=environment)
    return Outcome(result.summary(), str(result))

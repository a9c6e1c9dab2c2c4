"""`serverless-sort validate`."""

from argparse import ArgumentParser
from typing import Any

from .. import engine
from ..engine.environment import Environment
from ..engine.errors import CheckFailed
from ..report.units import counted
from .arguments import OneOrMore, add_memory, add_reading
from .outcome import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="the sorted file or folder")
    parser.add_argument(
        "--against", nargs="+", action=OneOrMore, metavar="INPUT", help="also check for the same records"
    )
    add_memory(parser)
    add_reading(parser)


def run(options: dict[str, Any], environment: Environment) -> Outcome:
    try:
        result, failure = engine.validate(**options, environment=environment), None
    except CheckFailed as error:
        result, failure = error.result, str(error)
    findings = [counted(result.rows, "row"), "in order" if result.sorted else "out of order"]
    if "against" in options and not failure:
        findings.append("matching the input")
    return Outcome(result.summary(), f"{', '.join(findings)}. Checksum {result.checksum}.", failure)

"""`serverless-sort teragen`."""

from argparse import ArgumentParser
from typing import Any

from .. import engine
from ..engine.environment import Environment
from ..report.units import counted, duration, size
from .arguments import add_memory
from .outcome import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("output_path", metavar="OUTPUT", help="the file to write")
    parser.add_argument("--rows", required=True, type=int, metavar="N", help="how many 100-byte records")
    parser.add_argument("--layout", help="text (the default), gensort or hadoop")
    parser.add_argument("--workers", dest="num_workers", type=int, metavar="N", help="default: by the size")
    add_memory(parser)


def run(options: dict[str, Any], environment: Environment) -> Outcome:
    summary = engine.teragen(**options, environment=environment).summary()
    written = f"{counted(summary['rows'], 'row')} ({size(summary['bytes'])})"
    return Outcome(summary, f"Wrote {written} to {summary['output_path']} in {duration(summary['seconds'])}.")

"""Arguments that several commands take. The engine checks their values."""

from argparse import Action, ArgumentParser, Namespace
from typing import Any


class Pairs(Action):
    """Collects a repeated `--option NAME=VALUE` into a dict."""

    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, values: Any, flag: str | None = None
    ) -> None:
        name, equals, value = values.rpartition("=")
        if not equals:
            parser.error(f"{flag} takes {self.metavar}, not {values!r}")
        setattr(namespace, self.dest, {**getattr(namespace, self.dest, {}), name: value})


class OneOrMore(Action):
    """Keeps one path as it is, so that it may be a folder or a glob, and several as a list."""

    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, values: Any, flag: str | None = None
    ) -> None:
        setattr(namespace, self.dest, values[0] if len(values) == 1 else values)


def add_input(parser: ArgumentParser) -> None:
    parser.add_argument(
        "input_path", metavar="INPUT", nargs="+", action=OneOrMore, help="files, a folder or a quoted glob"
    )


def add_reading(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("order").add_argument
    add("--key", action="append", help="a column's name or 0-based position; ts:desc reverses it; repeatable")
    add(
        "--unique-by",
        action="append",
        metavar="KEY",
        help="keep the first row for each value of leading keys",
    )
    add(
        "--dtype",
        dest="dtypes",
        action=Pairs,
        metavar="COL=TYPE",
        help="number, text, datetime, a strptime pattern or a NumPy dtype; repeatable",
    )
    add("--invalid", metavar="{error,last}", help="what to do with a value that is not of its column's type")
    add("--null-values", action="append", metavar="TEXT", help="a spelling of a missing value; repeatable")

    add = parser.add_argument_group("input (inferred unless given)").add_argument
    add("--format", help="csv, jsonl, parquet, lines or terasort")
    add("--delimiter", metavar="CHAR", help=r"what separates fields; \t is a tab")
    add("--header", action="store_true", help="the table has a header")
    add("--no-header", dest="header", action="store_false", help="it has none")
    add("--escape", metavar="CHAR", help="what escapes a quote")
    add("--decimal", metavar="CHAR", help="the decimal mark")
    add("--encoding", help="needed for UTF-16")


def add_writing(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--output-format", metavar="FORMAT", help="default: what the extension says, else as the input")
    add("--compression", metavar="CODEC", help="default: what the extension says")
    add("--part-size", metavar="MB", help="the size of each file in an output folder")
    add("--row-group-size", metavar="ROWS", help="for Parquet")
    add("--on-empty", metavar="skip", help="write nothing and exit 0 when there are no files or no rows")


def add_memory(parser: ArgumentParser) -> None:
    parser.add_argument("--worker-memory", type=int, metavar="MB", help="for each worker (default 2048)")


def add_model(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("model").add_argument
    add("--max-workers", metavar="N", help="the most workers at once")
    add("--profile-path", metavar="PATH", help="where profiles are kept")
    add(
        "--price",
        dest="prices",
        action=Pairs,
        metavar="NAME=DOLLARS",
        help="gb_second, thousand_reads or thousand_writes; repeatable",
    )


def add_shuffle(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("shuffle").add_argument
    add("--mappers", dest="num_mappers", metavar="N", help="default: the model's p")
    add("--reducers", dest="num_reducers", metavar="N", help="default: the model's p")
    add("--granularity", metavar="MB", help="input read at a time (default 64)")
    add("--no-speculative-map", dest="speculative_map", action="store_false", help="never back up a mapper")
    add("--no-speculative-reduce", dest="speculative_reduce", action="store_false", help="nor a reducer")
    add(
        "--no-asynchronous",
        dest="asynchronous",
        action="store_false",
        help="reduce only after the last mapper",
    )
    add("--reduce-start", metavar="SHARE", help="of mappers finished before reducers start (default 0.15)")
    add(
        "--segment-ranges",
        nargs="+",
        action=OneOrMore,
        metavar="BOUNDARY",
        help="boundary keys, or one file of them, in place of sampling",
    )
    add("--scratch-path", metavar="PATH", help="default: a hidden folder beside the output")
    add("--job-id", metavar="ID", help="a run with the same id, input and options resumes")


def add_sort_options(parser: ArgumentParser) -> None:
    add_memory(parser)
    add_reading(parser)
    add_writing(parser)
    add_shuffle(parser)
    add_model(parser)

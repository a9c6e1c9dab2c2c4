"""Python's csv, pandas, Polars, DuckDB and PyArrow write tables of awkward values, in their own dialects.

A sort gives the table in order, or a refusal. A user who knows the dialect then picks from the options that
the refusal suggests, and that must lead to the table in order.
"""

import ast
import csv
import io
import random
import re
from dataclasses import dataclass

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from airflow_provider_serverless_sort import engine
from tests.engine.jobs.test_properties import HERE, random_tasks

PIECES = [*"aZ豆 ,;|\t\"'\\\n#-:", '""', "\r\n", "k,id\n"]
SUGGESTION = re.compile(r"""\b(quote|escape|delimiter|header|header_rows)=("(?:[^"\\]|\\.)*"|'"'|\w+)""")


@dataclass
class Dialect:
    """As this project's options spell it."""

    delimiter: str
    header: bool
    quote: str = '"'
    escape: str = "none"

    @property
    def header_rows(self):
        return int(self.header)


def _csv_settings(rng, dialect):
    """Chooses settings that Python's csv and pandas share, and returns them with the line end."""
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC, csv.QUOTE_NONE])
    dialect.quote = "none" if quoting == csv.QUOTE_NONE else rng.choice('"""\'')
    escapes = quoting == csv.QUOTE_NONE or rng.random() < 0.25
    dialect.escape = "\\" if escapes else "none"
    return {
        "quoting": quoting,
        "quotechar": None if dialect.quote == "none" else dialect.quote,
        "escapechar": "\\" if escapes else None,
        "doublequote": not escapes,
        "lineterminator": rng.choice(["\n", "\r\n"]),
    }


def python_writer(rng, dialect):
    settings = _csv_settings(rng, dialect)

    def write(table, path):
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, delimiter=dialect.delimiter, **settings)
            if dialect.header:
                writer.writerow(table.column_names)
            writer.writerows(row.values() for row in table.to_pylist())

    return write


def pandas_writer(rng, dialect):
    settings = _csv_settings(rng, dialect) | {"encoding": rng.choice(["utf-8", "utf-8-sig"])}
    return lambda table, path: pd.DataFrame(table.to_pydict()).to_csv(
        path, sep=dialect.delimiter, header=dialect.header, index=False, **settings
    )


def polars_writer(rng, dialect):
    dialect.quote = rng.choice('"""\'')
    settings = {
        "quote_style": rng.choice(["necessary", "always", "non_numeric"]),
        "line_terminator": rng.choice(["\n", "\r\n", "\r"] if dialect.quote == '"' else ["\n", "\r\n"]),
        "include_bom": rng.random() < 0.2,
    }
    return lambda table, path: pl.from_arrow(table).write_csv(
        path, separator=dialect.delimiter, include_header=dialect.header, quote_char=dialect.quote, **settings
    )


def duckdb_writer(rng, dialect):
    dialect.quote = rng.choice('"""\'')
    dialect.escape = rng.choice(["none", "none", "\\"])
    settings = {"escapechar": dialect.quote, "quoting": rng.choice([None, csv.QUOTE_ALL])}
    if dialect.escape != "none":
        # Outside quotes, DuckDB would leave a backslash as it is, and in them double it.
        settings = {"escapechar": dialect.escape, "quoting": csv.QUOTE_ALL}
    return lambda table, path: duckdb.from_arrow(table).write_csv(
        str(path), sep=dialect.delimiter, header=dialect.header, quotechar=dialect.quote, **settings
    )


def pyarrow_writer(rng, dialect):
    options = pa.csv.WriteOptions(
        include_header=dialect.header,
        delimiter=dialect.delimiter,
        quoting_style=rng.choice(["needed", "all_valid"]),
    )
    return lambda table, path: pa.csv.write_csv(table, path, options)


def awkward_table(rng):
    pieces = rng.sample(PIECES, rng.randint(1, 6))
    rows = rng.choice([2, 3, 8, 60])

    def texts():
        # A letter somewhere keeps the value from being a number or a null.
        values = [["x", *rng.choices(pieces, k=rng.randrange(4))] for _ in range(rows)]
        return ["".join(rng.sample(value, len(value))) for value in values]

    columns = {"id": [rng.randrange(-20, 1000) for _ in range(rows)], "k": texts()}
    columns |= {f"v{number}": texts() for number in range(rng.randrange(3))}
    return pa.table({name: columns[name] for name in rng.sample(sorted(columns), len(columns))})


def is_regular(path, delimiter, quote, escape="none"):
    """Whether Python finds rows of one width in this dialect."""
    text = io.StringIO(path.read_bytes().decode("utf-8-sig"), newline="")
    quoting = {"quoting": csv.QUOTE_NONE} if quote == "none" else {"quotechar": quote}
    quoting["escapechar"] = None if escape == "none" else escape
    try:
        return len({len(row) for row in csv.reader(text, delimiter=delimiter, strict=True, **quoting)}) == 1
    except csv.Error:
        return False


def sort_as_advised(source, target, options, dialect):
    while True:
        try:
            return engine.sort(source, target, environment=HERE, **options)
        except engine.SortError as refusal:
            message = str(refusal)
        suggested = [(name, ast.literal_eval(value)) for name, value in SUGGESTION.findall(message)]
        true = {name: value for name, value in suggested if getattr(dialect, name) == value}
        assert true.keys() - options.keys(), message
        assert re.search(r"in\.csv(, line \d+| has no column)", message)
        options |= true


def check_real_writer(seed, folder):
    rng = random.Random(seed)
    table = awkward_table(rng)
    dialect = Dialect(rng.choice(",,\t\t;|"), rng.random() < 0.75)
    writer = rng.choice([python_writer, pandas_writer, polars_writer, duckdb_writer, pyarrow_writer])
    write = writer(rng, dialect)
    source = folder / "in.csv"
    write(table, source)
    key = rng.choice(["id", "k"])
    expected = table.sort_by(key)
    write(expected, folder / "expected.csv")
    if dialect.quote == "'" and b"'" not in source.read_bytes():
        dialect.quote = "none"
    options = random_tasks(rng) | {"key": key}
    if not dialect.header and rng.random() < 0.5:
        options["names"] = table.column_names
    elif not dialect.header:
        options["key"] = table.column_names.index(key)
    # What a file does not show, its user must say.
    fits_double_quotes = any(
        is_regular(source, dialect.delimiter, '"', one) for one in ("none", dialect.escape)
    )
    if dialect.quote != '"' and fits_double_quotes:
        options |= {"quote": dialect.quote, "escape": dialect.escape}
    if dialect.escape != "none" and is_regular(source, dialect.delimiter, dialect.quote):
        options["escape"] = dialect.escape

    sort_as_advised(source, folder / "out.csv", dict(options), dialect)
    assert (folder / "out.csv").read_bytes() == (folder / "expected.csv").read_bytes()

    sort_as_advised(source, folder / "out.parquet", dict(options), dialect)
    converted = pq.read_table(folder / "out.parquet")
    assert list(converted.to_pydict().values()) == list(expected.to_pydict().values())


@pytest.mark.parametrize("seed", range(120))
def test_the_table_comes_out_in_order_at_once_or_as_advised(seed, tmp_path):
    check_real_writer(seed, tmp_path)

"""Random Arrow tables with awkward values, and the order that a sort must give them."""

import datetime
import math
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from airflow_provider_serverless_sort import engine

#: Runs every task in the calling process.
HERE = engine.Environment(in_process=True)

_FLOATS = [0.0, -0.0, math.nan, -math.nan, math.inf, -math.inf, 1.5, -1.5, 2.0**-14, -(2.0**-14), 65504.0]
_BYTES = [b"", b"\0", b"\0\0", b"\1", b"\2", b"a", b"a\0", b"a\1b", b"ab", b"\xff", b"\xff\xff", b"x" * 300]

FLAT_TYPES = [
    pa.bool_(),
    *(pa.type_for_alias(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)),
    pa.float16(),
    pa.float32(),
    pa.float64(),
    pa.decimal128(5, 2),
    pa.decimal128(18, 0),
    pa.decimal128(19, 4),
    pa.decimal128(38, 10),
    pa.decimal256(70, 3),
    pa.date32(),
    pa.time32("ms"),
    pa.time64("ns"),
    pa.timestamp("ms"),
    pa.timestamp("ns", "Europe/Madrid"),
    pa.duration("s"),
    pa.string(),
    pa.large_string(),
    pa.binary(),
    pa.binary(1),
    pa.binary(5),
    pa.binary(8),
    pa.null(),
]
NESTED_TYPES = [
    pa.list_(pa.int32()),
    pa.large_list(pa.list_(pa.string())),
    pa.map_(pa.string(), pa.list_(pa.float64())),
    pa.struct([("a", pa.bool_()), pa.field("b", pa.struct([("c", pa.binary())]), nullable=False)]),
    pa.list_(pa.struct([pa.field("x", pa.int8(), nullable=False), ("y", pa.list_(pa.bool_()))])),
]


def _integer(rng, low, high):
    return rng.choice([low, high, max(low, -1), 0, 1, rng.randint(low, high), rng.randint(low, high)])


def random_value(rng, kind, nullable=True):
    if pa.types.is_null(kind) or (nullable and rng.random() < 0.15):
        return None
    if pa.types.is_struct(kind):
        return {member.name: random_value(rng, member.type, member.nullable) for member in kind}
    if pa.types.is_map(kind):
        return [(f"k{n}", random_value(rng, kind.item_type)) for n in range(rng.randrange(3))]
    if pa.types.is_nested(kind):
        return [random_value(rng, kind.value_type) for _ in range(rng.randrange(4))]
    if pa.types.is_boolean(kind):
        return rng.random() < 0.5
    if pa.types.is_floating(kind):
        return np.dtype(f"f{kind.byte_width}").type(rng.choice([*_FLOATS, rng.uniform(-9, 9)]))
    if pa.types.is_decimal(kind):
        return Decimal(f"{_integer(rng, 1 - 10**kind.precision, 10**kind.precision - 1)}e-{kind.scale}")
    if pa.types.is_unsigned_integer(kind):
        return _integer(rng, 0, 2**kind.bit_width - 1)
    if pa.types.is_signed_integer(kind):
        return _integer(rng, -(2 ** (kind.bit_width - 1)), 2 ** (kind.bit_width - 1) - 1)
    if pa.types.is_time(kind):
        return datetime.time(rng.randrange(24), rng.randrange(3), microsecond=1000 * rng.randrange(3))
    if pa.types.is_temporal(kind):
        return _integer(rng, -700_000, 700_000) * 1000 ** pa.types.is_timestamp(kind)
    if pa.types.is_fixed_size_binary(kind):
        return bytes(rng.choices([0, 1, 127, 128, 255], k=kind.byte_width))
    value = rng.choice([*_BYTES, rng.randbytes(3)])
    return value if pa.types.is_binary(kind) else value.decode("latin-1")


def random_table(rng, types, rows):
    """Columns c0, c1, ... of these types, then `row`, the row's number."""
    columns = {
        f"c{n}": pa.array([random_value(rng, kind) for _ in range(rows)], kind)
        for n, kind in enumerate(types)
    }
    return pa.table({**columns, "row": pa.array(range(rows), pa.int64())})


def comparable(value):
    """The value, or None for a null or NaN."""
    return None if value != value else value


def sorted_rows(columns, descending):
    """The row numbers in stable order by these lists of values, with nulls and NaN last."""
    rows = list(range(len(columns[0])))
    for values, reverse in reversed(list(zip(columns, descending, strict=True))):
        present = [row for row in rows if comparable(values[row]) is not None]
        missing = [row for row in rows if comparable(values[row]) is None]
        rows = sorted(present, key=values.__getitem__, reverse=reverse) + missing
    return rows


def same_values(left, right):
    """Whether two tables hold the same, where NaN is NaN and -0.0 is not 0.0."""
    return repr(left.to_pydict()) == repr(right.to_pydict())


def sort_here(source, output, **options):
    return engine.sort(source, output, environment=HERE, **options)


def read_parts(result):
    """All of a sort's output. The parts must have one schema."""
    return pa.concat_tables(pq.ParquetFile(part).read() for part in result.parts)


def page_rows(most):
    """The option of `pq.write_table` that limits a page's rows. Before PyArrow 23 there is no limit."""
    return {"max_rows_per_page": most} if pa.cpp_version_info.major >= 23 else {}

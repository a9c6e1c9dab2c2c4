"""The Thrift kernel against the plain decoder."""

import random

import pytest

from airflow_provider_serverless_sort.engine.formats.parquet import thrift
from airflow_provider_serverless_sort.engine.formats.parquet.selection import ITEM, Field, Selection
from airflow_provider_serverless_sort.engine.formats.parquet.thrift import (
    BINARY,
    DOUBLE,
    I32,
    I64,
    LIST,
    STRUCT,
    TRUE,
    Items,
    Struct,
)
from airflow_provider_serverless_sort.engine.formats.parquet.thrift_kernels import ABSENT, BIT, END, START

SELECTION = Selection(
    (2, ITEM),
    number=Field((1,), I64),
    flags=Field((20, ITEM), I64, BIT),
    start=Field((3,), BINARY, START),
    end=Field((3,), BINARY, END),
)


def random_item(rng):
    fields = [
        (1, I64, rng.randrange(-(2**63), 2**63) >> rng.randrange(64)),
        (2, TRUE, rng.random() < 0.5),
        (3, BINARY, rng.randbytes(rng.randrange(200))),
        (4, STRUCT, Struct((1, DOUBLE, rng.randbytes(8)), (300, LIST, Items(TRUE, [b"\1", b"\2"])))),
        (20, LIST, Items(I32, rng.sample(range(20), rng.randint(1, 20)))),
    ]
    return Struct(*rng.sample(fields, rng.randrange(6)))


@pytest.mark.parametrize("seed", range(20))
def test_chosen_fields_are_those_that_were_encoded(seed):
    rng = random.Random(seed)
    items = [random_item(rng) for _ in range(rng.randint(1, 30))]
    data = thrift.encode(Struct((1, I32, 7), (2, LIST, Items(STRUCT, items))))

    for item, row in zip(items, SELECTION.read(data, len(items)), strict=True):
        assert row["number"] == item.get(1, ABSENT)
        assert row["flags"] == (sum(1 << bit for bit in item[20]) if 20 in item else ABSENT)
        assert data[row["start"] : row["end"]] == item.get(3, b"")
    assert SELECTION.read(data, len(items) - 1) is None
    assert all(SELECTION.read(data[:size], len(items)) is None for size in range(0, len(data), 7))


def test_a_chosen_field_of_another_type_is_malformed():
    assert SELECTION.read(thrift.encode(Struct((2, LIST, Items(STRUCT, [Struct((1, BINARY, b""))]))))) is None

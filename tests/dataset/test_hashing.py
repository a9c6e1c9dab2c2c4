import os
import pickle
import subprocess
import sys
from collections import namedtuple
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum, IntEnum, StrEnum
from fractions import Fraction
from pathlib import Path, PurePosixPath
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from airflow_provider_serverless_sort.dataset.hashing import stable_hash
from airflow_provider_serverless_sort.dataset.shipping import dumps

Point = namedtuple("Point", "x y")
Colour = Enum("Colour", "RED")
Level = IntEnum("Level", "ONE")
Word = StrEnum("Word", {"A": "a"})
NOON = datetime(2026, 10, 25, 12, tzinfo=UTC)
TWICE = datetime(2026, 10, 25, 2, 30, tzinfo=ZoneInfo("Europe/Madrid"))


@dataclass(frozen=True)
class Cell:
    name: str
    note: str = field(default="", compare=False)


@dataclass(frozen=True)
class Caseless:
    text: str

    def __eq__(self, other):
        return self.text.lower() == other.text.lower()


EQUAL_KEYS = [
    [1, 1.0, True, Decimal(1), Fraction(1), 1 + 0j, np.int8(1), np.float32(1), np.True_, Level.ONE],
    [0, -0.0, False],
    [2**70, float(2**70)],
    ["a", np.str_("a"), Word.A],
    ["\udcff"],
    [b"a", np.bytes_(b"a")],
    [None],
    [(1, ("a", None)), Point(1.0, ("a", None))],
    [frozenset(["a", "b", 1]), frozenset([1.0, "b", "a"])],
    [NOON, NOON.astimezone(timezone(timedelta(hours=2))), pd.Timestamp(NOON)],
    [NOON.replace(tzinfo=None), pd.Timestamp(NOON.replace(tzinfo=None))],
    [TWICE, TWICE.replace(fold=1)],
    [timedelta(days=1), pd.Timedelta(hours=24)],
    [date(2026, 1, 1)],
    [Path("a/b"), PurePosixPath("a//b")],
    [UUID(int=5)],
    [Colour.RED],
    [Cell("a", "one"), Cell("a", "other")],
    [Caseless("a"), Caseless("A")],
]


def test_equal_keys_hash_alike_in_another_process():
    assert all(key == keys[0] for keys in EQUAL_KEYS for key in keys)
    program = (
        f"import pickle, sys; from {stable_hash.__module__} import stable_hash\n"
        "pickle.dump([{*map(stable_hash, ks)} for ks in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)"
    )
    variables = os.environ | {"PYTHONHASHSEED": "12345"}
    there = subprocess.check_output([sys.executable, "-c", program], input=dumps(EQUAL_KEYS), env=variables)
    assert pickle.loads(there) == [{stable_hash(keys[0])} for keys in EQUAL_KEYS]


@pytest.mark.parametrize(
    "key_of",
    [
        lambda n: 1024 * n,
        lambda n: n / 4,
        lambda n: f"user-{n}",
        lambda n: ("a", n),
        lambda n: Cell(str(n)),
        lambda n: NOON + timedelta(days=n),
    ],
)
def test_regular_keys_are_spread(key_of):
    counts = np.bincount([stable_hash(key_of(n)) % 8 for n in range(4000)], minlength=8)
    assert counts.min() > 350

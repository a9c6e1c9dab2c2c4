import random
from collections import Counter
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import pairwise

import pytest

from airflow_provider_serverless_sort.engine.batch import MISSING, Spans
from airflow_provider_serverless_sort.engine.keys import form_kernels as forms
from airflow_provider_serverless_sort.engine.keys.encoding import Key, KeyWriter, forms_of, write_values
from airflow_provider_serverless_sort.engine.keys.tallies import having, rows_of
from tests.support.random_tables import random_decimal, random_instant, spell_instant, spell_number


def assert_orders_as(values, texts, reading, descending):
    keys = write_values(Key("k", 0, descending, reading=reading), [text.encode() for text in texts])
    pairs = sorted(((value, keys[row], texts[row]) for row, value in enumerate(values)), reverse=descending)
    for (value, key, text), (later, later_key, later_text) in pairwise(pairs):
        assert MISSING not in (key[0], later_key[0]), (text, later_text)
        in_order = key == later_key if value == later else key < later_key and not later_key.startswith(key)
        assert in_order, (text, later_text)


def check_numbers(seed):
    rng = random.Random(seed)
    values = [random_decimal(rng) for _ in range(60)]
    values += [
        Decimal(f"{rng.randint(-99, 99)}e{rng.choice([-400, -62, -61, -60, 58, 59, 60, 400])}")
        for _ in range(20)
    ]
    values = rng.choices(values, k=200)
    texts = [spell_number(rng, value) for value in values]
    assert_orders_as(
        [*values, Decimal("inf"), Decimal("-inf")], [*texts, "Inf", "-infinity"], forms.POINT, seed % 2
    )
    grouped = [f"{value:,f}".translate({44: rng.choice(". '\xa0\u202f"), 46: ","}) for value in values]
    assert_orders_as(values, grouped, forms.COMMA, seed % 2)


PATTERNS = {
    forms.ISO: [
        "%Y/%m/%d %H:%M:%S",
        "%G-W%V-%uT%H:%M:%S",
        "%Y-%jT%H%M%S",
        "%Y:%m:%d %H:%M:%S",
        "%Y-%m-%d %H:%M:%S UTC",
    ],
    forms.DAY_FIRST: ["%d/%m/%Y %H:%M:%S", "%-d.%-m.%Y, %-H:%M:%S", "%d-%m-%y %H:%M:%S"],
    forms.MONTH_FIRST: ["%-m/%-d/%Y %-I:%M:%S %p", "%m/%d/%y %I:%M:%S%P"],
    forms.MONTH_NAME: [
        "%a, %d %b %Y %H:%M:%S GMT",
        "%A, %B %-d, %Y at %-I:%M:%S %p",
        "%a %b %e %H:%M:%S %Y",
        "[%d/%b/%Y:%H:%M:%S +0000]",
        "%d-%^b-%y %H:%M:%S",
    ],
}


def check_dates(seed):
    rng = random.Random(seed)
    values = rng.choices([random_instant(rng) for _ in range(80)], k=200)
    assert_orders_as(values, [spell_instant(rng, value) for value in values], forms.ISO, seed % 2)
    pool = [datetime(1969, 1, 1) + timedelta(seconds=rng.randrange(100 * 365 * 86_400)) for _ in range(60)]
    values = rng.choices(pool, k=150)
    for reading, patterns in PATTERNS.items():
        assert_orders_as(
            values, [value.strftime(rng.choice(patterns)) for value in values], reading, seed % 2
        )


def check_junk(seed):
    """A value's form does not depend on the reading tried, and Python agrees on plain numbers."""
    rng = random.Random(seed)
    pieces = [
        *"0123456789" * 3,
        *"-+.,:/ eETZW$%()'_[]",
        "2024",
        "Jan",
        "inf",
        "na",
        "€",
        "\xa0",
        "pm",
        "mai",
        "年",
        " BST",
        "0" * 30,
    ]
    values = ["".join(rng.choices(pieces, k=rng.randint(1, 10))).encode() for _ in range(300)]
    fields, tallies = Spans.of(values), []
    for reading in (0, forms.POINT, forms.COMMA, forms.ISO, forms.DAY_FIRST):
        writer = KeyWriter([Key("k", 0, reading=reading)], [0])
        writer.write(fields, fields, 0)
        tallies.append(writer.tallies())
    found = forms_of(fields).tolist()
    for tally in tallies:
        parsed = having(tally[0], forms.NUMBERS | forms.DATES | forms.NULL)
        assert {form: seen.rows for form, seen in parsed.items()} == Counter(filter(None, found))
        assert rows_of(tally[0]) == len(values)
    for value, form in zip(values, found, strict=True):
        if (
            not value.strip(b"0123456789+-.eE ")
            and b"_" not in value
            and len(value) < 15
            and _is_float(value)
        ):
            assert form & forms.POINT, value


def _is_float(value):
    try:
        float(value)
    except ValueError:
        return False
    return True


@pytest.mark.parametrize("check", [check_numbers, check_dates, check_junk])
@pytest.mark.parametrize("seed", range(20))
def test_keys_order_as_python_values_do(check, seed):
    check(seed)


@pytest.mark.parametrize("descending", [False, True])
def test_text_keys_order_by_byte_and_none_is_a_prefix(descending):
    rng = random.Random(0)
    values = sorted({bytes(rng.choices(b"\0\1\2a\xfd\xfe\xff", k=rng.randint(1, 4))) for _ in range(900)})
    keys = write_values(Key("k", 0, descending), [*(values[::-1] if descending else values), b""])
    assert all(
        keys[row] < keys[row + 1] and not keys[row + 1].startswith(keys[row]) for row in range(len(values))
    )


@pytest.mark.parametrize(
    "text",
    [
        "1.2.3",
        "10.0.0.1",
        "555-123-4567",
        "SKU123",
        "12 Main St",
        "2023-02-30",
        "25:61",
        "09:00-17:00",
        "3/45",
        "-",
        "May",
    ],
)
def test_these_are_text(text):
    assert forms_of(Spans.of([text.encode()])).tolist() == [0]

"""Small kernels against the obvious slow versions, on buffers with no more padding than is promised."""

import random
import zlib
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

from airflow_provider_serverless_sort.engine.batch import Spans, padded
from airflow_provider_serverless_sort.engine.errors import SortError
from airflow_provider_serverless_sort.engine.formats.parquet.parsed_fields import ParsedFields
from airflow_provider_serverless_sort.engine.formats.parquet.rows import RowCodec
from airflow_provider_serverless_sort.engine.formats.text.field_kernels import Grid, blank_nulls
from airflow_provider_serverless_sort.engine.jobs.checksum_kernels import crc_sum
from airflow_provider_serverless_sort.engine.keys import form_kernels as forms
from airflow_provider_serverless_sort.engine.keys.ordering_kernels import drop_repeats, first_disorder
from airflow_provider_serverless_sort.engine.native.span_kernels import take
from airflow_provider_serverless_sort.engine.shuffle.window import Sorter, Window
from tests.support.mutation import BINARY_TOKENS, TEXT_TOKENS, mutated
from tests.support.random_tables import random_instant, spell_instant


@pytest.fixture(params=range(5))
def rng(request):
    return random.Random(request.param)


def listed(spans):
    return [spans[index] for index in range(len(spans))]


def test_take_copies_a_value_of_any_size():
    rng = random.Random(0)
    for size in range(600):
        values = [rng.randbytes(3), rng.randbytes(size)]
        target = padded(3 + 2 * size)
        written = take(Spans.of(values), np.array([1, 0, 1]), 3, target)
        assert target[:written].tobytes() == values[1] + values[0] + values[1]


def test_crc_sum_is_the_sum_of_zlibs_crcs(rng):
    records = [rng.randbytes(rng.randrange(40)) for _ in range(200)]
    assert crc_sum(Spans.of(records), len(records)) == sum(map(zlib.crc32, records))


@pytest.mark.parametrize("unique", [False, True])
def test_first_disorder_is_the_first_key_before_its_predecessor(rng, unique):
    for _ in range(100):
        groups = sorted(b"p" * 9 + rng.randbytes(rng.randrange(3)).hex().encode() + b"\0" for _ in range(5))
        groups.insert(rng.randrange(6), groups.pop())
        keys = [group + b"rest" + len(group).to_bytes(4, "little") for group in groups] if unique else groups
        wrong = [
            row
            for row in range(1, 5)
            if groups[row] < groups[row - 1] or (unique and groups[row] == groups[row - 1])
        ]
        assert first_disorder(Spans.of(keys), 5, unique) == min(wrong, default=-1)


def test_blank_nulls_empties_exactly_the_null_values(rng):
    values = [
        b"n" * rng.choice([0, 7, 70]) + bytes(rng.choices(b"ab", k=rng.randrange(3))) for _ in range(99)
    ]
    nulls, packed = rng.sample(values, 4), Spans.of(values)
    fields = Spans(packed.data, packed.starts.copy(), packed.ends.copy())
    blank_nulls(fields, Grid(1, len(fields), len(fields)), Spans.of(nulls), len(nulls))
    assert listed(fields) == [b"" if value in nulls else value for value in values]


def test_booleans_are_read_in_any_case_and_nothing_else_is(rng):
    meanings = {b"true": True, b"false": False, b"1": True, b"0": False, b"": None, b"null": None}
    for _ in range(300):
        word = bytearray(rng.choice(list(meanings)))
        for at in range(len(word)):
            word[at] ^= rng.choice([0, 0, 0, 0, 32, 32, 64])
        fields = ParsedFields(Spans.of([bytes(word)]), forms.BOOLEAN)
        # Control characters count as blanks.
        spelled = bytes(word).strip(bytes(range(33))).lower()
        assert fields.readable == (spelled in meanings), word
        if fields.readable:
            assert fields.array(pa.bool_(), pa.bool_()).to_pylist() == [meanings[spelled]]


def test_dates_are_read_as_python_wrote_them(rng):
    instants = [random_instant(rng) for _ in range(300)]
    fields = ParsedFields(Spans.of([spell_instant(rng, instant).encode() for instant in instants]), forms.ISO)
    microseconds = fields.array(pa.timestamp("us"), pa.int64()).to_pylist()
    assert [datetime.fromtimestamp(0, UTC) + timedelta(microseconds=n) for n in microseconds] == instants


def test_any_field_is_read_or_refused_at_the_very_end_of_its_buffer(rng):
    samples = [b"-1,234.50e3", b"(5 kg)", b"-", b"2024-05-01T10:00:00.5+02:00", b"3 May 24 1:02 pm", b"true"]
    for _ in range(300):
        value = Spans.of([mutated(rng, rng.choice(samples), TEXT_TOKENS)])
        for reading in (forms.POINT, forms.COMMA, forms.ISO, forms.MONTH_NAME, forms.CLOCK, forms.BOOLEAN):
            if (fields := ParsedFields(value, reading)).readable:
                fields.summary()


def test_a_key_too_short_for_its_unique_by_suffix_is_compared_within_its_window():
    entries = b"\x00\x01a" + b"\x04\x01\xff\xff\xff\xffb" * 2
    window = Window(Spans.of([entries]).data, np.array([0]), np.array([len(entries)]))
    sorter = Sorter(3)
    order = sorter.sort(window, sorter.load(window, 3))
    count = drop_repeats(window.data, order, len(order), Spans.of([]).data, 0, False)
    assert [listed(block) for block in sorter.records(window, count)] == [[b"a", b"b"]]


def test_damaged_records_give_valid_columns_or_a_clear_error(rng):
    table = pa.table({"a": [b"x" * 40, None] * 4, "b": [[b"y", b""], []] * 4, "c": [[1], [2, 3]] * 4})
    codec = RowCodec(table.schema)
    records = bytes(codec.encode([column.chunk(0) for column in table.columns]).joined)
    for _ in range(200):
        damaged = Spans.of([mutated(rng, records, BINARY_TOKENS, keep_size=True)])
        try:
            columns = codec.decode(damaged.data, len(table))
        except SortError:
            continue
        for column in columns:
            column.validate(full=True)

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_serverless_sort.engine.formats.parquet import footer, thrift
from airflow_provider_serverless_sort.engine.formats.parquet.file_layout import KeyColumn
from airflow_provider_serverless_sort.engine.formats.parquet.keys import encode_keys
from airflow_provider_serverless_sort.engine.formats.parquet.rows import RowCodec
from airflow_provider_serverless_sort.engine.formats.parquet.stored_file import ReadLimits, StoredFile
from airflow_provider_serverless_sort.engine.storage import Access, open_store
from tests.support.arrow_tables import (
    FLAT_TYPES,
    NESTED_TYPES,
    comparable,
    random_table,
    same_values,
    sorted_rows,
)

MB = 2**20


def saved(table, path, **options):
    pq.write_table(table, path, **options)
    store = open_store(str(path), Access())
    return StoredFile(store, store.stat(str(path)))


def bare_columns(file):
    batches = [
        batch
        for group in range(len(file.group_rows))
        for batch in file.batches(group, ReadLimits(64 * MB, MB))
    ]
    return [pa.concat_arrays(chunks) for chunks in zip(*batches, strict=True)]


def listed(spans):
    return [spans[index] for index in range(len(spans))]


def test_a_footer_is_encoded_to_the_bytes_it_was_decoded_from(tmp_path):
    table = random_table(random.Random(0), FLAT_TYPES + NESTED_TYPES, 40)
    saved(table, tmp_path / "t.parquet", row_group_size=2, sorting_columns=[pq.SortingColumn(0, True, False)])
    data = (tmp_path / "t.parquet").read_bytes()
    encoded = data[-footer.TAIL - footer.footer_size(data) : -footer.TAIL]
    assert thrift.encode(thrift.decode(encoded)) == encoded


@pytest.mark.parametrize("seed", range(12))
def test_any_slice_of_any_columns_comes_back_from_its_records(seed, tmp_path):
    rng = random.Random(seed)
    types = rng.sample(FLAT_TYPES, rng.randint(0, 12)) + rng.sample(NESTED_TYPES, seed % 6)
    file = saved(random_table(rng, types, 90), tmp_path / "t.parquet")
    codec, columns, start = RowCodec(file.schema.bare), bare_columns(file), rng.randrange(20)
    sliced = [column[start : start + 61] for column in columns]
    records = codec.encode(sliced)
    assert listed(records) == listed(codec.encode(columns))[start : start + 61]
    decoded = pa.table(codec.decode(records.data, 61), schema=file.schema.bare)
    decoded.validate(full=True)
    assert same_values(decoded, pa.table(sliced, schema=file.schema.bare))


def test_what_lies_under_a_null_is_no_part_of_the_record():
    codec, all_null = RowCodec([pa.field("a", pa.int64())]), pa.py_buffer(b"\0")
    array = pa.Array.from_buffers(pa.int64(), 2, [all_null, pa.py_buffer(bytes(range(16)))])
    assert len(set(listed(codec.encode([array])))) == 1


@pytest.mark.parametrize("descending", [False, True])
def test_keys_of_every_flat_type_order_and_tie_as_their_values_do(descending, tmp_path):
    table = random_table(random.Random(1), FLAT_TYPES, 150)
    columns = bare_columns(saved(table, tmp_path / "t.parquet"))
    for number, kind in enumerate(FLAT_TYPES):
        values = table.column(number).to_pylist()
        keys = listed(encode_keys([KeyColumn(number, descending)], [columns[number]]))
        assert sorted(range(150), key=keys.__getitem__) == sorted_rows([values], [descending]), kind
        assert len(set(keys)) == len(set(map(comparable, values))), kind
        assert not any(other != key and other.startswith(key) for key in set(keys) for other in set(keys)), (
            kind
        )


def test_a_row_range_is_read_in_small_batches_even_when_a_dictionary_hides_large_values(tmp_path):
    values = pa.DictionaryArray.from_arrays(pa.array([0] * 3000), pa.array(["x" * 20_000]))
    file = saved(pa.table({"row": range(3000), "text": values}), tmp_path / "t.parquet")
    batches = list(file.batches(0, ReadLimits(64 * MB, MB), start=100, end=2900))
    assert [row for rows, _ in batches for row in rows.to_pylist()] == list(range(100, 2900))
    assert max(texts.nbytes for _, texts in batches) < 2 * MB

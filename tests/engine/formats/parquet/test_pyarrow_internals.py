"""What we assume of PyArrow beyond its documentation. If one of these fails, see pyarrow_internals.py."""

import io

import pyarrow as pa
import pyarrow.parquet as pq

from airflow_provider_serverless_sort.engine.formats.parquet import footer, thrift
from airflow_provider_serverless_sort.engine.formats.parquet import pyarrow_internals as internals
from airflow_provider_serverless_sort.engine.formats.parquet.schema import NAME

TABLE = pa.table({"n": range(100)})


class NotingReads(io.BytesIO):
    furthest = 0

    def read(self, size=-1):
        self.furthest = max(self.furthest, self.tell() + size)
        return super().read(size)


def written(table, **options):
    """The file, and its decoded footer."""
    file = NotingReads()
    pq.write_table(table, file, store_schema=False, **options)
    return file, thrift.decode(footer.split(memoryview(file.getvalue()))[1])


def test_the_batch_size_can_change_during_an_iteration():
    file, sizes = pq.ParquetFile(written(TABLE)[0]), []
    for batch in file.iter_batches(1, use_threads=False):
        sizes.append(len(batch))
        internals.resize_batches(file, 3 * len(batch))
    assert sizes == [1, 3, 9, 27, 60]


def test_the_last_of_a_repeated_thrift_field_counts():
    _, fields = written(TABLE)
    original = thrift.encode(fields)
    fields[footer.SCHEMA][1][NAME] = b"renamed"
    fields[footer.ROWS] = 7
    overrides = thrift.appended(fields.only([footer.SCHEMA, footer.ROWS]))
    metadata = footer.as_metadata(internals.override_fields(original, overrides))
    assert (metadata.schema.names, metadata.num_rows) == (["renamed"], 7)


def test_pages_are_read_by_metadata_that_is_not_the_files_own():
    file, fields = written(TABLE, row_group_size=60)
    fields[footer.SCHEMA][1][NAME] = b"renamed"
    del fields[footer.ROW_GROUPS][0]
    fields[footer.ROW_GROUPS][0][footer.GROUP_ROWS] += 1
    opened = internals.open_with_metadata(file, footer.as_metadata(thrift.encode(fields)))
    (batch,) = opened.iter_batches(100, [0], use_threads=False)
    assert batch.to_pydict() == {"renamed": list(range(60, 100))}


def test_reads_end_near_the_column_chunk_even_for_an_old_writer():
    file, fields = written(pa.table({"n": range(100), "other": range(100)}), use_dictionary=False)
    fields[footer.CREATED_BY] = b"parquet-mr version 1.2.0"
    metadata = footer.as_metadata(thrift.encode(fields))
    chunk = metadata.row_group(0).column(0)
    list(internals.open_with_metadata(file, metadata, pre_buffer=False).iter_batches(columns=["n"]))
    assert (
        0 < file.furthest <= chunk.data_page_offset + chunk.total_compressed_size + internals.READ_PAST_CHUNK
    )


def test_a_dictionary_keeps_its_order_and_unused_entries_through_a_file():
    column = internals.with_dictionary(pa.chunked_array([["a", "new"]]), pa.array(["unused", "z", "a"]))
    file, fields = written(pa.table({"c": column}))
    dictionary = internals.stored_dictionary(file, footer.as_metadata(thrift.encode(fields)), "c")
    assert dictionary.to_pylist() == ["unused", "z", "a", "new"]

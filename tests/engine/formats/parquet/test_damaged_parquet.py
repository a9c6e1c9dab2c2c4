"""Encrypted, damaged and self-contradicting Parquet files give a clear error."""

import base64
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pyarrow.parquet.encryption as encryption
import pytest

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine.errors import DataError, SortError
from airflow_provider_serverless_sort.engine.formats.parquet import footer, thrift
from tests.support.arrow_tables import HERE, sort_here
from tests.support.damaged_parquet import with_footer

ROOT = Path(__file__).parents[4]
TABLE = pa.table({"k": range(100), "s": [f"row {number}" for number in range(100)]})
# Field ids of parquet.thrift.
FILE_ROWS, GROUPS, GROUP_ROWS, COLUMNS, CHUNK, TYPE, VALUES, DATA, DICTIONARY = 3, 4, 3, 1, 3, 1, 5, 9, 11
STATISTICS, MIN_VALUE = 12, 6


def edited(path, edit):
    pq.write_table(TABLE, path, row_group_size=50)
    path.write_bytes(with_footer(path.read_bytes(), edit))
    return path


def chunk(fields, group, leaf):
    return fields[GROUPS][group][COLUMNS][leaf][CHUNK]


def test_seeded_damage_never_crashes_hangs_or_loses_rows():
    command = [sys.executable, "-m", "tests.support.damaged_parquet", "400", "700"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-20:] + done.stderr


class PlainKeys(encryption.KmsClient):
    def wrap_key(self, key, master):
        return base64.b64encode(key)


@pytest.mark.parametrize("plain_footer", [True, False])
def test_an_encrypted_column_is_refused(plain_footer, tmp_path):
    settings = encryption.EncryptionConfiguration(
        footer_key="footer",
        column_keys={"secret": ["s"]},
        plaintext_footer=plain_footer,
        double_wrapping=False,
    )
    properties = encryption.CryptoFactory(lambda _: PlainKeys()).file_encryption_properties(
        encryption.KmsConnectionConfig(), settings
    )
    pq.write_table(TABLE, tmp_path / "in.parquet", encryption_properties=properties)
    script = "from airflow_provider_serverless_sort import engine; engine.sort('in.parquet', 'out/', key='k')"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "in.parquet is an encrypted Parquet file" in done.stderr


def lose_a_group(fields):
    del fields[GROUPS][1]


def shorten_a_group(fields):
    fields[FILE_ROWS] -= 1
    fields[GROUPS][1][GROUP_ROWS] -= 1


def recount(rows):
    def edit(fields):
        fields[FILE_ROWS] = 50 + rows
        fields[GROUPS][1][GROUP_ROWS] = rows
        chunk(fields, 1, 0)[VALUES] = chunk(fields, 1, 1)[VALUES] = rows

    return edit


def repeat_a_group(fields):
    fields[GROUPS][1] = fields[GROUPS][0]


def nest_the_schema(fields):
    group = thrift.Struct((3, thrift.I32, 0), (4, thrift.BINARY, b"g"), (5, thrift.I32, 1))
    fields[2][2:2] = [group] * 2000


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lose_a_group, "counts 100 rows, but its row groups have 50"),
        (shorten_a_group, "row group 1 has a row count that differs"),
        (recount(49), "row group 1 has more rows than its footer says"),
        (recount(51), "row group 1 lacks some of its rows"),
        (recount(2**62), "row group 1 has a column of an impossible size"),
        (repeat_a_group, "start at the same byte"),
        (lambda fields: chunk(fields, 0, 0)[STATISTICS].update({MIN_VALUE: b"x"}), "end of stream"),
        (nest_the_schema, "at most 100 levels"),
        (lambda fields: fields[GROUPS][0][COLUMNS].pop(), "row group 0 does not have the columns"),
        (lambda fields: chunk(fields, 1, 0).update({TYPE: 6}), "type is not the schema's"),
        (lambda fields: chunk(fields, 1, 1).update({DATA: 2**40, DICTIONARY: 0}), "outside the file"),
    ],
)
def test_a_footer_that_contradicts_itself_or_the_pages_is_refused(edit, words, tmp_path):
    source = edited(tmp_path / "in.parquet", edit)
    with pytest.raises(DataError, match=rf"in\.parquet is a damaged Parquet file: .*{words}"):
        sort_here(source, tmp_path / "out.parquet", key="k")
    with pytest.raises(DataError, match=words):
        engine.validate(source, key="k", environment=HERE)


def test_a_file_that_counts_rows_only_in_its_row_groups_is_read(tmp_path):
    source = edited(tmp_path / "in.parquet", lambda fields: fields.update({FILE_ROWS: 0}))
    sort_here(source, tmp_path / "out.parquet", key="k")
    assert pq.read_table(tmp_path / "out.parquet").equals(TABLE)


@pytest.mark.parametrize("encoded", [b"", b"\x1c" * 100_000, b"\x19\xfc\xff\xff\xff\xff\x07\0"], ids=len)
def test_footers_that_are_empty_deep_or_endless_are_refused(encoded, tmp_path):
    (tmp_path / "in.parquet").write_bytes(footer.MAGIC + footer.framed(encoded))
    with pytest.raises(DataError, match="footer cannot be decoded"):
        sort_here(tmp_path / "in.parquet", tmp_path / "out.parquet", key="k")


def test_read_range_refuses_a_part_that_the_manifest_does_not_describe(tmp_path):
    pq.write_table(TABLE, tmp_path / "in.parquet")
    (part,) = sort_here(tmp_path / "in.parquet", f"{tmp_path}/out/", key="k", row_group_size=25).parts
    pq.write_table(TABLE, part, row_group_size=10)
    with pytest.raises(SortError, match="manifest"):
        engine.read_range(tmp_path / "out", 0, 99)

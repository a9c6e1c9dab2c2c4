"""A file is what its first bytes say, whatever its name and its place in a list."""

import gzip
import io
import sqlite3
import struct
import tarfile
import zipfile
import zlib
from contextlib import closing

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

from airflow_provider_serverless_sort.engine import Dataset, Environment, plan, sort, validate
from airflow_provider_serverless_sort.engine.errors import DataError
from airflow_provider_serverless_sort.engine.storage.compression import compress

HERE = Environment(in_process=True)
TEXT = b"k,v\n" + b"".join(b"%d,x\n" % (number * 7919 % 500) for number in range(500))
TABLE = pa.table({"k": [2, 1]})


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def tar(file, layout=tarfile.PAX_FORMAT):
    with tarfile.open(fileobj=file, mode="w", format=layout) as archive:
        member = tarfile.TarInfo("a.csv")
        member.size = len(TEXT)
        archive.addfile(member, io.BytesIO(TEXT))


def zipped(name):
    def write(file):
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(name, TEXT)

    return written(write)


def arrow(new_writer):
    def write(file):
        with new_writer(file, TABLE.schema) as writer:
            writer.write(TABLE)

    return written(write)


def sqlite():
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("create table t (k)")
        return database.serialize()


def hadoop_block(codec):
    packed = pa.compress(TEXT, codec, asbytes=True)
    return struct.pack(">II", len(TEXT), len(packed)) + packed


PARQUET = written(lambda file: pq.write_table(TABLE, file))
FOREIGN = [
    (written(tar), "tar archive"),
    (gzip.compress(written(lambda file: tar(file, tarfile.GNU_FORMAT))), "tar archive"),
    (zipped("a.csv"), "zip archive"),
    (zipped("[Content_Types].xml"), "Excel"),
    (b"7z\xbc\xaf\x27\x1c\x00\x04", "7z archive"),
    (zlib.compress(TEXT), "compressed with zlib"),
    (hadoop_block("snappy"), "compressed with Hadoop's"),
    (hadoop_block("lz4_raw"), "compressed with Hadoop's"),
    (pa.compress(TEXT, "lz4", asbytes=True), "compressed with LZ4"),
    (b"\x89LZO\x00\r\n\x1a\n", "compressed with LZO"),
    (b"SEQ\x06\x19org.apache.hadoop.io.Text", "SequenceFile"),
    (b"Obj\x01\x04\x16avro.schema", "Avro"),
    (written(lambda file: pa.orc.write_table(TABLE, file)), "ORC"),
    (arrow(pa.ipc.new_file), "Arrow"),
    (arrow(pa.ipc.new_stream), "Arrow"),
    (sqlite(), "SQLite"),
    (gzip.compress(PARQUET), "Parquet"),
]


@pytest.mark.parametrize(("data", "words"), FOREIGN, ids=[words for _, words in FOREIGN])
def test_what_cannot_be_read_is_refused_as_what_it_is(tmp_path, data, words):
    plain, odd = tmp_path / "plain.csv", tmp_path / "odd"
    plain.write_bytes(TEXT)
    odd.write_bytes(data)
    for read in (
        lambda: sort(odd, tmp_path / "out", key="k", environment=HERE),
        lambda: sort(odd, tmp_path / "out", environment=HERE),
        lambda: sort([plain, odd], tmp_path / "out", key="k", num_mappers=4, environment=HERE),
        lambda: Dataset.load_text_file(odd, environment=HERE).count(),
    ):
        with pytest.raises(DataError, match=f"odd is .*{words}"):
            read()


@pytest.mark.parametrize("codec", ["gzip", "zstd", "bz2", "xz"])
@pytest.mark.parametrize("first", [0, 1, 2])
def test_any_file_of_a_list_may_be_compressed_or_not(tmp_path, codec, first):
    packed = compress(TEXT, codec)
    files = {"a.csv": TEXT, "data000": packed, "plain.gz": TEXT, "b.csv": packed}
    files |= {"other.bz2": packed, "twice.gz": gzip.compress(packed)}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    paths = [tmp_path / name for name in files][first:]
    options = {"key": "k", "num_mappers": 7, "environment": HERE}
    sort(paths, tmp_path / "out.csv", **options)
    expected = b"".join(b"%d,x\n" % number * len(paths) for number in range(500))
    assert (tmp_path / "out.csv").read_bytes() == b"k,v\n" + expected
    validate(tmp_path / "out.csv", against=paths, **options)
    assert plan(paths, **options).inferred["compression"] == (codec if first == 1 else None)
    lines = Dataset.load_text_file(paths, partitions=20, environment=HERE).collect()
    assert lines == TEXT.decode().splitlines() * len(paths)


@pytest.mark.parametrize("name", ["in.parquet.gzip", "in.gz", "in.csv", "000000_0"])
def test_parquet_under_any_name(tmp_path, name):
    (tmp_path / name).write_bytes(PARQUET)
    sort(tmp_path / name, tmp_path / "out.parquet", key="k", environment=HERE)
    assert pq.read_table(tmp_path / "out.parquet")["k"].to_pylist() == [1, 2]


@pytest.mark.parametrize("name", ["in.parquet", "in.zip", "in.snappy"])
@pytest.mark.parametrize("column", ["ORC", "BZh9", "x^2", "PAR1x", "SEQ", "FEA1"])
def test_text_under_any_name_and_with_any_first_letters(tmp_path, name, column):
    (tmp_path / name).write_bytes(f"{column},k\né,2\nb,1\n".encode("cp1252" if name == "in.zip" else "utf-8"))
    assert sort(tmp_path / name, tmp_path / "out.csv", key="k", environment=HERE).rows == 2


def test_a_worker_that_meets_a_compressed_file_restarts_a_resumable_job(tmp_path):
    (tmp_path / "a.csv").write_bytes(TEXT)
    (tmp_path / "b.csv").write_bytes(gzip.compress(TEXT))
    assert sort(tmp_path / "*.csv", tmp_path / "out", key="k", num_mappers=3, job_id="a").rows == 1000
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "b.csv", "out"]

"""Compressed files are read to their last byte, or refused."""

import io
import lzma
import random
import re
import tracemalloc
from importlib import import_module

import pytest

from airflow_provider_serverless_sort.engine import Dataset, Environment, plan, sort, validate
from airflow_provider_serverless_sort.engine.errors import DataError, UsageError
from airflow_provider_serverless_sort.engine.memory import MemoryBudget
from airflow_provider_serverless_sort.engine.storage.compression import (
    EXTENSIONS,
    compress,
    decompressed,
    file_ending,
)
from airflow_provider_serverless_sort.engine.storage.multistream import (
    ZSTD_MODULE,
    MultistreamReader,
    ZstdReader,
)

HERE = Environment(in_process=True)
FIRST, SECOND = b"k\n1\n2\n", b"3\n4\n"
LONG_ROW = b"3" * 999 + b"\n"

every_codec = pytest.mark.parametrize("codec", EXTENSIONS)


def read(data, codec):
    with decompressed(io.BytesIO(data), f"a{EXTENSIONS[codec]}") as stream:
        return stream.read()


@every_codec
def test_every_stream_is_read(codec):
    generator = random.Random(0)
    texts = [generator.randbytes(size) for size in (0, 1, 8192, 0, 30_000, 5)]
    assert read(b"".join(compress(text, codec) for text in texts) + file_ending(codec), codec) == b"".join(
        texts
    )


@pytest.mark.parametrize("size", [4, 8192, 100_000])
def test_padding_is_passed_over(size):
    for codec, between in (("xz", bytes(size)), ("gzip", bytes(size)), ("bz2", b"")):
        data = compress(FIRST, codec) + between + compress(SECOND, codec) + bytes(size)
        assert read(data, codec) == FIRST + SECOND


@every_codec
def test_a_later_stream_that_is_cut_or_damaged_and_trailing_garbage_are_errors(codec):
    first, second = compress(FIRST, codec), compress(SECOND, codec)
    tails = [second[:size] for size in range(1, len(second))]
    tails += [b"?" + second[1:], bytes(3) + second[3:], bytes(4) + b"x", b"x", b"garbage" * 9]
    for tail in tails:
        with pytest.raises(DataError, match="is damaged"):
            read(first + tail, codec)


@every_codec
def test_memory_does_not_grow_with_the_compression_ratio(codec):
    file = io.BytesIO(compress(bytes(2**25), codec) + file_ending(codec))
    tracemalloc.start()
    try:
        with decompressed(file, f"a{EXTENSIONS[codec]}") as stream:
            assert sum(map(len, iter(lambda: stream.read(2**16), b""))) == 2**25
        # The xz dictionary alone is 8 MB.
        assert tracemalloc.get_traced_memory()[1] < 12 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("codec", ["bz2", "xz"])
def test_every_reader_refuses_a_damaged_tail(tmp_path, codec):
    path = tmp_path / f"a.csv{EXTENSIONS[codec]}"
    path.write_bytes(compress(FIRST, codec) + b"?" + compress(SECOND, codec)[1:])
    for reader in (
        lambda: sort(path, tmp_path / "out.csv", key="k", environment=HERE),
        lambda: validate(path, key="k", environment=HERE),
        lambda: plan(path, key="k", environment=HERE),
        lambda: Dataset.load_text_file(path, environment=HERE).count(),
    ):
        with pytest.raises(DataError, match="is damaged"):
            reader()


def with_large_window(data, codec):
    if codec == "xz":
        return lzma.compress(data, filters=[{"id": lzma.FILTER_LZMA2, "preset": 0, "dict_size": 2**26}])
    zstd = import_module(ZSTD_MODULE)
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 26})
    return compressor.compress(data) + compressor.flush()


@pytest.mark.parametrize("codec", ["xz", "zstd"])
@pytest.mark.parametrize("reader", ["sort", "dataset"])
def test_a_window_that_does_not_fit_names_a_worker_memory_that_does(tmp_path, codec, reader):
    path = tmp_path / f"a.csv{EXTENSIONS[codec]}"
    path.write_bytes(compress(FIRST, codec) + with_large_window(LONG_ROW * 13_000, codec))

    def rows(memory):
        options = {"dtypes": {"k": "text"}, "worker_memory": memory, "environment": HERE}
        if reader == "sort":
            return sort(path, tmp_path / "out.csv", key="k", **options).rows
        return Dataset.load_text_file(path, environment=HERE).with_options(worker_memory=memory).count() - 1

    with pytest.raises(UsageError, match=r"a\.csv.* worker_memory=\d+") as refusal:
        rows(128)
    named = int(re.search(r"worker_memory=(\d+)", str(refusal.value))[1])
    assert named < 300
    assert rows(named) == 13_002


@pytest.mark.parametrize("codec", ["xz", "zstd"])
@pytest.mark.parametrize("read_size", [1, 7, 8192])
def test_streams_that_expand_to_less_than_the_limit_may_have_any_window(monkeypatch, codec, read_size):
    monkeypatch.setattr(MultistreamReader, "_read_size", read_size)
    monkeypatch.setattr(ZstdReader, "_read_size", read_size)
    budget = MemoryBudget(128 * 2**20)
    text = bytes(budget.decompressor)
    packed = with_large_window(text, codec) * 2 + compress(SECOND, codec)
    with decompressed(io.BytesIO(packed), f"a{EXTENSIONS[codec]}", budget) as stream:
        assert stream.read() == text * 2 + SECOND


def test_the_xz_encoder_takes_memory_in_proportion_to_its_data():
    tracemalloc.start()
    try:
        compress(bytes(2**20), "xz")
        assert tracemalloc.get_traced_memory()[1] < 16 * 2**20
    finally:
        tracemalloc.stop()

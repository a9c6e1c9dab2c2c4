"""Compressed files are read to their last byte, or refused."""

import io
import random
import tracemalloc

import pytest

from airflow_provider_serverless_sort.engine import Dataset, Environment, plan, sort, validate
from airflow_provider_serverless_sort.engine.errors import DataError
from airflow_provider_serverless_sort.engine.storage.compression import EXTENSIONS, compress, decompressed

HERE = Environment(in_process=True)
FIRST, SECOND = b"k\n1\n2\n", b"3\n4\n"

every_codec = pytest.mark.parametrize("codec", EXTENSIONS)


def read(data, codec):
    with decompressed(io.BytesIO(data), f"a{EXTENSIONS[codec]}") as stream:
        return stream.read()


@every_codec
def test_every_stream_is_read(codec):
    generator = random.Random(0)
    texts = [generator.randbytes(size) for size in (0, 1, 8192, 0, 30_000, 5)]
    assert read(b"".join(compress(text, codec) for text in texts), codec) == b"".join(texts)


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
    file = io.BytesIO(compress(bytes(2**25), codec))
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

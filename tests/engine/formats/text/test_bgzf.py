"""BGZF output has the blocks that tabix needs, however many tasks write it."""

import gzip
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from airflow_provider_serverless_sort.engine import Dataset, Environment, read_range, sort, validate
from airflow_provider_serverless_sort.engine.errors import DataError, UsageError
from airflow_provider_serverless_sort.engine.storage.compression import compress, file_ending

HERE = Environment(in_process=True)
#: As the SAM specification gives it.
EOF_BLOCK = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
HEADER = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
KEY = ["#CHROM:natural", "POS"]


def content_of(data):
    """Walks the blocks by the sizes that they state, as tabix does."""
    assert data.endswith(EOF_BLOCK)
    texts = []
    while data != EOF_BLOCK:
        assert data[:16] == EOF_BLOCK[:16]
        size = int.from_bytes(data[16:18], "little") + 1
        texts.append(gzip.decompress(data[:size]))
        assert 0 < len(texts[-1]) <= 2**16
        data = data[size:]
    return b"".join(texts)


def as_text(calls):
    return "".join(f"chr{chromosome}\t{position}\t.\tA\tC\t9\tPASS\tDP=7\n" for chromosome, position in calls)


@pytest.fixture
def calls(tmp_path):
    """The calls in `in.vcf`, sorted."""
    draw = random.Random(0)
    calls = [(draw.randrange(1, 13), draw.randrange(1, 10**7)) for _ in range(30_000)]
    (tmp_path / "in.vcf").write_text(HEADER + as_text(calls))
    return sorted(calls)


@pytest.mark.parametrize("size", [0, 1, 0xFF00, 0xFF01, 300_000])
def test_data_that_does_not_compress_fits_its_blocks(size):
    data = random.Random(size).randbytes(size)
    assert content_of(compress(data, "bgzf") + file_ending("bgzf")) == data


@pytest.mark.parametrize("reducers", [1, 2, 7])
@pytest.mark.parametrize(("name", "compression"), [("out.vcf.bgz", None), ("out.vcf.gz", "bgzf")])
def test_one_file(tmp_path, calls, name, compression, reducers):
    source = tmp_path / "in.vcf"
    sort(source, tmp_path / name, key=KEY, compression=compression, num_reducers=reducers, environment=HERE)
    assert content_of((tmp_path / name).read_bytes()).decode() == HEADER + as_text(calls)
    assert validate(tmp_path / name, key=KEY, against=source, environment=HERE).rows == len(calls)


@pytest.mark.parametrize("text", ["", "k\n", "k\n1\n"])
@pytest.mark.parametrize("reducers", [1, 3])
def test_reducers_with_no_rows_add_no_blocks(tmp_path, text, reducers):
    (tmp_path / "in.csv").write_text(text)
    sort(tmp_path / "in.csv", tmp_path / "out.csv.bgz", key="k", num_reducers=reducers, environment=HERE)
    assert content_of((tmp_path / "out.csv.bgz").read_bytes()).decode() == text


@pytest.mark.parametrize("options", [{"num_reducers": 3}, {"part_size": 0.05}])
def test_parts(tmp_path, calls, options):
    source = tmp_path / "in.vcf"
    folder = f"{tmp_path}/out/"
    parts = sort(source, folder, key="POS", compression="bgzf", environment=HERE, **options).parts
    assert len(parts) > 1
    assert all(part.endswith(".vcf.bgz") for part in parts)
    lines = [line for part in parts for line in content_of(Path(part).read_bytes()).splitlines()[2:]]
    positions = sorted(position for _, position in calls)
    assert [int(line.split()[1]) for line in lines] == positions
    assert validate(folder, key="POS", against=source, environment=HERE).rows == len(calls)
    for first, last in ((0, 10), (9000, 21_000), (29_990, 29_999)):
        found = read_range(folder, positions[first], positions[last])["POS"].to_pylist()
        assert found == [one for one in positions if positions[first] <= one <= positions[last]]
    (again,) = sort(folder, f"{tmp_path}/again/", key=KEY, num_reducers=1, environment=HERE).parts
    assert content_of(Path(again).read_bytes()).decode() == HEADER + as_text(calls)


@pytest.mark.parametrize(("name", "compression"), [("out.vcf", "bgzf"), ("out.vcf.bgz", "gzip")])
def test_a_name_that_would_mislead_is_refused(tmp_path, calls, name, compression):
    with pytest.raises(UsageError, match="End its name with"):
        sort(tmp_path / "in.vcf", tmp_path / name, key=KEY, compression=compression, environment=HERE)


@pytest.mark.parametrize("count", [0, 2, 50_000])
def test_a_data_set_is_saved_and_loaded(tmp_path, count):
    path = tmp_path / "out.txt.bgz"
    Dataset.load(range(count), 4, environment=HERE).save_as_text_file(path)
    lines = [str(number) for number in range(count)]
    assert content_of(path.read_bytes()).decode().splitlines() == lines
    assert Dataset.load_text_file(path, 3, environment=HERE).collect() == lines


@pytest.mark.parametrize("name", ["in.csv.bgz", "in.csv.gz", "in.csv"])
@pytest.mark.parametrize("rows", [1, 50_000])
def test_a_file_cut_between_blocks_is_refused(tmp_path, name, rows):
    draw = random.Random(0)
    text = "k\n" + "".join(f"{draw.random()}\n" for _ in range(rows))
    path = tmp_path / name
    path.write_bytes(compress(text.encode(), "bgzf"))
    with pytest.raises(DataError, match=f"{name} is cut short"):
        sort(path, tmp_path / "out.csv", key="k", environment=HERE)
    for load in (Dataset.load_text_file, Dataset.load_table):
        with pytest.raises(DataError, match=f"{name} is cut short"):
            load(path, environment=HERE).count()


@pytest.mark.parametrize(
    "more", [compress(b"2\n", "bgzf") + EOF_BLOCK + bytes(9), gzip.compress(b"2\n", mtime=0)]
)
def test_whole_files_may_follow_each_other(tmp_path, more):
    (tmp_path / "in.gz").write_bytes(compress(b"1\n", "bgzf") + EOF_BLOCK + more)
    assert Dataset.load_text_file(tmp_path / "in.gz", environment=HERE).collect() == ["1", "2"]


@pytest.mark.skipif(not shutil.which("tabix"), reason="tabix is not installed")
@pytest.mark.parametrize("name", ["out.vcf.bgz", "out/"])
def test_tabix_indexes_and_queries(tmp_path, calls, name):
    options = {"key": KEY, "compression": "bgzf", "num_reducers": 5, "environment": HERE}
    parts = sort(tmp_path / "in.vcf", f"{tmp_path}/{name}", **options).parts

    def tabix(*arguments):
        done = subprocess.run(["tabix", *arguments], capture_output=True, text=True, check=True)
        assert not done.stderr
        return done.stdout

    for part in parts:
        tabix("-p", "vcf", part)
    for chromosome in range(1, 13):
        found = "".join(tabix(part, f"chr{chromosome}:2000000-9000000") for part in parts)
        assert found == as_text(
            call for call in calls if call[0] == chromosome and 2_000_000 <= call[1] <= 9_000_000
        )


def test_converted_and_partitioned_parts(tmp_path):
    (tmp_path / "in.jsonl").write_text("".join(f'{{"p": {n % 3}, "k": {-n}}}\n' for n in range(6)))
    options = {"output_format": "csv", "partition_by": "p", "compression": "bgzf", "environment": HERE}
    parts = sort(tmp_path / "in.jsonl", f"{tmp_path}/out/", key="k", **options).parts
    texts = [content_of(Path(part).read_bytes()).decode() for part in parts]
    assert texts == [f"p,k\n{p},{-p - 3}\n{p},{-p}\n" for p in range(3)]

"""Sources and saves."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import random
from pathlib import Path

import pytest

from airflow_provider_serverless_sort.dataset import FunctionFailed, text
from airflow_provider_serverless_sort.dataset.memory import MemoryGauge
from airflow_provider_serverless_sort.engine import Dataset
from airflow_provider_serverless_sort.engine.errors import DataError, EmptyInput, NotFound, StorageError
from tests.support.places import only_on

COMPRESS = {"": bytes, ".gz": gzip.compress, ".BZ2": bz2.compress, ".xz": lzma.compress}


@pytest.mark.parametrize("seed", range(40))
def test_lines_are_those_that_python_reads_wherever_files_are_cut(seed, here, tmp_path, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(text, "_STEP", rng.choice([1, 5, 4096]))
    encoding = rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"])
    lines = []
    for number in range(rng.randint(1, 4)):
        content = "".join(
            rng.choices(["é€", "word " * 9, "\n", "\n", "\r\n", "\r", "\f"], k=rng.randint(1, 30))
        )
        extension = rng.choice(["", "", "", *COMPRESS])
        (tmp_path / f"{number}.txt{extension}").write_bytes(COMPRESS[extension](content.encode(encoding)))
        lines += [line.removesuffix("\n") for line in io.StringIO(content, newline=None)]
    partitions = rng.choice([None, 2, 7, 40])
    named = "utf-8" if encoding == "utf-8-sig" else encoding
    assert Dataset.load_text_file(tmp_path, partitions, encoding=named, environment=here).collect() == lines


@pytest.mark.parametrize(("chunk_size", "partitions"), [(1, 3), (7, 5), (64, 40), (10**12, 3)])
def test_chunks_do_not_depend_on_partitions(chunk_size, partitions, here, tmp_path):
    contents = [random.Random(size).randbytes(size) for size in (200, 0, 64)]
    paths = [tmp_path / str(number) for number in range(3)]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    chunks = [
        content[at : at + chunk_size] for content in contents for at in range(0, len(content), chunk_size)
    ]
    assert Dataset.load_file(paths, chunk_size, partitions, environment=here).collect() == chunks


def test_whole_files_come_with_their_paths_and_share_partitions(here, tmp_path):
    files = {str(tmp_path / f"{number:02}.txt"): f"é{number % 10}\r\n" for number in range(30)}
    for path, content in files.items():
        Path(path).write_bytes(content.encode())
    loaded = Dataset.load_files_from_dir(tmp_path, 3, environment=here)
    assert loaded.collect() == list(files.items())
    assert loaded.map_partitions(lambda pairs: [len(list(pairs))]).collect() == [10, 10, 10]
    assert (
        Dataset.load_files_from_dir(tmp_path, encoding=None, environment=here).take(1)[0][1]
        == b"\xc3\xa90\r\n"
    )


@pytest.mark.parametrize(
    ("name", "content", "load", "message"),
    [
        ("a.txt", "é".encode("cp1252"), Dataset.load_text_file, "a.txt is not utf-8 text"),
        ("a.txt", "a".encode("utf-16"), Dataset.load_files_from_dir, "a.txt is not utf-8 text"),
        ("a.gz", gzip.compress(b"line\n" * 99, mtime=0)[:-9], Dataset.load_text_file, "a.gz is damaged"),
        ("a.zst", b"\0\1 no text", Dataset.load_text_file, "a.zst is damaged"),
        (
            "a.pkl",
            pickle.dumps([1]) + pickle.dumps([2])[:2],
            Dataset.load_pickle_files,
            "a.pkl is damaged",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(name, content, load, message, here, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=message):
        load(tmp_path, environment=here).count()


def test_no_input_is_an_error_but_an_empty_save_is_not(here, tmp_path):
    with pytest.raises(NotFound):
        Dataset.load_text_file(tmp_path / "absent", environment=here).count()
    with pytest.raises(EmptyInput):
        Dataset.load_text_file(tmp_path / "*.txt", environment=here).count()
    Dataset.load([], environment=here).save_as_text_file(f"{tmp_path}/empty/")
    assert Dataset.load_text_file(tmp_path / "empty", environment=here).collect() == []


@only_on("local", "s3")
@pytest.mark.parametrize("name", ["out/", "out.txt", "out.txt.gz", "out.zst"])
def test_text_is_saved_all_or_nothing(name, place):
    environment = place.environment(in_process=True)
    items = Dataset.load(["é", 2, b"raw", ("a", 1), ""], 7, environment=environment)
    Dataset.load(range(20), 9, environment=environment).save_as_text_file(place / name)
    paths = items.save_as_text_file(place / name)
    saved = place.contents()
    assert {place / path for path in saved} - {place / "out/_manifest.json"} == set(paths)
    lines = Dataset.load_text_file(place / name, environment=environment)
    assert lines.collect() == ["é", "2", "raw", "('a', 1)", ""]
    with pytest.raises(FunctionFailed, match="IndexError"):
        lines.union(items).map(lambda line: str(line)[0]).save_as_text_file(place / name)
    assert place.contents() == saved


def test_each_saved_pickle_is_one_plain_list(here, tmp_path, monkeypatch):
    monkeypatch.setattr(MemoryGauge, "is_full", lambda _: True)
    items = [{"n": n} for n in range(20)]
    paths = Dataset.load(items, 2, environment=here).save_as_pickle(tmp_path / "out")
    assert [item for path in sorted(paths) for item in pickle.loads(Path(path).read_bytes())] == items
    assert Dataset.load_pickle_files(tmp_path / "out", environment=here).collect() == items
    assert json.loads((tmp_path / "out/_manifest.json").read_text())["rows"] == 20


def test_a_folder_of_other_parts_is_left_alone(here, tmp_path):
    (tmp_path / "part-00000").write_text("from Spark")
    with pytest.raises(StorageError, match="did not write"):
        Dataset.load([1], environment=here).save_as_pickle(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["part-00000"]


def test_a_result_inside_its_input_folder_is_not_read_back(here, tmp_path):
    (tmp_path / "in.txt").write_text("a\n")
    for _ in range(2):
        Dataset.load_text_file(tmp_path, environment=here).save_as_text_file(f"{tmp_path}/out/")
    assert Dataset.load_text_file(tmp_path / "out", environment=here).collect() == ["a"]

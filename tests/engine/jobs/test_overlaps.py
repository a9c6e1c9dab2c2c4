"""A run reads neither its own output nor one file twice by accident."""

import os

import pytest

from airflow_provider_serverless_sort.cli import main
from airflow_provider_serverless_sort.engine import Dataset, read_range, sort, validate
from airflow_provider_serverless_sort.engine.errors import CheckFailed, DataError, InputChanged, UsageError
from airflow_provider_serverless_sort.engine.storage.paths import locate
from tests.support.places import only_on

FILES = {"in/a.csv": b"k\n3\n1\n", "in/b.csv": b"k\n2\n"}


def rows(place, given, output, **options):
    paths = [place / name for name in given] if isinstance(given, list) else place / given
    environment = place.environment(in_process=True)
    return sort(paths, place / output, key="k", environment=environment, **options).rows


@only_on("local", "s3")
@pytest.mark.parametrize("given", ["in/*.csv", "in/", "**/*.csv"])
def test_a_repeat_that_matches_its_output_file_is_refused(place, given):
    place.put(FILES)
    assert rows(place, given, "in/all.csv") == 3
    before = place.contents()
    with pytest.raises(UsageError, match=r"includes the output .*all\.csv"):
        rows(place, given, "in/all.csv")
    assert place.contents() == before
    assert rows(place, given, "in/all.csv", unique_by="k") == 3
    assert rows(place, [given, "in/all.csv"], "in/all.csv") == 6


@only_on("local")
@pytest.mark.parametrize(
    ("link", "source", "name", "given", "output"),
    [
        (os.symlink, "in/b.csv", "out.csv", "in/", "out.csv"),
        (os.symlink, "out/all.csv", "in/c.csv", "in/", "out/all.csv"),
        (os.symlink, "in", "alias", "in/", "alias/b.csv"),
        (os.symlink, "in", "alias", "alias/*.csv", "in/b.csv"),
        (os.link, "in/b.csv", "out.csv", "in/", "out.csv"),
    ],
)
def test_the_output_file_is_known_through_links(place, link, source, name, given, output):
    place.put(FILES | {"out/all.csv": b"k\n9\n"})
    link(place / source, place / name)
    with pytest.raises(UsageError, match="includes the output"):
        rows(place, given, output)
    once = 4 if source == "out/all.csv" else 3
    assert rows(place, [given, output], output) == once


@only_on("cos")
def test_one_bucket_is_known_under_both_schemes(place):
    place.put(FILES)
    location, environment = locate(place.root), place.environment(in_process=True)
    alias = f"s3://{location.bucket}/{location.key}"
    with pytest.raises(UsageError, match="includes the output"):
        sort(place / "in/", alias + "in/b.csv", key="k", environment=environment)
    for _ in range(2):
        assert (
            sort([place / "in/", alias + "in/"], alias + "in/out/", key="k", environment=environment).rows
            == 3
        )


@only_on("local")
@pytest.mark.parametrize(("given", "output"), [("in/", "alias/out/"), ("alias/**/*.csv", "in/out/")])
def test_an_output_folder_is_passed_over_through_a_link(place, given, output):
    place.put(FILES)
    os.symlink(place / "in", place / "alias")
    assert [rows(place, given, output) for _ in range(2)] == [3, 3]


@only_on("local")
def test_overlapping_inputs_give_a_file_once_unless_it_is_named_again(place):
    place.put(FILES)
    os.symlink("b.csv", place / "in/latest.csv")
    os.symlink("in", place / "alias")
    for given in (["in/"], ["in/", "in/a*"], ["in/a.csv", "alias/"], ["in/", "alias/", "in/latest.csv"]):
        assert rows(place, given, "out.csv") == 3
    assert rows(place, ["in/a.csv", "in/a.csv"], "out.csv") == 4
    os.link(place / "in/b.csv", place / "in/equal.csv")
    assert rows(place, "in/", "out.csv") == 4


@only_on("local")
def test_scratch_and_a_report_inside_the_input_are_not_sorted(place, capsys):
    place.put(FILES | {"in/_serverless-sort/left/run": b"k\n7\n"})
    assert rows(place, ["in/", "in/_*"], "out.csv", scratch_path=place / "in") == 3
    command = ["sort", place / "in/", place / "out.txt", "--format", "lines", "--report", place / "in/r.html"]
    assert main(command) == 0
    assert main(command) != 0
    assert "the report would replace" in " ".join(capsys.readouterr().err.split())


@only_on("local")
def test_a_data_set_does_not_read_what_it_saved(place):
    place.put(FILES)
    lines = Dataset.load_text_file(place / "in/", environment=place.environment(in_process=True))
    with pytest.raises(UsageError, match="in it twice"):
        lines.save_as_text_file(place / "")
    lines.save_as_text_file(place / "in/all.txt")
    with pytest.raises(UsageError, match="includes the output"):
        lines.save_as_text_file(place / "in/all.txt")


@only_on("local", "s3")
@pytest.mark.parametrize(
    ("given", "output"), [("t/", "t/"), ("t/*/*.csv", "t/"), ("t/dt=1/a.csv", "t/"), ("t/", "t/dt=1/")]
)
def test_an_input_that_would_stay_in_the_output_folder_is_refused(place, given, output):
    files = {"t/dt=1/a.csv": b"k\n2\n", "t/dt=2/a.csv": b"k\n1\n"}
    place.put(files)
    with pytest.raises(UsageError, match="in it twice"):
        rows(place, given, output)
    assert place.contents() == files


@only_on("local", "s3")
@pytest.mark.parametrize("added", ["out/added.csv", "out/late/added.csv"])
def test_data_added_beside_a_manifest_counts(place, added):
    place.put(FILES)
    environment = place.environment(in_process=True)
    rows(place, "in/", "out/")
    place.put({added: b"k\n0\n"})
    assert rows(place, "out/", "all.csv") == 4
    with pytest.raises(UsageError, match="in it twice"):
        rows(place, "out/", "out/")
    with pytest.raises(CheckFailed, match=r"added\.csv, line 2"):
        validate(place / "out/", key="k", environment=environment)
    with pytest.raises(DataError, match=r"added\.csv was added"):
        read_range(place / "out/", 0, 9, environment=environment)


@only_on("local")
def test_read_range_refuses_a_part_that_was_cut_short(place):
    place.put(FILES)
    [part] = sort(place / "in/", place / "out/", key="k", num_reducers=1).parts
    os.truncate(part, 4)
    with pytest.raises(InputChanged):
        read_range(place / "out/", 0, 9)

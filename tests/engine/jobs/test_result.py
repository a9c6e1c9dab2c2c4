"""What a sort says that it read, and what it does when there is nothing to read."""

import logging

import pytest

from airflow_provider_serverless_sort.engine import sort
from airflow_provider_serverless_sort.engine.errors import EmptyInput, NotFound
from tests.support.places import only_on


@only_on("local")
def test_the_result_and_the_log_say_what_was_read(place, caplog):
    place.put({"in/a.csv": b"k;v\n2;a\n;\n", "in/b.csv": b"k;v\n1;b\n2;c\n"})
    with caplog.at_level(logging.INFO):
        result = sort(place / "in", place / "out.parquet", key="k", unique_by="k")
    summary = result.summary()
    counts = "input_files input_bytes input_rows rows duplicate_rows empty_rows".split()  # noqa: SIM905
    assert [summary[name] for name in counts] == [2, 22, 4, 2, 1, 1]
    assert summary["dialect"]["delimiter"] == ";"
    assert summary["key_readings"] == ['Key "k": numbers, ascending.']
    assert (
        f"Read 4 rows in 22 bytes from 2 files, {place / 'in/a.csv'} to {place / 'in/b.csv'}: csv"
        in caplog.text
    )
    assert 'delimiter ";"' in result.input_reading


@only_on("local", "s3")
def test_a_folder_that_does_not_exist_can_be_skipped_but_not_a_file(place):
    options = {"key": "k", "on_empty": "skip", "environment": place.environment(in_process=True)}
    for folder in ("day/", "day", "v1.2/"):
        with pytest.raises(EmptyInput):
            sort(place / folder, place / "out.csv", **options)
    with pytest.raises(NotFound):
        sort(place / "day.csv", place / "out.csv", **options)


@only_on("local")
def test_an_input_with_no_rows_can_be_an_error(place):
    place.put({"in.csv": b"k,v\n", "out.csv": b"k,v\n1,a\n"})
    with pytest.raises(EmptyInput, match="no rows"):
        sort(place / "in.csv", place / "out.csv", key="k", on_empty="error")
    assert place.contents()["out.csv"] == b"k,v\n1,a\n"

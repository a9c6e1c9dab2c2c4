"""The commit rules, through a whole sort."""

import pytest

from airflow_provider_serverless_sort.engine import sort
from airflow_provider_serverless_sort.engine.errors import DataError
from tests.support.places import only_on

pytestmark = only_on("local", "s3")


def table(numbers):
    return b"n\n" + b"".join(b"%d\n" % number for number in numbers)


def run(place, source, target, key, **options):
    environment = place.environment(in_process=True)
    return sort(place / source, place / target, key=key, num_reducers=3, environment=environment, **options)


def test_a_file_onto_itself(place):
    place.put({"a.csv": table(range(99))})
    run(place, "a.csv", "a.csv", "n:desc")
    assert place.contents() == {"a.csv": table(reversed(range(99)))}


def test_a_folder_onto_itself_and_inside_its_input(place):
    place.put({"in/a.csv": table(range(99))})
    run(place, "in/", "in/out/", "n")
    run(place, "in/", "in/out/", "n")
    parts = run(place, "in/out/", "in/out/", "n:desc").parts
    assert {place / name for name in place.contents()} == {
        *parts,
        place / "in/a.csv",
        place / "in/out/_manifest.json",
    }
    rows = b"".join(place.store.read(part).removeprefix(b"n\n") for part in parts)
    assert b"n\n" + rows == table(reversed(range(99)))


@pytest.mark.parametrize("target", ["out.csv", "out/"])
def test_a_failed_sort_changes_nothing(place, target):
    place.put({"good.csv": table(range(99)), "bad.csv": table(range(99)) + b"oops\n"})
    run(place, "good.csv", target, "n")
    before = place.contents()
    with pytest.raises(DataError, match="oops"):
        run(place, "bad.csv", target, "n")
    assert place.contents() == before

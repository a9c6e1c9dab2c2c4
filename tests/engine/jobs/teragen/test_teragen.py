import os
import zlib

import pytest

from airflow_provider_serverless_sort.engine import teragen
from airflow_provider_serverless_sort.engine.errors import UsageError
from airflow_provider_serverless_sort.engine.jobs.teragen.layouts import LAYOUTS, generate
from airflow_provider_serverless_sort.engine.storage import find_inputs
from tests.support.places import only_on

#: For 1,000 and 1,000,000 rows. Those of `gensort` are what gensort 1.5 and valsort give.
CHECKSUMS = {
    "text": (0x1FDDB1C5B17, 0x7A16C5EC152B5),
    "gensort": (0x1F5DFB3631A, 0x7A19CFF467438),
    "hadoop": (0x1F9FFE645EC, 0x7A27E2D0D55DE),
}


def checksum(data):
    return sum(zlib.crc32(data[at : at + 100]) for at in range(0, len(data), 100))


def generated(layout, first, end):
    return b"".join(map(bytes, generate(layout, first, end)))


def plain_record(layout, row):
    factor, term, state, steps = (
        0x2360ED051FC65DA44385DF649FCCF645,
        0x4A696D47726179524950202020202001,
        0,
        row + 1,
    )
    while steps:
        if steps & 1:
            state = (factor * state + term) % 2**128
        factor, term, steps = factor * factor % 2**128, (factor * term + term) % 2**128, steps >> 1

    def key(base, lowest):
        words = zip(divmod(state, 2**64), (8, 2), strict=True)
        return bytes(word // base**place % base + lowest for word, places in words for place in range(places))

    filler = bytes(digit for digit in (b"%032X" % state)[-13:] for _ in range(4))
    if layout == "text":
        return b"%s\t%010d%s\n" % (key(92, 35), row % 10**10, bytes([65 + row % 26]) * 78)
    if layout == "gensort":
        return b"%s  %032X  %s\r\n" % (key(95, 32), row, filler)
    return b"%s\x00\x11%032X\x88\x99\xaa\xbb%s\xcc\xdd\xee\xff" % (state.to_bytes(16)[:10], row, filler[4:])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("first", [0, 12345, 2**32 - 9000, 10**10 - 9000, 10**12 - 20_000])
def test_rows_anywhere_equal_the_definition(layout, first):
    data = generated(layout, first, first + 20_000)
    for row in [*range(0, 20_000, 397), 19_999]:
        assert data[row * 100 : row * 100 + 100] == plain_record(layout, first + row)


@only_on("local")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_reference_checksums_for_any_worker_count(place, layout):
    small, large = CHECKSUMS[layout]
    for rows, workers, expected in [
        (1000, 1, small),
        (1000, 7, small),
        (1000, 64, small),
        (10**6, 13, large),
    ]:
        environment = place.environment(in_process=True)
        teragen(place / "out", rows=rows, layout=layout, num_workers=workers, environment=environment)
        assert checksum(place.contents()["out"]) == expected
    os.remove(place / "out")


def test_workers_write_one_file(place):
    result = teragen(place / "out.txt", rows=200_000, num_workers=2, environment=place.environment())
    assert place.contents() == {"out.txt": generated("text", 0, 200_000)}
    assert result.record.workers
    assert result.summary().items() >= {"rows": 200_000, "bytes": 2 * 10**7, "workers": 2}.items()


@only_on("local", "s3")
@pytest.mark.parametrize("name", ["out", "out/"])
@pytest.mark.parametrize("rows", [0, 2, 1000])
def test_files_and_folders_of_few_rows(place, name, rows):
    result = teragen(place / name, rows=rows, num_workers=3, environment=place.environment(in_process=True))
    assert [entry.path for entry in find_inputs(place / name, place.access)] == result.parts
    assert b"".join(map(place.store.read, result.parts)) == generated("text", 0, rows)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a", {"rows": -1}),
        ("a", {"rows": 1.5}),
        ("a", {"rows": 10**13}),
        ("a", {"rows": 1, "layout": "csv"}),
        ("a", {"rows": 1, "num_workers": 0}),
        ("a.gz", {"rows": 1}),
    ],
)
def test_wrong_options_are_refused(tmp_path, name, options):
    with pytest.raises(UsageError):
        teragen(tmp_path / name, **options)
    assert not os.listdir(tmp_path)

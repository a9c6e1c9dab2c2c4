"""A key that could be read in two ways stops the sort, and the options in the message settle it."""

import ast
import json
import random
import re

import pytest

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine.errors import DataError
from tests.engine.conftest import HERE

_OPTION = re.compile(r'(\w+)=(\{.*?\}|\[.*?\]|"(?:[^"\\]|\\.)*")')


def suggested(error):
    """Each option in a refusal, as keyword arguments."""
    advice = str(error.value).rpartition(". Use ")[2]
    return [{name: ast.literal_eval(value)} for name, value in _OPTION.findall(advice)]


@pytest.mark.parametrize(
    ("ordered", "words", "option"),
    [
        (["9", "10", "-", "-", "-"], 'line 2: "-" in column "k" is not a number', {"null_values": "-"}),
        (["$9", "$10", " $-  "], "is not a number", {"null_values": " $-  "}),
        (["9 Jan 2024", "1 Feb 2024", "?", "?", "?"], "is not a date", {"null_values": "?"}),
        (["10 kg", "2 lb", "300 g", "5 kg"], "another currency or unit", {"dtypes": {"k": "text"}}),
        (["$1.5M", "$2M", "$537K", "-"], r'"\$537K" .* unit', {"dtypes": {"k": "text"}}),
        (["1.2G", "300K", "45M"], "another currency or unit", {"dtypes": {"k": "text"}}),
        (["1 GiB", "2 MB", "3 kB", "4 TB", "5 bytes"], "unit", {"dtypes": {"k": "text"}}),
        (["$3", "£2", "¥4", "€1"], "unit", {"dtypes": {"k": "text"}}),
        (["5:30", "0:06:00", "1:02:03"], 'line 4: "5:30" .* minutes', {"dtypes": {"k": "duration"}}),
        (["1:02:03", "5:30"], "minutes and seconds or hours", {"dtypes": {"k": "time"}}),
        (["58:10.5", "59:30", "1:02:03", "75:00"], "three parts", {"dtypes": {"k": "duration"}}),
        (["2.7.18", "3.13.11"], "version or a date", {"dtypes": {"k": "text"}}),
        (["10.13.2001", "6.1.7601"], "version or a date", {"dtypes": {"k": "text"}}),
        (["3.11.23", "15.9.24", "1.10.24"], "version or a date", {"dtypes": {"k": "%d.%m.%y"}}),
        (["23-12-31", "24-01-15"], "day from month", {"dtypes": {"k": "%y-%m-%d"}}),
        (["3/2/2020 1:00 PM", "2/3/2020 9:00 AM"], "day from month", {"dtypes": {"k": "%d/%m/%Y %I:%M %p"}}),
        (["Feb-23", "Jan-24"], "no year, no day", {"dtypes": {"k": "%b-%y"}}),
        (["Jun 9 10:00:00", "Jul  1 09:00:00"], "no year", {"dtypes": {"k": "%b  %d %H:%M:%S"}}),
        (["10 Jun 2024 10:00:00 BST", "02 Jul 2024 10:00:00 BST"], "BST.* unknown zone",
         {"dtypes": {"k": "%d %b %Y %H:%M:%S BST"}}),
        (["Mon Jun 10 10:00:00 IST 2024", "Fri Jul 12 10:00:00 IST 2024"], "unknown zone",
         {"dtypes": {"k": "%a %b %d %H:%M:%S IST %Y"}}),
        (["2024-06-10 10:00 Europe/Paris", "2024-06-11 10:00 Europe/Paris"], "unknown zone",
         {"dtypes": {"k": "%Y-%m-%d %H:%M Europe/Paris"}}),
        (["20.06.2024 10:00 Uhr", "13.07.2024 9:00 Uhr"], "spelling",
         {"dtypes": {"k": "%d.%m.%Y %H:%M Uhr"}}),
        (["20/06/2024 10h30", "13/07/2024 9h00"], "spelling", {"dtypes": {"k": "%d/%m/%Y %Hh%M"}}),
        (["2024年2月5日", "2024年10月1日"], "spelling", {"dtypes": {"k": "%Y年%m月%d日"}}),
        *((values, "seems to be a date", {"dtypes": {"k": "text"}}) for values in (
            ["1 de junio de 2024", "2 de mayo de 2024"], ["10-DEZ-24", "11-OKT-24"], ["Q1 2024", "Q2 2023"],
            ["10:00:00 BST", "9:00:00 BST"], ["02 Jul 2024 BST", "10 Jun 2024 BST"],
            ["2024-06-10 1:00 PM AST", "2024-06-10 9:00 AM AST"], ["3 июля 2023", "5 июня 2024"],
            ["juin 2024", "mars 2024"], ["lundi 10 juin 2024", "mardi 2 avril 2024"],
        )),
    ],
)  # fmt: skip
def test_the_options_in_a_refusal_work(sort_values, ordered, words, option):
    with pytest.raises(DataError, match=rf"in\.csv, (?=line \d+: ).*{words}") as error:
        sort_values(ordered[::-1])
    assert option in suggested(error)
    assert sort_values(ordered[::-1], **option) == ordered
    for other in suggested(error):
        assert sorted(sort_values(ordered, **other)) == sorted(ordered)


def test_a_refusal_lists_every_marker_beside_those_given(sort_values):
    values = ["?", "10", "n.a.", "9", "x", "-"]
    with pytest.raises(DataError) as error:
        sort_values(values, null_values="x")
    assert {"null_values": ["x", "?", "n.a.", "-"]} in suggested(error)


@pytest.mark.parametrize(
    "values",
    [
        ["1984", "300", "Alien", "Brazil", "Casablanca", "Dune"],
        ["12 Broadway", "5 Broadway", "7 Main St", "9 Elm St"],
        ["3M", "Apple", "IBM"],
        ["4WD", "4WD", "FWD", "RWD"],
        ["10A", "10B", "9A", "9B"],
        ["1.2.3", "2.0.1", "3.10.12"],
        ["10.0.0.1", "192.168.100.200", "8.8.8.8"],
        ["100.100.100.100", "99.100.100.100"],
        ["2024-01-05 10:00:00 INFO started", "2024-01-05 9:00:00 WARN stopped"],
        ["Gen 1:10", "Gen 1:2", "May 2024 report"],
        ["\\N", "a"],
    ],
)
def test_names_and_codes_stay_text(sort_values, values):
    assert sort_values(values[::-1]) == values


def outcome(tmp_path, values, name, mappers):
    """How the key was read, or the refusal without its place and value."""
    lines = [json.dumps({"k": value}) for value in values]
    if name == "in.csv":
        lines = ["k\tv", *(f"{value}\tx" for value in values)]
    (tmp_path / name).write_text("\n".join(lines))
    try:
        return engine.sort(
            tmp_path / name, tmp_path / f"out-{name}", key="k", num_mappers=mappers, environment=HERE
        ).key_readings[0]
    except DataError as error:
        return re.search(r'in column "k" (.*?)\. Use', str(error))[1]


@pytest.mark.parametrize("name", ["in.csv", "in.jsonl"])
@pytest.mark.parametrize(
    ("spell", "markers", "expected"),
    [
        (str, ["\\N"], 'Key "k": numbers, ascending.'),
        ("2024-05-{:02}".format, ["\\N", "NULL"], 'Key "k": dates with the year first, ascending.'),
        (str, ["-"], "is not a number"),
        (str, ["-", "?", "not available at this time"], "is not a number"),
        ("{} widgets".format, ["-"], "is not a number"),
        ("{} May 2024".format, ["n.a."], "is not a date or time"),
        (lambda n: f"typo{n}" if n > 22 else str(n), ["-"], "is not a number"),
        (lambda n: f"name{n}" if n > 2 else str(n), ["-"], 'Key "k": text, ascending.'),
    ],
)
def test_a_key_is_read_alike_at_any_share_of_markers(tmp_path, name, spell, markers, expected):
    rng = random.Random(0)
    for share in (1, 10, 49, 50, 51, 90, 99):
        values = [spell(1 + row % 28) for row in range(28 * (100 - share))]
        values += [markers[row % len(markers)] for row in range(28 * share)]
        rng.shuffle(values)
        assert outcome(tmp_path, values, name, rng.choice([1, 2, 7])) == expected, share

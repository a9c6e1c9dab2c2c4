"""How a key column is read."""

import numpy as np
import pandas as pd
import pytest

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine.errors import DataError, UsageError


@pytest.mark.parametrize(
    "ordered",
    [
        ["-inf", "-1e400", "-.5", "1e-400", "007", " 9 ", "+10", str(2**64), str(2**64 + 1), "Infinity"],
        ["0.5", str(2**53), str(2**53 + 1)],
        ["1.200", "1.300", "2"],
        ["950", "1.200", "1.000.000"],
        ["9,25", "10,5", "1.200,75", "2 000,5"],
        ["999.5", "1,200", "1,23,456"],
        ["($7.00)", "-$6", "$-5", "$5.25", "$1,200.50"],
        ["9,50 €", "10,00 €", "1.000,00 €"],
        ["EUR 9", "EUR 10"],
        ["9.5%", "10%", "100%"],
        ["\N{MINUS SIGN}20 °C", "-3 °C", "4 °C"],
        ["2024-04-30", "2024-05-01T10:00:00+02:00", "2024-05-01 08:30", "20240501T090000Z", "2024-W18-4"],
        ["20231231", "2024-01-15", "20240201", "20240301"],
        ["2024-01-01T00:00:00.1", "2024-01-01T00:00:00.1000000000001", "2024-01-01T00:00:00,2"],
        ["13/02/2020", "02/03/2020", "01/01/2021"],
        ["9/30/2020", "10/2/2020 9:05 AM", "10/2/2020 12:01 PM", "10/2/2020 1:00 PM"],
        ["3.11.23", "15.9.24", "1.01.25"],
        ["3.11.2023", "15.9.2024", "1.10.2024"],
        ["$(7.00)", "$ (6.00)", "($5.00)", "$3.00", "$20.00"],
        ["(7.5)%", "(5%)", "3%"],
        ["9", "10", "\\N"],
        ["1 Jun 2024 19:00 AEST", "1 Jun 2024 10:00 UTC"],
        ["5/1/2024 9:00 a.m.", "5/1/2024 1:00 P.M.", "15/1/2024 1:00 a.m."],
        ["2024-01-05T10:00:00+01:00[Europe/Paris]", "2024-01-05T09:30:00+00:00[UTC]"],
        ["31.12.69", "01.01.00", "30.06.68"],
        ["5 Apr 2023", "January 31st, 2024", "1-FEB-24"],
        ["Dec 2023", "Feb 2024"],
        ["05-DEC-23 10.00.00.000000 AM", "05-DEC-23 01.00.00.500000 PM", "03-FEB-24 01.00.00.000000 AM"],
        ["0 days 03:00:00", "20:00:00", "1 day, 2:00:00", "2 days 01:00:00.5", "10 days 00:00:00"],
        ["2023_12_31", "2024_01_05"],
        ["24/7", "weekdays", "weekends"],
        ["9:05", "10:30:15", "1:00 PM"],
        ["9:59.5", "10:02.1", "59:00.0"],
        ["MX", "NA", "NZ", "null", ""],
        ["10", "9", "a", "b", "c", "d"],
        ["10A", "11B", "9C"],
    ],
)
def test_order(sort_values, ordered):
    assert sort_values(ordered[::-1]) == ordered


def test_missing_values_come_last_both_ways_in_input_order(sort_values):
    missing = ["NA", "n/a", "#N/A", "nan", "NULL", "None", "", " "]
    assert sort_values([*missing, "1", "10"]) == ["1", "10", *missing]
    assert sort_values([*missing, "1", "10"], key="k:desc") == ["10", "1", *missing]


def test_equal_values_tie_however_they_are_spelled(sort_values):
    assert sort_values(["2.0", "0", "2", "-0.0", "0.2e1"]) == ["0", "-0.0", "2.0", "2", "0.2e1"]


def test_an_unclear_comma_is_thousands_only_between_commas(sort_values):
    assert sort_values(['"1,200"', "950"], ",") == ["950", '"1,200"']
    with pytest.raises(DataError, match=r'line 2: "1,200" .*decimal=","'):
        sort_values(["1,200", "950"], ";")
    assert sort_values(["950", "1,200"], ";", decimal=",") == ["1,200", "950"]


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (["02/03/2020", "03/02/2020"], "tells day from month"),
        (["24-01-15", "23-12-31"], "tells day from month"),
        (["13/02/2020", "14/02/2020", "02/13/2020"], 'line 4: "02/13/2020" .*not spelled like'),
        (["2020-01-05", "2020-01-06", "2020-02-30"], "line 4: .* not a date"),
        (["3. März 2024", "1 Mai 2024", "2 Jan 2024"], "no English month"),
        (["5k", "10k", "900"], 'line 4: "900" .*one currency or unit'),
        (
            ["1", "2", "pending"],
            'in.csv, line 4: "pending" in column "k" is not a number. Use invalid="last"',
        ),
    ],
)
def test_it_stops_rather_than_guess(sort_values, values, words):
    with pytest.raises(DataError, match=words):
        sort_values(values)


def test_invalid_values_tie_with_missing_ones_and_are_counted(sort_values, tmp_path):
    assert sort_values(["x", "", "10", "y", "9", "8"], invalid="last") == ["8", "9", "10", "x", "", "y"]
    result = engine.sort(tmp_path / "in.csv", tmp_path / "out.csv", key="k", invalid="last")
    assert (result.invalid_rows, result.key_readings) == (2, ['Key "k": numbers, ascending.'])


def test_unique_by_does_not_let_invalid_values_tie(sort_values):
    with pytest.raises(DataError, match="not a number"):
        sort_values(["1", "2", "3", "x", "y"], invalid="last", unique_by="k")


@pytest.mark.parametrize("text", ["text", str, "string", np.dtype("O"), pd.CategoricalDtype()])
def test_dtypes_pin_text(sort_values, text):
    assert sort_values(["9", "10", "007"], dtypes={"K": text}) == ["007", "10", "9"]


@pytest.mark.parametrize("number", ["number", float, np.int64, np.dtype("f4"), pd.Int64Dtype(), "Float64"])
def test_dtypes_pin_numbers(sort_values, number):
    assert sort_values(["a", "b", "c", "10", "9"], dtypes={0: number}, invalid="last") == [
        "9",
        "10",
        "a",
        "b",
        "c",
    ]


def test_a_pattern_settles_dates(sort_values):
    values = ["03/02/2020", "02/03/2020", "NA"]
    assert sort_values(values, dtypes={"k": "%m/%d/%Y"}) == ["02/03/2020", "03/02/2020", "NA"]
    with pytest.raises(DataError, match=r"line 5: .*does not match the pattern"):
        sort_values([*values, "2020-01-01"], dtypes={"k": "%m/%d/%Y"})


def test_a_wrong_type_or_column_in_dtypes(sort_values):
    with pytest.raises(UsageError, match="no type 'numbr'"):
        sort_values(["1"], dtypes={"k": "numbr"})
    with pytest.raises(DataError, match='no column "q"'):
        sort_values(["1"], dtypes={"q": "text"})


def test_one_late_value_that_the_sample_misses_settles_the_column(sort_values, caplog):
    dates = [f"{1 + row % 12:02}/{1 + row % 11:02}/2020" for row in range(200_000)]
    dates[123_457] = "01/13/2020"
    with caplog.at_level("INFO", "airflow_provider_serverless_sort"):
        assert sort_values(dates) == sorted(dates)
    assert "read again" in caplog.text


def test_a_late_word_is_found_with_its_line(sort_values):
    values = [str(row) for row in range(200_000)]
    values[150_000] = "pending"
    with pytest.raises(DataError, match='line 150002: "pending"'):
        sort_values(values, num_mappers=4)


@pytest.mark.parametrize(
    ("ordered", "pattern"),
    [
        (["25_12_2023", "02_01_2024", "13_01_2024"], "%d_%m_%Y"),
        (["2024_1_5", "2024_1_10"], "%Y_%m_%d"),
        (["25 12 2023", "13 01 2024"], "%d %m %Y"),
        (["1/5", "2/28", "10/2"], "%m/%d"),
        (["1/5 9:00", "1/5 10:00"], "%m/%d %H:%M"),
        (["12/23", "01/24"], "%m/%y"),
        (["13.01.", "02.03."], "%d.%m."),
    ],
)
def test_dates_in_numbers_that_we_cannot_place_stop_the_sort(sort_values, ordered, pattern):
    with pytest.raises(DataError, match=f"line 2: .*{pattern}"):
        sort_values(ordered)
    assert sort_values(ordered[::-1], dtypes={"k": pattern}) == ordered


def test_among_many_spellings_the_majority_decides(sort_values):
    words = [f"word{chr(97 + n % 26)}{chr(97 + n // 26)}" for n in range(600)]
    fewer = [*words, *map(str, range(len(words)))]
    assert sort_values(fewer) == sorted(fewer)
    with pytest.raises(DataError, match="is not a number"):
        sort_values([*fewer, "1"])


def test_a_tie_under_unique_by_is_shown_at_its_line(sort_values):
    values = [*map(str, range(500)), "007"]
    with pytest.raises(DataError, match=r'line (502: "007" and "7"|9: "7" and "007")'):
        sort_values(values, unique_by="k")


def test_a_tie_that_a_worker_process_finds_is_shown_at_its_line(tmp_path):
    (tmp_path / "in.csv").write_text("k\n7\n8\n007\n")
    with pytest.raises(DataError, match=r"in\.csv, line [24]: "):
        engine.sort(tmp_path / "in.csv", tmp_path / "out.csv", key="k", unique_by="k", num_mappers=2)

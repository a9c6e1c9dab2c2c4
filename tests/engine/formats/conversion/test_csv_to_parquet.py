"""CSV to Parquet."""

import csv
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine.errors import CheckFailed, DataError, UsageError
from airflow_provider_serverless_sort.engine.formats.text.input import TextInput
from tests.support.arrow_tables import HERE, read_parts, sort_here

TEXT = object()


def converted(tmp_path, values, delimiter=",", **options):
    """The column `v`, converted by several mappers and reducers and kept in its order."""
    with (tmp_path / "in.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("k", "v"), *enumerate(values)])
    options = {"key": "k", "num_mappers": 3, "num_reducers": 2, **options}
    result = sort_here(tmp_path / "in.csv", f"{tmp_path}/out/", output_format="parquet", **options)
    return read_parts(result)["v"]


def check(column, values, kind, expected):
    expected = [value or None for value in values] if kind is TEXT else expected
    assert (column.type, column.to_pylist()) == (pa.string() if kind is TEXT else kind, expected)


INFERRED = [
    (["1", " -20 ", "", "NA", "0"], pa.int64(), [1, -20, None, None, 0]),
    ([str(-(2**63)), str(2**63 - 1)], pa.int64(), [-(2**63), 2**63 - 1]),
    (["1", "2", "3", "1.5", "1e3", "-inf", "NaN"], pa.float64(), [1, 2, 3, 1.5, 1000, float("-inf"), None]),
    (["0.30000000000000004", "0.10000000000000001"], pa.float64(), [0.1 + 0.2, 0.1]),
    (["1.000000000000000056e-01"], pa.float64(), [0.1]),
    (["1.7976931348623157e308", "5e-324"], pa.float64(), [1.7976931348623157e308, 5e-324]),
    (["1", str(2**63)], pa.decimal128(38, 0), [1, 2**63]),
    (["-1", "12345678901234567890"], pa.decimal128(38, 0), [-1, 12345678901234567890]),
    ([str(2**53 + 1), "0.5"], pa.decimal128(38, 1), [2**53 + 1, Decimal("0.5")]),
    (["98765432109876.543", "0"], pa.decimal128(38, 3), [Decimal("98765432109876.543"), 0]),
    (["1,200.50", "7"], pa.float64(), [1200.5, 7]),
    (["true", "FALSE", ""], pa.bool_(), [True, False, None]),
    (["2024-02-29", "0001-01-01", "null"], pa.date32(), [date(2024, 2, 29), date(1, 1, 1), None]),
    (["02/03/2020", "13/02/2020"], pa.date32(), [date(2020, 3, 2), date(2020, 2, 13)]),
    (["2024-05-01", "1969-12-31 23:59:59.25"], pa.timestamp("us"),
     [datetime(2024, 5, 1), datetime(1969, 12, 31, 23, 59, 59, 250_000)]),
    (["2024-05-01T10:00:00+02:00", "2024-05-01T09:00Z"], pa.timestamp("us", "UTC"),
     [datetime(2024, 5, 1, hour, tzinfo=UTC) for hour in (8, 9)]),
    (["15-3-2015 1502 +0200", "15-3-2015 150200 CET"], pa.timestamp("us", "UTC"),
     [datetime(2015, 3, 15, hour, 2, tzinfo=UTC) for hour in (13, 14)]),
    (["20240501 100000Z"], pa.timestamp("us", "UTC"), [datetime(2024, 5, 1, 10, tzinfo=UTC)]),
    (["2024-05-01 UTC"], pa.timestamp("us", "UTC"), [datetime(2024, 5, 1, tzinfo=UTC)]),
    (["15.9.2024", "31.12.9999"], pa.date32(), [date(2024, 9, 15), date(9999, 12, 31)]),
    (["1e+05", "1E-7", "1e21", "1.0E10"], pa.float64(), [1e5, 1e-7, 1e21, 1e10]),
    (["(5.00)", "7", r"\N"], pa.float64(), [-5, 7, None]),
    *((values, TEXT, None) for values in (
        ["32E0134", "1234"], ["1E5", "1.5"], ["1e5", "9e99"], ["12e34"], ["0e0"], ["100E-45"], ["(1)", "2"],
        ["5-"], ["10.13.2001"], ["6.1.7601", "13.1.7601"], ["2024.1.15"], ["13-10-5678"], ["13 May 1234"],
        ["2024-06-10 10:00 BST"], [r"\N", "a"],
        ["1", "2", "00123"], ["+34600111222"], ["9" * 39], ["1e400"], ["1e-400"], ["$5", "$7"], ["5 kg"],
        ["1,234"], ["555 123 456"], ["192.168.100.200"], ["1", "2", "3", "pending"], ["NA", "None"], ["", ""],
        ["true", "1"], ["02/03/2020", "03/02/2020"], ["2024-05", "2024-06"], ["May 2024"], ["13/02/20"],
        ["2024-02-30"], ["2024-02-30T10:00:00"], ["2024-02-01T10:60:00"], ["2024-05-01T00:00:00.0000000001"],
        ["10:30"], ["9999-01-01T00:00:00.000000001"], [' a "b",\r\nc ', "é豆"],
    )),
]  # fmt: skip


@pytest.mark.parametrize(("values", "kind", "expected"), INFERRED)
def test_a_column_gets_a_type_only_if_that_keeps_every_value(values, kind, expected, tmp_path):
    check(converted(tmp_path, values), values, kind, expected)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (["172.217.169.110", "192.168.100.200"], {}),
        (["172.217.169.110", "192.168.100.200"], {"decimal": ","}),
        (["123.456.789", "987.654.321"], {}),
        (["555 123 456", "600 111 222"], {}),
        (["1234", "32E0134"], {}),
    ],
)
def test_codes_stay_strings_in_a_key_too(values, options, tmp_path):
    check(converted(tmp_path, values, key="v", **options), values, TEXT, None)


def test_nanoseconds_are_kept(tmp_path):
    column = converted(tmp_path, ["1970-01-01T00:00:01.000000001", "1970-01-01"])
    assert (column.type, column.cast(pa.int64()).to_pylist()) == (pa.timestamp("ns"), [10**9 + 1, 0])


@pytest.mark.parametrize(
    ("values", "options", "kind", "expected"),
    [
        (["10,5", "1.200,75", "3"], {}, pa.float64(), [10.5, 1200.75, 3]),
        (["1,234"], {}, TEXT, None),
        (["1,234"], {"decimal": ","}, pa.float64(), [1.234]),
        (["1.234"], {}, pa.float64(), [1.234]),
        (["1", r"\N"], {"null_values": r"\N"}, pa.int64(), [1, None]),
    ],
)
def test_a_semicolon_file_may_have_decimal_commas(values, options, kind, expected, tmp_path):
    check(converted(tmp_path, values, ";", **options), values, kind, expected)


@pytest.mark.parametrize("zone", ["", "Z"])
def test_timestamps_are_read_as_python_reads_them(zone, tmp_path):
    rng = random.Random(0)
    times = [datetime.min + timedelta(rng.randrange(3_650_000), rng.random() * 86_400) for _ in range(2000)]
    values = [
        one.isoformat(rng.choice("T "), "microseconds")[: rng.choice([19, *range(21, 27)])] for one in times
    ]
    values = [value + zone for value in values]
    assert converted(tmp_path, values).to_pylist() == list(map(datetime.fromisoformat, values))


@pytest.mark.parametrize("seed", range(5))
def test_numbers_are_read_as_python_reads_them(seed, tmp_path):
    rng = random.Random(seed)

    def short(_):
        return f"{rng.choice([0, rng.uniform(-1, 1) * 10 ** rng.randrange(9)]):.{rng.randrange(8)}f}"

    spell = [repr, "{:.17g}".format, "{:.3f}".format, "{:.12E}".format, short][seed]
    values = [spell(rng.uniform(-1, 1) * 10 ** rng.randint(-30, 11)) for _ in range(3000)]
    assert repr(converted(tmp_path, values).to_pylist()) == repr([float(value) for value in values])


@pytest.mark.parametrize(
    ("dtype", "values", "kind", "expected"),
    [
        ("text", ["1", "NA"], TEXT, None),
        (str, ["1"], TEXT, None),
        ("number", ["007", "+1"], pa.int64(), [7, 1]),
        ("number", ["$1,200.50", "$3"], pa.float64(), [1200.5, 3]),
        ("Int8", ["-128", "127.0", "NA"], pa.int8(), [-128, 127, None]),
        ("uint64", [str(2**64 - 1), "-0"], pa.uint64(), [2**64 - 1, 0]),
        ("int32", ["", ""], pa.int32(), [None, None]),
        ("float32", ["0.5", "2"], pa.float32(), [0.5, 2]),
        (float, ["2"], pa.float64(), [2]),
        ("decimal(9, 2)", ["0.1", "-1234567", ""], pa.decimal128(9, 2), [Decimal("0.10"), -1234567, None]),
        ("bool", ["1", "0", "True"], pa.bool_(), [True, False, True]),
        ("date", ["20240501"], pa.date32(), [date(2024, 5, 1)]),
        ("datetime", ["May 2024"], pa.date32(), [date(2024, 5, 1)]),
        ("datetime", ["10:30:01"], pa.time64("us"), [time(10, 30, 1)]),
        (
            "datetime64[ms, UTC]",
            ["2024-05-01"],
            pa.timestamp("ms", "UTC"),
            [datetime(2024, 5, 1, tzinfo=UTC)],
        ),
        ("%d/%m/%Y", ["02/03/2020", "NA"], pa.date32(), [date(2020, 3, 2), None]),
        ("%y%m%d %H", ["200302 00"], pa.timestamp("us"), [datetime(2020, 3, 2)]),
    ],
)
@pytest.mark.parametrize("key", [["k"], ["k", "v"]])
def test_dtypes_pin_any_column(dtype, values, kind, expected, key, tmp_path):
    check(converted(tmp_path, values, key=key, dtypes={"V": dtype}), values, kind, expected)


@pytest.mark.parametrize(
    ("dtype", "fitting", "misfit"),
    [("int8", "1", "128"), ("uint8", "1", "-1"), ("int64", "1", "1.5"), ("number", "1", "pending"),
     ("float32", "1", "1e39"), ("decimal(4,2)", "1", "0.001"), ("bool", "true", "maybe"),
     ("date", "2024-05-01", "2024-05-01 10:00"),
     ("datetime64[ns]", "2024-05-01", "9999-01-01"), ("%d/%m/%Y", "01/02/2020", "2020-02-01")],
)  # fmt: skip
def test_a_value_that_does_not_fit_its_pinned_type_stops_the_sort(dtype, fitting, misfit, tmp_path):
    with pytest.raises(DataError, match=rf'in\.csv, line 42: "{misfit}" in column "v" does not fit'):
        converted(tmp_path, [fitting] * 40 + [misfit] + [fitting] * 9, dtypes={"v": dtype})


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (b"k,v\n1,a\n2,b,c\n3,d\n", {}, "line 3: this record has more than the table's 2 fields"),
        (b"k,v\n1,a\n2,caf\xe9\n", {}, "line 3: this record is not UTF-8"),
        (b"k,caf\xe9\n1,a\n", {}, "header of .* is not UTF-8"),
        (b"k,v\n1,01/02/2020\n", {"dtypes": {"v": "datetime"}}, "strptime pattern"),
        (b"k,v\n1,2\n", {"dtypes": {"v": "int7"}}, "Parquet has no type 'int7'"),
    ],
)
def test_what_would_lose_a_value_is_refused(data, options, words, tmp_path):
    (tmp_path / "in.csv").write_bytes(data)
    with pytest.raises((DataError, UsageError), match=words):
        sort_here(tmp_path / "in.csv", tmp_path / "out.parquet", key="k", **options)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        (b"Title\n\nk; v ;;V\r\n2;a;;;;\r\n\r\n1\r\n", {},
         {"k": [1, 2], "v": [None, "a"], "column2": [None] * 2, "V_1": [None] * 2}),
        (b"k,v\r2,a\r1,b", {}, {"k": [1, 2], "v": ["b", "a"]}),
        (b"k,v\n2,\x80\n", {"encoding": "cp1252"}, {"k": [2], "v": ["€"]}),
        ("k\tv\n2\té\n".encode("utf-16"), {}, {"k": [2], "v": ["é"]}),
        (b"2,7\n1,8\n", {"key": 0, "header": False}, {"column0": [1, 2], "column1": [8, 7]}),
        (b"k,v\n", {}, {"k": [], "v": []}),
        (b"\n", {}, {"k": []}),
        (b"k,v\n1,a\n1,b\n0,c\n", {"unique_by": "k"}, {"k": [0, 1], "v": ["c", "a"]}),
    ],
)  # fmt: skip
def test_dialects(data, options, expected, tmp_path):
    (tmp_path / "in.csv").write_bytes(data)
    options = {"key": "k", **options}
    sort_here(tmp_path / "in.csv", tmp_path / "out.parquet", num_reducers=2, **options)
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == expected
    checked = engine.validate(
        tmp_path / "out.parquet", against=tmp_path / "in.csv", environment=HERE, **options
    )
    assert checked.rows == len(next(iter(expected.values())))


@pytest.mark.parametrize(
    ("values", "options", "low", "high"),
    [(["$10", "$9", "$100"], {}, 10, 99), (["010", "9", "0100"], {}, 10, "99"),
     (["10", "9", "100", "pending"], {"invalid": "last"}, 10, 99),
     (["Mar 2020", "Feb 2020", "Apr 2020"], {}, date(2020, 2, 2), date(2020, 3, 1))],
)  # fmt: skip
def test_a_key_that_stays_text_claims_no_order_but_is_still_checked_and_found(
    values, options, low, high, tmp_path
):
    assert converted(tmp_path, values, key="v", **options).to_pylist() == [values[1], values[0], *values[2:]]
    assert not pq.read_metadata(min((tmp_path / "out").glob("part-*"))).row_group(0).sorting_columns
    assert engine.validate(
        tmp_path / "out", key="v", against=tmp_path / "in.csv", environment=HERE, **options
    ).sorted
    assert engine.read_range(tmp_path / "out", low, high)["v"].to_pylist() == values[:1]
    again = sort_here(tmp_path / "out", tmp_path / "again.parquet", key="v")
    assert read_parts(again)["v"].to_pylist() == sorted(values)
    assert engine.validate(tmp_path / "again.parquet", key="v", environment=HERE).sorted


def test_validate_notices_a_value_that_differs_from_the_csv(tmp_path):
    converted(tmp_path, ["1.5", "2.5"])
    (tmp_path / "in.csv").write_text("k,v\n0,1.5\n1,2.25\n")
    with pytest.raises(CheckFailed, match="does not hold the records"):
        engine.validate(tmp_path / "out", key="k", against=tmp_path / "in.csv", environment=HERE)


def test_duckdb_reads_what_it_reads_from_the_csv_and_can_skip_row_groups(tmp_path):
    source = tmp_path / "in.csv"
    duckdb.sql(f"""
        COPY (SELECT i AS id, TIMESTAMP '2026-01-01' + to_milliseconds((hash(i) % 10000000000)::BIGINT) AS t,
                     i % 3 = 0 AS flag, (hash(i, 1) % 100000) / 100 AS amount,
                     ['a, b', NULL, 'say "c"', e'd\\ne'][1 + i % 4] AS note
              FROM range(30000) t(i)) TO '{source}'""")
    options = {"output_format": "parquet", "row_group_size": 1000, "num_mappers": 2, "num_reducers": 2}
    engine.sort(source, f"{tmp_path}/out/", key=["t", "id:desc"], **options)
    parts = f"'{tmp_path}/out/*.parquet'"
    assert (
        duckdb.sql(f"FROM {parts}").fetchall() == duckdb.sql(f"FROM '{source}' ORDER BY 2, 1 DESC").fetchall()
    )
    overlapping = "path_in_schema = 't' AND stats_min < '2026-02-02' AND stats_max >= '2026-02-01'"
    assert len(duckdb.sql(f"FROM parquet_metadata({parts}) WHERE {overlapping}").fetchall()) in (1, 2)
    group = pq.read_metadata(min((tmp_path / "out").glob("part-*"))).row_group(0)
    assert group.sorting_columns == (pq.SortingColumn(1), pq.SortingColumn(0, descending=True))


def test_read_range_gives_csv_parts_the_same_types(tmp_path):
    (tmp_path / "in.csv").write_bytes(b"k,id,name\n3,1,x\n2,00123,caf\xe9,more\n1,7,y\n")
    sort_here(tmp_path / "in.csv", f"{tmp_path}/out/", key="k")
    expected = {"k": [1, 2], "id": ["7", "00123"], "name": [b"y", b"caf\xe9"], "column3": [None, "more"]}
    assert engine.read_range(tmp_path / "out", 1, 2).to_pydict() == expected
    assert engine.read_range(tmp_path / "out", 8, 9).column_names == ["k", "id", "name"]


@pytest.mark.parametrize("lookalike", ["word", "1e60"])
@pytest.mark.parametrize("number", ["5", "1234567890123456789012.5"])
def test_validate_converts_a_split_again_that_began_inside_quotes(number, lookalike, tmp_path):
    """The quoted lines look like records, whose values do not fit the column's type."""
    lines = f"0,{lookalike},x\n" * 3000
    (tmp_path / "in.csv").write_text(f'k,v,note\n2,{number},"{lines}"\n1,{number},y\n')
    options = {"key": "k", "num_mappers": 4, "num_reducers": 1}
    sort_here(tmp_path / "in.csv", tmp_path / "out.parquet", **options)
    checked = engine.validate(
        tmp_path / "out.parquet", against=tmp_path / "in.csv", environment=HERE, unique_by="k", **options
    )
    assert checked.rows == 2


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (["true", "NA", "false", "TRUE"], {"key": "v"}, [False, True, True, None]),
        (["true", "NA", " False", "TRUE"], {"key": "v:desc"}, [True, True, False, None]),
        (["true", "NA", "false", "TRUE", ""], {"key": "v", "unique_by": "v"}, [False, True, None]),
        (["1", "false", "NA", "0"], {"key": "v", "dtypes": {"v": bool}}, [False, False, True, None]),
        (["1", "0", "true"], {"key": "v", "unique_by": "v", "dtypes": {"v": bool}}, [False, True]),
        (["TRUE", "false"], {"key": "v", "segment_ranges": [True]}, [False, True]),
        (["true", "FALSE", "y"], {"key": "v"}, ["FALSE", "true", "y"]),
    ],
)  # fmt: skip
def test_a_key_that_is_stored_as_booleans_is_sorted_as_booleans(values, options, expected, tmp_path):
    assert converted(tmp_path, values, **options).to_pylist() == expected
    assert pq.read_metadata(min((tmp_path / "out").glob("part-*"))).row_group(0).sorting_columns
    assert engine.validate(tmp_path / "out", against=tmp_path / "in.csv", environment=HERE, **options).sorted


def test_a_word_that_the_sample_misses_makes_a_key_of_booleans_text(tmp_path):
    values = ["TRUE", "false"] * 100_000
    values[123_457] = "y"
    assert converted(tmp_path, values, key="v").to_pylist() == sorted(values)


@pytest.mark.parametrize("dtypes", [None, {"v": "bool"}])
def test_booleans_in_a_text_output_are_sorted_as_text(dtypes, tmp_path):
    (tmp_path / "in.csv").write_text("v\ntrue\nNA\nfalse\nTRUE\n")
    sort_here(tmp_path / "in.csv", tmp_path / "out.csv", key="v", dtypes=dtypes)
    assert (tmp_path / "out.csv").read_text() == "v\nNA\nTRUE\nfalse\ntrue\n"


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("float16", ["2049", "2048", "NA", "-1"]),
        ("float32", ["16777217", "16777216", "NA", "-1"]),
        ("float32", ["$0,500000001", "$0,5", "", "-$1"]),
        ("float64", ["9007199254740993", "9007199254740992", "NA", "-inf"]),
    ],
)
@pytest.mark.parametrize(("unique_by", "rows"), [(None, [3, 0, 1, 2]), ("v", [3, 0, 2])])
def test_numbers_that_a_pinned_float_rounds_together_tie(dtype, values, unique_by, rows, tmp_path):
    options = {"key": ["v", "k"], "dtypes": {"v": dtype}, "unique_by": unique_by}
    converted(tmp_path, values, **options)
    assert pq.read_table(tmp_path / "out")["k"].to_pylist() == rows
    assert engine.validate(tmp_path / "out", against=tmp_path / "in.csv", environment=HERE, **options).sorted


@pytest.mark.parametrize("dtypes", [None, {"v": "number"}])
@pytest.mark.parametrize(
    ("last", "kind"),
    [("7", pa.float64()), ("7.00000000000000000001", pa.decimal128(38, 20)), ("oops", pa.string())],
)
def test_spellings_of_one_double_tie_only_if_they_are_stored_as_one(dtypes, last, kind, tmp_path):
    values = ["0.10000000000000001", "0.1"] * 50 + ["0.1"] * 300 + [last]
    options = {"key": ["v", "k"], "dtypes": dtypes, "invalid": "last"}
    assert converted(tmp_path, values, **options).type == kind
    tied = list(range(401))
    apart = [*range(1, 100, 2), *range(100, 400), *range(0, 100, 2), 400]
    assert pq.read_table(tmp_path / "out")["k"].to_pylist() == (tied if kind == pa.float64() else apart)
    assert engine.validate(tmp_path / "out", against=tmp_path / "in.csv", environment=HERE, **options).sorted


def test_wrong_rounding_is_undone_even_after_a_misjudged_key_type(tmp_path, monkeypatch):
    sample = TextInput.sample
    monkeypatch.setattr(TextInput, "sample", lambda self, job, reads, _: sample(self, job, reads, None))
    values = ["0.10000000000000001", "0.1"] * 50 + ["0.1"] * 300 + ["7.00000000000000000001"]
    assert converted(tmp_path, values, key=["v", "k"]).to_pylist() == sorted(map(Decimal, values))


def test_unique_by_asks_about_two_spellings_of_one_double(tmp_path):
    values = ["0.10000000000000001", "2", "0.10000000000000001", "2.50", "2", "2.50"]
    options = {"key": "v", "unique_by": "v"}
    assert converted(tmp_path, values, **options).to_pylist() == [0.1, 2, 2.5]
    with pytest.raises(DataError, match=r'line \d: "0\.10000000000000001" and "0\.1" in column "v"'):
        converted(tmp_path, [*values, "0.1"], **options)

    options["dtypes"] = {"v": "number"}
    assert converted(tmp_path, [*values, "0.1"], **options).to_pylist() == [0.1, 2, 2.5]
    assert engine.validate(tmp_path / "out", against=tmp_path / "in.csv", environment=HERE, **options).sorted


@pytest.mark.parametrize("null_values", [(), "?"])
def test_each_column_of_a_wide_table_gets_its_own_type(null_values, tmp_path):
    cases = random.Random(0).choices(INFERRED, k=600)
    rows = range(42)
    columns = {f"c{n}": [values[row % len(values)] for row in rows] for n, (values, _, _) in enumerate(cases)}
    with (tmp_path / "in.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("k", *columns), *zip(rows, *columns.values(), strict=True)])
    options = {"key": "k", "null_values": null_values, "escape": "none", "num_mappers": 2}
    table = read_parts(sort_here(tmp_path / "in.csv", tmp_path / "out.parquet", **options))
    for name, (values, kind, expected) in zip(columns, cases, strict=True):
        column = table[name][: len(values)]
        if kind == pa.float64() and "NaN" in values:
            # This file spells null as an empty field, so its NaN is a value.
            nans = pc.is_nan(column).fill_null(False)
            assert nans.to_pylist() == [value == "NaN" for value in values]
            column = pc.if_else(nans, None, column)
        check(column, values, kind, expected)
    assert engine.validate(tmp_path / "out.parquet", against=tmp_path / "in.csv", environment=HERE, **options)

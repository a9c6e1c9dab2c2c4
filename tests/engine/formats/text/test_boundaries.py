"""Quotes, backslashes, line ends and delimiters: read one way only, or asked about."""

import pytest

from airflow_provider_serverless_sort.engine import Environment, plan, read_range, sort, validate
from airflow_provider_serverless_sort.engine.errors import DataError, UsageError

HERE = Environment(in_process=True)


def lines(*rows):
    return "".join(f"{row}\n" for row in rows)


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        (["1\tplain", '4\t"Go home', '3\tHe said "no"'], 3),
        (["1\tplain", '4\t"Go home', '3\ta 5" disk'], 3),
        (['4\t"', '3\t"', "1\tplain"], 2),
        (["1\tplain", '4\t"never closed', "3\tx"], 3),
    ],
)
def test_stray_quotes_are_asked_about_and_then_ordinary(sort_bytes, rows, line):
    with pytest.raises(DataError, match=rf'in\.csv, line {line}: .*".*quote="none"'):
        sort_bytes(lines("k\tv", *rows), key="k")
    assert sort_bytes(lines("k\tv", *rows), key="k", quote="none") == lines("k\tv", *sorted(rows))


def test_pipes_may_be_unquoted_too_but_quoted_fields_show_quoting(sort_bytes):
    with pytest.raises(DataError, match=r'line 2: .*quote="none"'):
        sort_bytes(lines("k|v", '2|"Go', '1|home"'), key="k")
    assert sort_bytes(lines("k|v", '"2"|"Go', '1|home"'), key="k") == lines("k|v", '"2"|"Go', '1|home"')


def test_a_given_quote_settles_it(sort_bytes):
    rows = ['1\t"a\n0\tb"', '2\t"x" y']
    assert sort_bytes(lines("k\tv", *rows[::-1]), key="k", quote='"') == lines("k\tv", *rows)


def test_text_after_a_closing_quote_matters_only_in_a_key(sort_bytes):
    rows = ['1,"Weird Al" Yankovic', "2,Abba"]
    assert sort_bytes(lines("k,v", *rows[::-1]), key="k") == lines("k,v", *rows)
    with pytest.raises(DataError, match=r"line 2: .*Weird Al.*quote="):
        sort_bytes(lines("k,v", *rows), key="v")


@pytest.mark.parametrize("quote", ["'", "|", "þ", "豆"])
def test_any_character_quotes_also_in_parts(tmp_path, quote):
    text = lines("'v','k'", "'b,\n''x''',2", "'\"a',1").replace("'", quote)
    (tmp_path / "in.csv").write_text(text)
    options = {"key": "k", "quote": quote, "environment": HERE}
    sort(tmp_path / "in.csv", f"{tmp_path}/out/", num_mappers=4, num_reducers=2, **options)
    validate(tmp_path / "out", against=tmp_path / "in.csv", **options)
    assert read_range(f"{tmp_path}/out/", 1, 2).to_pydict() == {
        "v": ['"a', f"b,\n{quote}x{quote}"],
        "k": [1, 2],
    }
    assert plan(tmp_path / "in.csv", **options).inferred["quote"] == quote


@pytest.mark.parametrize("text", [lines("v,k", "'a,b',2", "c,1"), lines("'v','k'", "'a',2")])
def test_single_quotes_are_noticed(sort_bytes, text):
    with pytest.raises(DataError, match='quote="\'"'):
        sort_bytes(text, key="k")


@pytest.mark.parametrize("value", ["one\\\ntwo", "one\\\ttwo", "one\r\\\ntwo", "one\\\n", "\\\n\\\nx"])
@pytest.mark.parametrize("layout", ["{v}\t{k}", "{k}\t{v}"])
def test_a_mysql_dump_is_noticed_and_then_read(sort_bytes, layout, value):
    header, *rows = (layout.format(k=k, v=v) for k, v in [("k", "v"), (1, "x"), (2, value), (3, "y\\\\")])
    with pytest.raises(DataError, match=r'line 3: .*escape="\\\\"'):
        sort_bytes(lines(header, *rows[::-1]), key="k")
    assert sort_bytes(lines(header, *rows[::-1]), key="k", escape="\\") == lines(header, *rows)


def test_paths_that_end_in_a_backslash_are_ordinary(sort_bytes):
    assert sort_bytes(lines("k,v", "2,C:\\", "1,D:\\a\\"), key="k") == lines("k,v", "1,D:\\a\\", "2,C:\\")


def test_among_lfs_a_cr_is_data(sort_bytes):
    rows = ["1,a\r\r", "2,b\rc\rd\re\rf\rg\rh\ri", "3\r,x"]
    assert sort_bytes(lines("k,v", *rows[::-1]), key="k") == lines("k,v", *rows)
    assert sort_bytes("k,v\n2,b\n1,a\r", key="k") == "k,v\n1,a\r\n2,b\n"
    assert sort_bytes("b\rc\rd\na\n", "in.txt") == "a\nb\rc\rd\n"


@pytest.mark.parametrize(
    ("text", "ordered"),
    [
        ("k,v\n3,a\n2,b\r1,c\n", "k,v\n1,c\n2,b\r3,a\n"),
        ("3,a\r2,b\r1,c\n", "1,c\n2,b\r3,a\r"),
        ("k,v\n3,a\r2,b\r", "k,v\n2,b\r3,a\r"),
        ("k\n10\r9\r", "k\n9\r10\r"),
    ],
)
def test_a_cr_between_whole_rows_is_a_line_end(sort_bytes, text, ordered):
    assert sort_bytes(text, key=0) == ordered


def test_a_cr_far_down_ends_a_row_and_counts_as_a_line(sort_bytes):
    top = "k,v\n" + "1,x\r\n" * 50_000
    assert sort_bytes(top + "3,a\r2,b\n", key="k") == top + "2,b\n3,a\r"
    with pytest.raises(DataError, match='line 50003: "-"'):
        sort_bytes(top + "3,a\r-,b\n", key="k")


def test_a_cr_that_leaves_rows_of_the_wrong_width_is_refused(sort_bytes):
    with pytest.raises(DataError, match=r"line 3: .*lone CR"):
        sort_bytes("k,v\n3,a\n2,b\r1,c,d\n4,e\n", key="k")


@pytest.mark.parametrize("note", ["a", "a\x02b"])
def test_hives_delimiter_is_found_for_the_first_column(sort_bytes, note):
    rows = [f"9\x01{note}\x01\\N", "10\x01c,d\x015"]
    assert sort_bytes(lines(*rows[::-1]), key=0) == lines(*rows)


def test_numbers_between_spaces_may_be_one_column_or_several(sort_bytes):
    rows = ["9 1.5 3", "10 2.5 4"]
    with pytest.raises(DataError, match=r'line 1: .*delimiter=" " or delimiter=","'):
        sort_bytes(lines(*rows), key=0)
    assert sort_bytes(lines(*rows), key=0, delimiter=" ") == lines(*rows)
    assert sort_bytes(lines(*rows), key=0, delimiter=",", header=False) == lines(*rows[::-1])


def test_a_delimiter_that_leaves_no_column_for_the_key_is_no_rival(sort_bytes):
    rows = [f"chr1\t.\tgene\t{start}\tID=a;Name=b" for start in (20, 100)]
    assert sort_bytes(lines(*rows[::-1]), key=[0, 3]) == lines(*rows)


def test_sam_keeps_its_header_and_its_quotes(sort_bytes):
    top = ["@HD\tVN:1.6", "@SQ\tSN:c1\tLN:900"]
    read = "r\t0\tc1\t{}\t60\t2M\t*\t0\t0\tAC\t{}".format
    rows = [read(9, "II"), read(10, '"I'), read(20, "II\tNM:i:0"), read(100, "II")]
    assert sort_bytes(lines(*top, rows[3], rows[0]), key=[2, 3]) == lines(*top, rows[0], rows[3])
    rows.append(read(200, 'I"'))
    text = lines(*top, rows[3], rows[1], rows[2], rows[4], rows[0])
    with pytest.raises(DataError, match=r'line 4: .*quote="none"'):
        sort_bytes(text, key=[2, 3])
    assert sort_bytes(text, key=[2, 3], quote="none") == lines(*top, *rows)


def test_below_a_header_that_ends_in_cr_every_line_end_counts(sort_bytes):
    assert sort_bytes("k,v\r3,a\n2,b\r1\n", key="k") == "k,v\r1\n2,b\r3,a\n"


@pytest.mark.parametrize("other", ["a", "a|b"])
def test_text_in_quotes_chooses_no_header(sort_bytes, other):
    rows = ['1,"x\nid|b|c\n9|1|2\n8|1|2"', f"2,{other}"]
    assert sort_bytes(lines("id,note", *rows[::-1]), key="id") == lines("id,note", *rows)


@pytest.mark.parametrize(
    ("row", "key", "delimiter"),
    [("{},a|b|c", 0, ","), ("a,b;{}", 1, ";"), ('https {} 10:00 "Agent (X; Y, Z)"', 1, " ")],
)
def test_with_no_header_several_delimiters_are_asked_about(sort_bytes, row, key, delimiter):
    text = lines(row.format(10), row.format(9))
    with pytest.raises(DataError, match=f'line 1: .*delimiter="{delimiter}"'):
        sort_bytes(text, key=key, header=False)
    assert sort_bytes(text, key=key, header=False, delimiter=delimiter) == lines(
        row.format(9), row.format(10)
    )


def test_a_delimiter_inside_quotes_is_no_rival(sort_bytes):
    assert sort_bytes(lines('10,"a|b;c"', '9,"d|e;f"'), key=0) == lines('9,"d|e;f"', '10,"a|b;c"')


@pytest.mark.parametrize(
    "options",
    [
        {"quote": "ab"},
        {"quote": "\n"},
        {"quote": ";", "delimiter": ";"},
        {"names": ["a", "a"]},
        {"header": True, "header_rows": 0},
    ],
)
def test_options_that_cannot_hold(sort_bytes, options):
    with pytest.raises(UsageError):
        sort_bytes("k\n1\n", key="k", **options)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"k":3}{"k":1}', "line 1: .* several JSON objects"),
        ('{"k":3}\n{"k":2,"v":[{"a":1},{"a":2}]} {"k":1}\n', "line 2: .* several"),
        ('{"k":3}\n {"k":2},{"k":1}\n', "line 2: .* several JSON objects"),
        ('{"k":3}\n{"k":2,"v":[{"a":1}]},{"k":1}\n', "line 2: .* several"),
        ('{"k":3}\n{"k":2} 7 {"k":1}\n', "line 2: .* several"),
        ('\ufeff[{"k":3},{"k":1}]', "line 1: .* array"),
        ('\n{\n  "k": 3\n}\n', "line 2: .* several lines"),
    ],
)
@pytest.mark.parametrize("name", ["in.json", "data.000"])
def test_json_that_is_not_one_object_a_line(sort_bytes, name, text, words):
    with pytest.raises(DataError, match=words):
        sort_bytes(text, name, key="k")


def test_braces_in_strings_and_lists_are_one_object(sort_bytes):
    rows = ['{"k":1,"v":[1,{"a":"} {"},{}]}', '{"k":2,"v":"}{"}']
    assert sort_bytes("\ufeff" + lines(*rows[::-1]), "in.jsonl", key="k") == "\ufeff" + lines(*rows)


def test_a_later_file_with_cr_line_ends_is_read(tmp_path):
    (tmp_path / "a").write_bytes(b"k,v\n1,a\n")
    (tmp_path / "b").write_bytes(b"k,v\r2,b\r")
    files = [tmp_path / "a", tmp_path / "b"]
    sort(files, tmp_path / "out", key="k:desc", environment=HERE)
    assert (tmp_path / "out").read_bytes() == b"k,v\n2,b\r1,a\n"
    validate(tmp_path / "out", against=files, key="k:desc", environment=HERE)


@pytest.mark.parametrize(("row", "words"), [('0\t"a\n0\tb" c', "quote="), ("0\ta\\\nb", "escape=")])
def test_a_contradiction_far_down_is_found_at_its_line(sort_bytes, row, words):
    with pytest.raises(DataError, match=f"line 50002: .*{words}"):
        sort_bytes("k\tv\n" + "1\tx\n" * 50_000 + lines(row, "2\tx"), key="k")

"""Files as people save them."""

import pytest

from airflow_provider_serverless_sort.engine.errors import DataError, UsageError


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("top", "rows"),
    [
        ("\ufeffqty,item/", ["9,a", "10,b"]),
        ("Stock, by item//Qty ; Item/", ["9;a", "10;b"]),
        ("Qty,,/,,/qty,item,note/", ["9,a,x", "10,b,y"]),
        ("# made today/# by a script, nightly, for us/qty\titem/", ["9\ta", "10\tb"]),
        ("# qty|item/", ["9|a", "10|b"]),
        ("sep=~/qty~item/", ["9~a", "10~b"]),
        ("item qty/", ["b 9", "a 10"]),
        ("item, note, qty/", ['b, "x, y", 9', 'a, "z", 10']),
        ("item,note,qty/", ['b, "x, y", 9', 'a, "z, w", 10']),
        ("qty/", ["9,5", "10,25"]),
        ("item,qty,note/", ['5" disk,9', 'b,10,"x",more', "absent"]),
        ('"a/b",qty/', ['"two/lines, 3",9', '"say ""1"",",10']),
        ("path,qty/", ['"D:\\",9', '"C:\\tmp\\",10']),
    ],
)
def test_the_top_stays_and_the_rows_are_sorted(sort_bytes, top, rows, end):
    def text(lines):
        return (top + "".join(f"{line}/" for line in lines)).replace("/", end)

    assert sort_bytes(text(rows[::-1]), key="qty") == text(rows)


def test_blank_lines_go_and_the_last_record_gets_the_files_line_end(sort_bytes):
    assert sort_bytes("k,v\r\n\r\n3,a\n  \r\n,\r\n1,b", key="k") == "k,v\r\n1,b\r\n3,a\n,\r\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,mz\n1,20.5\n2,9\n", "id,mz\n2,9\n1,20.5\n"),
        ("Peaks\nid;mz\n1;20,5\n2;9\n", "Peaks\nid;mz\n2;9\n1;20,5\n"),
        ("1,20.5\n2,9\n", "2,9\n1,20.5\n"),
        ("# note\n#f00,20\n#0f0,9\nred,15\n", "# note\n#0f0,9\nred,15\n#f00,20\n"),
        ("a 20\nb 9\n", "b 9\na 20\n"),
    ],
)
def test_a_position_finds_out_whether_there_is_a_header(sort_bytes, text, expected):
    assert sort_bytes(text, key=1) == expected


def test_where_nothing_tells_a_header_the_sort_asks(sort_bytes):
    with pytest.raises(DataError, match="header=False"):
        sort_bytes("name,town\nb,x\na,y\n", key=0)
    assert sort_bytes("name,town\nb,x\na,y\n", key=0, header=True) == "name,town\na,y\nb,x\n"


def test_a_number_past_the_last_column_is_a_name(sort_bytes):
    assert sort_bytes("land,2019\na,5\nb,4\n", key=2019) == "land,2019\nb,4\na,5\n"


@pytest.mark.parametrize("key", ["prize", "pear", "7"])
def test_an_unknown_name_lists_the_real_ones_even_if_it_is_a_value(sort_bytes, key):
    with pytest.raises(DataError, match=f'no column "{key}". Its columns are "fruit", "price"'):
        sort_bytes("fruit,price\napple,3\npear,1\nplum,2\n", key=key)


def test_an_exact_name_wins_and_twins_are_refused(sort_bytes):
    assert sort_bytes("K,k\n1,2\n2,1\n", key="k") == "K,k\n2,1\n1,2\n"
    with pytest.raises(DataError, match="position: 0 or 1"):
        sort_bytes("k,k\n1,2\n", key="k")


def test_backslash_escapes_are_asked_about_and_then_followed(sort_bytes):
    text = 'v,k\n"c",2\n"a\\",b",1\n'
    with pytest.raises(DataError, match=r"line 3: .*escape"):
        sort_bytes(text, key="k")
    assert sort_bytes(text, key="k", escape="\\") == 'v,k\n"a\\",b",1\n"c",2\n'


def test_a_dump_with_backslashes_and_its_own_null(sort_bytes):
    text = "k\tv\n\\N\ta\n10\tb\\\nc\n9\td\n"
    assert sort_bytes(text, key="k", escape="\\", null_values="\\N") == "k\tv\n9\td\n10\tb\\\nc\n\\N\ta\n"


def test_line_feeds_among_escaped_quotes_do_not_hide_a_cr_file(sort_bytes):
    rows = ['"a\\"\n\n\n\n",1\r', "b\r", '"c",2\r']
    assert sort_bytes("k,v\r" + "".join(rows[::-1]), key="k", escape="\\") == "k,v\r" + "".join(rows)


def test_a_delimiter_of_several_characters(sort_bytes):
    assert sort_bytes('v||k\na|b||2\n"||"||1\n', key="k", delimiter="||") == 'v||k\n"||"||1\na|b||2\n'


def test_an_unclosed_quote_names_the_line_where_it_opens(sort_bytes):
    with pytest.raises(DataError, match=r"in\.csv, line 4: a quote opens here"):
        sort_bytes('k,v,w\n1,a,b\n2,"x\ny","z\n3,c,d\n', key="k")


def test_a_table_inside_quotes_is_not_taken_for_records(sort_bytes):
    rows = [f'{number},"' + "7,inner\n" * 9000 + '"\n' for number in range(3)]
    assert sort_bytes("k,v\n" + "".join(rows[::-1]), key="k") == "k,v\n" + "".join(rows)


def test_bytes_that_are_not_utf8_pass_untouched_in_byte_order(sort_bytes):
    assert sort_bytes(b"k,v\n\xff,\xe9\n\x80,1\nz,2\n", key="k") == b"k,v\nz,2\n\x80,1\n\xff,\xe9\n"


@pytest.mark.parametrize(
    ("actual", "given"),
    [
        ("utf-16", None),
        ("utf-16", "utf-16"),
        ("utf-16-be", "utf-16-be"),
        ("cp1252", "cp1252"),
        ("utf-32", None),
    ],
)
def test_other_encodings_sort_by_code_point(sort_bytes, actual, given):
    output = sort_bytes("Année\tv\r\n€\t1\r\né\t2\r\nz\t3".encode(actual), key="année", encoding=given)
    assert output == "Année\tv\r\nz\t3\r\né\t2\r\n€\t1\r\n".encode(actual)


def test_a_delimiter_inside_a_two_byte_character(sort_bytes):
    assert sort_bytes(
        "v|k\nポ|2\nソ|1\n".encode("sjis"), key="k", encoding="sjis"
    ) == "v|k\nソ|1\nポ|2\n".encode("sjis")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("k,v\n1,2\n".encode("utf-16-le"), "utf-16-le"),
        (b"PK\x03\x04xl", "Excel"),
        (b"\x1f\x8b\x08", "damaged"),
    ],
)
def test_what_is_not_text_is_refused_by_name(sort_bytes, data, words):
    with pytest.raises(DataError, match=words):
        sort_bytes(data, key="k")


@pytest.mark.parametrize("text", ["", "k,v", "k,v\n", "\ufeffk,v\r\n"])
def test_no_rows_give_an_empty_result(sort_bytes, text):
    assert sort_bytes(text, key="k") == text


def test_a_table_needs_a_key(sort_bytes):
    with pytest.raises(UsageError, match="give a key"):
        sort_bytes("k,v\n1,2\n")


@pytest.mark.parametrize(
    ("text", "key", "words"),
    [
        ('{"a":1}\n{"a":\n', "a", "line 2: .* is not one whole JSON object"),
        ('[\n{"a":1}\n]\n', "a", "line 1: .* starts a JSON array"),
        ('{"a":{"b":1}}\n', "a", "an object or a list"),
        ('{"a":{"b":1}}\n', "a.c", 'has the key "a.c". The first has "a.b"'),
        ('{"a":1}\n{"a":2}\n\n{"a":"x"}\n', "a", 'line 4: "x" in column "a" is not a number'),
    ],
)
def test_bad_json_lines(sort_bytes, text, key, words):
    with pytest.raises(DataError, match=words):
        sort_bytes(text, "in.jsonl", key=key)


@pytest.mark.parametrize("top", ["Made,2024-01-01\nBy,us\n\nid,v\n", "Made,today\nBy,us\nid,v\n"])
def test_titles_as_wide_as_the_table(sort_bytes, top):
    assert sort_bytes(top + "10,a\n9,b\n", key="id") == top + "9,b\n10,a\n"


def test_columns_lined_up_with_spaces_are_not_misread(sort_bytes):
    with pytest.raises(DataError, match='no column "b"'):
        sort_bytes("a   b  c\n10  z   y\n9   x  w\n", key="b")

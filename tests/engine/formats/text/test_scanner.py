import csv
import random
import re

import pytest

from airflow_provider_serverless_sort.engine.formats.text.scanner import Dialect, Scanner, buffer_of

WIDTH = 4


def scanned_rows(text, dialect, cut=None):
    """Scans as a reader does, first only up to `cut`. Gives each record's values, and the text left over."""
    scanner, rows, at = Scanner(dialect, range(WIDTH), room=3), [], 0
    for size in (len(text) if cut is None else cut, len(text)):
        data = buffer_of(text[:size])
        data[size:] = ord('"')
        while True:
            scanned = scanner.scan(data, at, size, size, size == len(text))
            columns = [scanner.values(scanned, column) for column in range(WIDTH)]
            widths = scanned.widths.tolist()
            rows += [([column[row] for column in columns], widths[row]) for row in range(len(widths))]
            at = scanned.end
            if len(widths) < scanner.room:
                break
    return rows, text[at:]


def check_against_python_csv(seed):
    rng = random.Random(seed)
    escape, spaces = rng.choice([None, None, "\\"]), rng.random() < 0.3
    pieces = ["a", "x" * 70, ",", ",", '"', '"', '""', " ", "\n", "\r\n", "\r", "\\", "\\a", "\x00"]
    text = "".join(rng.choices(pieces, [rng.random() for _ in pieces], k=rng.randrange(120))) + "z\n"
    # Python takes a backslash straight after a closing quote, or before a line end, in ways of its own.
    text = re.sub(r"\\+(?=[\r\n])", "", re.sub(r'"\\+', '"', text)) if escape else text
    lines = text.splitlines(keepends=True)
    source = iter([*lines, "END\n"])
    expected = list(csv.reader(source, escapechar=escape, skipinitialspace=spaces))
    closed = expected.pop() == ["END"]
    delimiter = rng.choice([",", ",", "::", "¦"])
    quote = rng.choice(['"', '"', "'", "þ", "«"])
    if delimiter != "," and escape:
        delimiter = ","
    dialect = Dialect(
        "csv", delimiter.encode(), (escape or "").encode(), spaces, b"\r", WIDTH, quote.encode()
    )
    data = text.replace(",", delimiter).replace('"', quote).encode()
    rows, rest = scanned_rows(data, dialect, rng.randrange(len(data)))
    assert (rest == b"") == closed

    def keep(values, width):
        return width > 1 or values[0].strip(b" ")

    wanted = [
        (
            [
                value.replace(",", delimiter).replace('"', quote).encode()
                for value in (row + [""] * WIDTH)[:WIDTH]
            ],
            len(row),
        )
        for row in expected
    ]
    assert [row for row in rows if keep(*row)] == [row for row in wanted if keep(*row)]


@pytest.mark.parametrize("block", range(10))
def test_any_text_is_cut_as_python_csv_cuts_it(block):
    for seed in range(200 * block, 200 * block + 200):
        check_against_python_csv(seed)


def test_a_stray_cr_inside_a_record_does_not_tear_it():
    rows, _ = scanned_rows(
        b"1,a\r,x,y\n2,b,c,d\re\n3,f,g,h\r\r\n4,i,j,k\n", Dialect("csv", b",", width=WIDTH)
    )
    assert [values for values, _ in rows] == [
        [b"1", b"a\r", b"x", b"y"],
        [b"2", b"b", b"c", b"d\re"],
        [b"3", b"f", b"g", b"h"],
        [b"4", b"i", b"j", b"k"],
    ]


def test_a_split_inside_quotes_is_guessed_right():
    text = b'one\ntwo",3\n4,"five\nsix",7\n'
    assert Scanner(Dialect("csv", b",", width=3)).guess_start(buffer_of(text), len(text), 50) == text.index(
        b"4"
    )

"""Random tables in random dialects, each with the order that Python's `csv` and `sorted` give it."""

import csv
import io
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DTYPES = {"number": "number", "date": "datetime", "text": "text"}
_NULLS = ["", "", "NA", "n/a", "#N/A", "NaN", "NULL", "None"]


def random_decimal(rng):
    digits = rng.choice([1, 2, 5, 8, 9, 17, 25, 40])
    return Decimal(f"{rng.choice('+-')}{rng.randrange(10**digits)}e{rng.choice([0, 0, -1, -2, -4, -30, 3])}")


def spell_number(rng, value):
    plain = f"{value:f}"
    sign, digits = ("-", plain[1:]) if plain[0] == "-" else ("", plain)
    padded = f"{digits}00000" if "." in digits else f"{digits}.0"
    return rng.choice(
        [plain, plain, f"{value:e}", f" {plain} ", f"{sign or '+'}{digits}", f"{sign}00{padded}"]
    )


def random_instant(rng):
    step = rng.choice([86_400 * 10**6, 10**6, 1])
    return _EPOCH + timedelta(microseconds=rng.randrange(-(10**15) // step, 3 * 10**15 // step) * step)


def spell_instant(rng, value):
    zone = timezone(timedelta(minutes=rng.randrange(-48, 56) * 15))
    naive = value.replace(tzinfo=None)
    spellings = [value.astimezone(zone).isoformat(), naive.isoformat(" "), f"{naive.isoformat()}Z"]
    spellings.append(f"{naive:%Y%m%dT%H%M%S.%f}")
    return rng.choice(spellings + [naive.date().isoformat()] * 4 * (value.timestamp() % 86_400 == 0))


def random_text(rng, alphabet):
    prefix = rng.choice(["", "", "", "x" * 70])
    return rng.choice("kxyé豆") + prefix + "".join(rng.choices(alphabet, k=rng.choice([0, 1, 3, 9, 150])))


def _column(rng, kind, rows, alphabet):
    """Each row's value (None if missing) and its spelling. The first row is never missing."""
    draw = {"number": random_decimal, "date": random_instant, "text": lambda rng: random_text(rng, alphabet)}[
        kind
    ]
    spell = {"number": spell_number, "date": spell_instant, "text": lambda rng, value: value}[kind]
    pool = [draw(rng) for _ in range(rng.choice([1, 3, 20, rows + 1]))]
    missing = rng.choice([0, 0, 0.2])
    values = [None if row and rng.random() < missing else rng.choice(pool) for row in range(rows)]
    nulls = [""] if kind == "text" else _NULLS
    return values, [rng.choice(nulls) if value is None else spell(rng, value) for value in values]


@dataclass
class RandomTable:
    data: bytes
    options: dict
    top: bytes
    #: The records in sorted order, and each one's key values.
    records: list
    keys: list
    #: Each record's key values as they are spelled, and the `dtypes` that name every key's type.
    spellings: list
    dtypes: dict

    def has_tied_spellings(self, unique):
        pairs = {
            (key[:unique], spelled[:unique]) for key, spelled in zip(self.keys, self.spellings, strict=True)
        }
        return len(pairs) > len({key[:unique] for key in self.keys})

    def expected(self, unique=0):
        firsts = {}
        for number, (record, key) in enumerate(zip(self.records, self.keys, strict=True)):
            firsts.setdefault(key[:unique] if unique else number, record)
        return self.top + b"".join(firsts.values())


def random_table(rng):
    rows, width = rng.choice([1, 2, 7, 40, 300]), rng.randint(2, 6)
    delimiter, line_end = rng.choice(",,;\t|"), rng.choice(["\n", "\n", "\r\n", "\r"])
    alphabet = rng.choice(["ab", "ab 01\x01", 'a"' + delimiter, 'a1"\n\r' + delimiter, "a\n" + delimiter])
    escape = "\\" if rng.random() < 0.15 else None
    dialect = {"delimiter": delimiter, "escapechar": escape, "doublequote": not escape}
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])

    def line(fields):
        text = io.StringIO()
        csv.writer(text, quoting=quoting, **dialect).writerow(fields)
        return text.getvalue()[:-2] + line_end

    kinds = rng.choices(["number", "date", "text"], k=width)
    values, spellings = zip(*(_column(rng, kind, rows, alphabet) for kind in kinds), strict=True)
    order = [
        (column, rng.random() < 0.5) for column in rng.sample(range(width), rng.randint(1, min(width, 3)))
    ]
    fields = [list(row) for row in zip(*spellings, strict=True)]
    has_header = rng.random() < 0.8
    for row in fields[3:] if has_header else []:
        if rng.random() < 0.05:
            row += ["more"]
        elif len(row) > 2 and row[-1] == "" and rng.random() < 0.5:
            row.pop()
    lines = [line(row) for row in fields]
    assert list(csv.reader(io.StringIO("".join(lines), newline=""), **dialect)) == fields

    top = rng.choice(["", "", "\ufeff"])
    if has_header:
        top += rng.choice(["", "", f"A title{line_end}{line_end}", f"# exported{line_end}"])
        top += line([f"Col{column}" for column in range(width)])
    body = (
        "".join(text + rng.choice([""] * 20 + [line_end, f"  {line_end}"]) for text in lines[:-1]) + lines[-1]
    )
    if rng.random() < 0.3 and (has_header or rows > 1):
        body = body.removesuffix(line_end)

    ranked = list(range(rows))
    for column, descending in reversed(order):
        present = [row for row in ranked if values[column][row] is not None]
        absent = [row for row in ranked if values[column][row] is None]
        ranked = sorted(present, key=values[column].__getitem__, reverse=descending) + absent
    options = {"key": [f"{'col' * has_header}{column}{':desc' * descending}" for column, descending in order]}
    options |= {"escape": escape} | ({} if has_header else {"header": False, "delimiter": delimiter})
    if delimiter in "\t|" and delimiter in alphabet:
        options["quote"] = '"'
    keys = [tuple(values[column][row] for column, _ in order) for row in ranked]
    spelled = [tuple(spellings[column][row] for column, _ in order) for row in ranked]
    dtypes = {f"{'col' * has_header}{column}": _DTYPES[kinds[column]] for column, _ in order}
    records = [lines[row].encode() for row in ranked]
    return RandomTable((top + body).encode(), options, top.encode(), records, keys, spelled, dtypes)

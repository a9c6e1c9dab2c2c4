"""Decides how a key column is read, from the tally of all its values."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from .encoding import Key, Tally
from .form_kernels import (
    CLOCK,
    COMMA,
    DATES,
    DAY_FIRST,
    FORM_BITS,
    ISO,
    LAP,
    MARKED,
    MONTH_FIRST,
    MONTH_NAME,
    NULL,
    NUMBERS,
    POINT,
    SHORT_YEAR_FIRST,
    UNCLEAR,
)
from .key_kernels import LINE, PINNED_TEXT, TEXT

#: In order of preference.
_NAMES = {
    POINT: "numbers",
    COMMA: "numbers with a decimal comma",
    ISO: "dates with the year first",
    DAY_FIRST: "dates with the day first",
    MONTH_FIRST: "dates with the month first",
    SHORT_YEAR_FIRST: "dates with a two-digit year first",
    MONTH_NAME: "dates with a month's name",
    CLOCK: "times of day",
    LAP: "times in two parts",
}
_ORDERS = (DAY_FIRST, MONTH_FIRST, SHORT_YEAR_FIRST)


@dataclass(frozen=True)
class Verdict:
    """The best reading. If the sort must stop, also the position of a value that shows why, and the rest of a
    sentence that starts with that value."""

    key: Key
    position: int = -1
    complaint: str = ""


def merge_tallies(tallies: Iterable[Tally]) -> Tally:
    merged: Tally = {}
    for tally in tallies:
        for form, (count, first) in tally.items():
            before, earliest = merged.get(form, (0, first))
            merged[form] = before + count, min(earliest, first)
    return merged


def decide(
    key: Key, tally: Tally, decimal: str | None, comma_separated: bool, invalid_last: bool, unique: bool
) -> Verdict:
    """`unique` is for a column of `unique_by`, where invalid values would tie and so lose rows."""
    if key.reading in (PINNED_TEXT, LINE):
        return Verdict(key)
    values = {form: seen for form, seen in tally.items() if form != NULL}
    units: Counter[int] = Counter()
    for form, (count, _) in values.items():
        units[form >> FORM_BITS] += count if form >> FORM_BITS else 0
    unit = max(sorted(units), key=units.__getitem__, default=0)
    typed = _count(values, NUMBERS | DATES, 0) + (_count(values, NUMBERS, unit) if unit else 0)
    if not key.dtype and 2 * typed <= sum(count for count, _ in values.values()):
        return Verdict(replace(key, reading=TEXT, unit=0))

    allowed = {None: NUMBERS | DATES, "number": NUMBERS}.get(
        key.dtype.kind if key.dtype else None, ISO if key.pattern else DATES
    )
    allowed &= ~{".": COMMA, ",": POINT, None: 0}[decimal]
    choices = [(reading, 0) for reading in _NAMES if reading & allowed]
    choices += [(reading, unit) for reading, _ in choices if unit and reading & NUMBERS]
    counts = {choice: _count(values, *choice) for choice in choices}
    reading, unit = max(counts, key=counts.__getitem__)
    key = replace(key, reading=reading, unit=unit)
    rivals = [
        other
        for other, its_unit in choices
        if its_unit == unit and counts[other, unit] == counts[reading, unit]
    ]
    return (
        _question(key, values, rivals, comma_separated)
        or (None if invalid_last and not unique else _misfit(key, values, unique))
        or Verdict(key)
    )


def _count(values: Tally, readings: int, unit: int) -> int:
    return sum(count for form, (count, _) in values.items() if form & readings and form >> FORM_BITS == unit)


def _first(values: Tally, bits: int) -> int:
    """The position of the first value whose form has all these bits, or -1."""
    return min((first for form, (_, first) in values.items() if form & bits == bits), default=-1)


def _question(key: Key, values: Tally, rivals: list[int], comma_separated: bool) -> Verdict | None:
    """What the column cannot settle by itself. `rivals` are the readings that fit the most values."""
    if _count(values, UNCLEAR, 0) > _count(values, key.reading, key.unit):
        remedy = f"Give a strptime pattern, as in {_dtypes(key, '%b-%y')}, or use {_dtypes(key, 'text')}."
        return Verdict(
            key,
            _first(values, UNCLEAR),
            f"seems to be a date, but has no year, no day or no English month. {remedy}",
        )
    comma = _first(values, COMMA | MARKED)
    if POINT in rivals and COMMA in rivals and comma >= 0 and not comma_separated:
        remedy = 'Use decimal="," if it is the decimal mark, or decimal="." if it separates thousands.'
        return Verdict(key, comma, f"has a comma, and no value shows what that means. {remedy}")
    orders = [order for order in _ORDERS if order in rivals and _first(values, order) >= 0]
    # Only among dates with dashes is a two-digit year first common enough to doubt the others.
    if len(orders) > 1 and _first(values, SHORT_YEAR_FIRST | MARKED) < 0:
        orders = [order for order in orders if order != SHORT_YEAR_FIRST]
    if len(orders) > 1 and key.reading in orders:
        remedy = f"Give a strptime pattern, as in {_dtypes(key, '%d/%m/%Y')} or {_dtypes(key, '%m/%d/%Y')}."
        return Verdict(
            key, _first(values, key.reading), f"is a date, but no value tells day from month. {remedy}"
        )
    return None


def _misfit(key: Key, values: Tally, unique: bool) -> Verdict | None:
    misfits = {
        first: form
        for form, (_, first) in values.items()
        if not _count({form: (1, 0)}, key.reading, key.unit)
    }
    if not misfits:
        return None
    position, kind = min(misfits), NUMBERS if key.reading & NUMBERS else DATES
    if key.pattern:
        problem = f'does not match the pattern "{key.pattern}"'
    elif misfits[position] & kind:
        problem = f"is not spelled like the other values, which are {_spelling(key)}"
    else:
        problem = "is not a number" if kind == NUMBERS else "is not a date or time"
    last = "" if unique else 'invalid="last", '
    return Verdict(key, position, f"{problem}. Use {last}null_values or {_dtypes(key, 'text')}.")


def _dtypes(key: Key, dtype: str) -> str:
    return f'dtypes={{"{key.name}": "{dtype}"}}'


def _spelling(key: Key) -> str:
    if key.pattern:
        return f'dates by the pattern "{key.pattern}"'
    return _NAMES.get(key.reading, "text") + (" in one currency or unit" if key.unit else "")


def describe(key: Key) -> str:
    return f'Key "{key.name}": {_spelling(key)}, {"descending" if key.descending else "ascending"}.'

"""Chooses how a column of text is read, for sort keys and for conversions to Parquet alike.

`candidate_readings` lists the readings to try, and `best_readings` picks among those that fit. Keys and
conversions differ only in what they do with a misfit or a tie: a key stops the sort and asks, and a
converted column stays text. `form_kernels` defines readings, forms and traits.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from .dtypes import Dtype
from .encoding import Key, Tally
from .form_kernels import (
    BOOLEAN,
    CLOCK,
    COMMA,
    DATES,
    DAY_FIRST,
    FORM_BITS,
    FRACTIONAL,
    GROUPED,
    ISO,
    LAP,
    LOSSY,
    MARKED,
    MONTH_FIRST,
    MONTH_NAME,
    NULL,
    NUMBERS,
    ONE_MARK_ONLY,
    POINT,
    SHORT_YEAR_FIRST,
    UNCLEAR,
)
from .key_kernels import LINE, PINNED_TEXT, TEXT

#: In order of preference.
_NAMES = {
    BOOLEAN: "booleans",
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
_DAY_ORDERS = DAY_FIRST | MONTH_FIRST | SHORT_YEAR_FIRST
_OTHER_MARK = {".": COMMA, ",": POINT, None: 0}


def candidate_readings(dtype: Dtype | None, decimal: str | None) -> list[int]:
    """Returns the readings that the user's options allow, the preferred first. Pinned text has none."""
    if dtype is None:
        allowed = BOOLEAN | NUMBERS | DATES
    elif dtype.pattern:
        # The values are rewritten in ISO 8601 before they are parsed.
        allowed = ISO
    elif dtype.arrow_function == "bool_":
        allowed = BOOLEAN
    else:
        allowed = {"number": NUMBERS, "datetime": DATES, "text": 0}[dtype.kind]
    return [reading for reading in _NAMES if reading & allowed & ~_OTHER_MARK[decimal]]


def best_readings(counts: Mapping[int, int], marked: int, comma_separated: bool) -> list[int]:
    """Returns the reading that fits the most values, or several if they give different values and tie.

    `counts` has the number of values that fit each candidate. `marked` has the bit COMMA if a comma could be
    some value's decimal mark, and SHORT_YEAR_FIRST if some date with dashes could start with its year.
    """
    most = max(counts.values())
    tied = [reading for reading in _NAMES if counts.get(reading) == most]
    # Between commas, a comma in a number separates thousands unless a value shows otherwise.
    if tied[0] == POINT and COMMA in tied and marked & COMMA and not comma_separated:
        return [POINT, COMMA]
    if most and tied[0] & _DAY_ORDERS:
        # Only among dates with dashes is a two-digit year first common enough to doubt the others.
        plausible = DAY_FIRST | MONTH_FIRST | (marked & SHORT_YEAR_FIRST)
        return [reading for reading in tied if reading & plausible] or tied[:1]
    return tied[:1]


def conversion_readings(
    dtype: Dtype | None, decimal: str | None, key: Key | None, comma_separated: bool
) -> list[int]:
    """Returns the candidates by which a conversion may store a column. `key` is set if it is a sort key."""
    excluded = LAP
    if dtype is None:
        excluded |= CLOCK | SHORT_YEAR_FIRST
        if key:
            # If the sample misjudged the key, the input is read again anyway.
            excluded |= ~key.reading if key.reading > TEXT else ~0
        elif comma_separated and not decimal:
            excluded |= COMMA
    elif dtype.arrow_function == "time64":
        excluded |= ~CLOCK
    else:
        if dtype.arrow_function:
            excluded |= CLOCK
        if not key:
            excluded |= SHORT_YEAR_FIRST
    return [reading for reading in candidate_readings(dtype, decimal) if not reading & excluded]


def is_safe_guess(reading: int, traits: int, mark_settled: bool) -> bool:
    """Whether a conversion may use a reading for a column with no dtype, whose values have these traits.

    A decimal comma or a thousands separator counts only if a value such as 1,200.50 leaves no doubt, or
    with `mark_settled`: the user or the sort has chosen the decimal mark.
    """
    if traits & LOSSY:
        return False
    if reading == COMMA or (reading == POINT and traits & GROUPED):
        return mark_settled or bool(traits & ONE_MARK_ONLY and traits & FRACTIONAL)
    return True


@dataclass(frozen=True)
class KeyChoice:
    """A key with its best reading, and why the sort must stop, if it must."""

    key: Key
    #: The position of the value at fault, and the rest of a sentence that starts with that value.
    position: int = -1
    complaint: str = ""


def merge_tallies(tallies: Iterable[Tally]) -> Tally:
    merged: Tally = {}
    for tally in tallies:
        for form, (count, first) in tally.items():
            before, earliest = merged.get(form, (0, first))
            merged[form] = before + count, min(earliest, first)
    return merged


def choose_key_reading(
    key: Key,
    tally: Tally,
    decimal: str | None,
    comma_separated: bool,
    invalid_last: bool,
    unique: bool,
    booleans: bool,
) -> KeyChoice:
    """Chooses a key's reading from the tally of its values.

    `unique` is for a column of `unique_by`, where invalid values would tie and so lose rows. `booleans` is
    for an output that stores true and false as booleans. Elsewhere they sort as text.
    """
    values = {form: seen for form, seen in tally.items() if form != NULL}
    candidates = candidate_readings(key.dtype, decimal)
    if booleans and BOOLEAN in candidates and (key.dtype or set(values) == {BOOLEAN}):
        return KeyChoice(replace(key, reading=BOOLEAN, unit=0))
    if key.reading in (PINNED_TEXT, LINE):
        return KeyChoice(key)
    unit = _commonest_unit(values)
    typed = _count(values, NUMBERS | DATES, 0) + (_count(values, NUMBERS, unit) if unit else 0)
    if not key.dtype and 2 * typed <= sum(count for count, _ in values.values()):
        return KeyChoice(replace(key, reading=TEXT, unit=0))

    def counts(unit: int) -> dict[int, int]:
        return {reading: _count(values, reading, unit) for reading in candidates if reading != BOOLEAN}

    if max(counts(unit).values()) <= max(counts(0).values()):
        unit = 0
    marked = sum(reading for reading in (COMMA, SHORT_YEAR_FIRST) if _first(values, reading | MARKED) >= 0)
    best = best_readings(counts(unit), marked, comma_separated)
    key = replace(key, reading=best[0], unit=unit)
    if question := _question(key, values, tied=len(best) > 1):
        return question
    if invalid_last and not unique:
        return KeyChoice(key)
    return _misfit(key, values, unique) or KeyChoice(key)


def _commonest_unit(values: Tally) -> int:
    """Returns 0 if no number has a currency sign or unit."""
    units: Counter[int] = Counter()
    for form, (count, _) in values.items():
        if unit := form >> FORM_BITS:
            units[unit] += count
    return max(sorted(units), key=units.__getitem__, default=0)


def _count(values: Tally, readings: int, unit: int) -> int:
    return sum(count for form, (count, _) in values.items() if form & readings and form >> FORM_BITS == unit)


def _first(values: Tally, bits: int) -> int:
    """The position of the first value whose form has all these bits, or -1."""
    return min((first for form, (_, first) in values.items() if form & bits == bits), default=-1)


def _question(key: Key, values: Tally, tied: bool) -> KeyChoice | None:
    """Returns what the user must settle, if anything. `tied` means that another reading fits as well."""
    if _count(values, UNCLEAR, 0) > _count(values, key.reading, key.unit):
        remedy = f"Give a strptime pattern, as in {_dtypes(key, '%b-%y')}, or use {_dtypes(key, 'text')}."
        return KeyChoice(
            key,
            _first(values, UNCLEAR),
            f"seems to be a date, but has no year, no day or no English month. {remedy}",
        )
    if tied and key.reading & NUMBERS:
        comma = _first(values, COMMA | MARKED)
        remedy = 'Use decimal="," if it is the decimal mark, or decimal="." if it separates thousands.'
        return KeyChoice(key, comma, f"has a comma, and no value shows what that means. {remedy}")
    if tied:
        remedy = f"Give a strptime pattern, as in {_dtypes(key, '%d/%m/%Y')} or {_dtypes(key, '%m/%d/%Y')}."
        return KeyChoice(
            key, _first(values, key.reading), f"is a date, but no value tells day from month. {remedy}"
        )
    return None


def _misfit(key: Key, values: Tally, unique: bool) -> KeyChoice | None:
    misfits = {
        first: form
        for form, (_, first) in values.items()
        if not form & key.reading or form >> FORM_BITS != key.unit
    }
    if not misfits:
        return None
    position = min(misfits)
    kind = NUMBERS if key.reading & NUMBERS else DATES
    if key.pattern:
        problem = f'does not match the pattern "{key.pattern}"'
    elif misfits[position] & kind:
        problem = f"is not spelled like the other values, which are {_spelling(key)}"
    else:
        problem = "is not a number" if kind == NUMBERS else "is not a date or time"
    last = "" if unique else 'invalid="last", '
    return KeyChoice(key, position, f"{problem}. Use {last}null_values or {_dtypes(key, 'text')}.")


def _dtypes(key: Key, dtype: str) -> str:
    return f'dtypes={{"{key.name}": "{dtype}"}}'


def _spelling(key: Key) -> str:
    if key.pattern:
        return f'dates by the pattern "{key.pattern}"'
    return _NAMES.get(key.reading, "text") + (" in one currency or unit" if key.unit else "")


def describe(key: Key) -> str:
    return f'Key "{key.name}": {_spelling(key)}, {"descending" if key.descending else "ascending"}.'

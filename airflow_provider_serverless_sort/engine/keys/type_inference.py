"""Chooses how a column of text is read, for sort keys and for conversions to Parquet alike.

`candidate_readings` lists the readings to try, and `best_readings` picks among those that fit. Keys and
conversions differ only in what they do with a misfit or a tie: a key stops the sort and asks, and a
converted column stays text. `form_kernels` defines readings, forms and traits.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from .dtypes import Dtype
from .encoding import Key, Tally
from .form_kernels import (
    BOOLEAN,
    CLOCK,
    CODE_LIKE,
    COMMA,
    DATES,
    DAY_FIRST,
    DOTTED,
    DURATION,
    FRACTIONAL,
    GROUPED,
    ISO,
    LOSSY,
    MARKED,
    MONTH_FIRST,
    MONTH_NAME,
    NULL,
    NUMBERS,
    ONE_MARK_ONLY,
    POINT,
    SHORT_YEAR_FIRST,
    SPACED,
    UNCLEAR,
)
from .key_kernels import TEXT
from .modifiers import order_in_words
from .tallies import commonest_unit, having, is_typed, rows_of, unit_of, without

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
    DURATION: "durations",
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
    elif dtype.is_duration:
        allowed = DURATION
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
    excluded = DURATION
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


def is_safe_guess(reading: int, traits: int, decimal_given: bool, is_key: bool) -> bool:
    """Whether a conversion may use a reading for a column with no dtype, whose values have these traits.

    A decimal comma or a thousands separator counts if a value such as 1,200.50 leaves no doubt, or if the
    user or, for a key, the sort has chosen the decimal mark.
    """
    if traits & LOSSY or (traits & CODE_LIKE and not traits & (FRACTIONAL | GROUPED)):
        return False
    if decimal_given or not (reading == COMMA or traits & GROUPED):
        return True
    if traits & FRACTIONAL:
        return is_key or bool(traits & ONE_MARK_ONLY)
    return is_key and not traits & SPACED


class Doubt(Enum):
    """Why a sort stops at a key. `refusals` has the words."""

    MISFIT = auto()
    DECIMAL_MARK = auto()
    DAY_ORDER = auto()
    VERSION = auto()
    TWO_PARTS = auto()
    UNCLEAR_DATE = auto()


@dataclass(frozen=True)
class KeyChoice:
    """A key with its best reading, and why the sort must stop, if it must."""

    key: Key
    doubt: Doubt | None = None
    #: The values at fault.
    values: Tally = field(default_factory=dict)
    #: The readings that fit equally well.
    readings: Sequence[int] = ()


def choose_key_reading(
    key: Key, tally: Tally, decimal: str | None, comma_separated: bool, invalid_last: bool, booleans: bool
) -> KeyChoice:
    """Chooses a key's reading from the tally of its values.

    `booleans` is for an output that stores true and false as booleans. Elsewhere they sort as text.
    """
    values = {form: seen for form, seen in tally.items() if form != NULL}
    candidates = candidate_readings(key.dtype, decimal)
    if key.reading < TEXT and not (booleans and key.dtype and BOOLEAN in candidates):
        return KeyChoice(key)
    if booleans and BOOLEAN in candidates and (key.dtype or set(values) == {BOOLEAN}):
        return KeyChoice(replace(key, reading=BOOLEAN, unit=0))
    if not key.dtype and not is_typed(values):
        return KeyChoice(replace(key, reading=TEXT, unit=0))

    def counts(unit: int) -> dict[int, int]:
        readings = (reading for reading in candidates if reading != BOOLEAN)
        return {reading: rows_of(_fitting(values, reading, unit)) for reading in readings}

    unit = commonest_unit(values)
    if max(counts(unit).values()) <= max(counts(0).values()):
        unit = 0
    marked = sum(reading for reading in (COMMA, SHORT_YEAR_FIRST) if having(having(values, reading), MARKED))
    best = best_readings(counts(unit), marked, comma_separated)
    key = replace(key, reading=best[0], unit=unit)
    if question := _question(key, values, best):
        return question
    misfits = without(values, _fitting(values, key.reading, key.unit))
    if invalid_last or not misfits:
        return KeyChoice(key)
    # Another unit or spelling of a date is the graver matter, since no option makes it missing.
    return KeyChoice(key, Doubt.MISFIT, having(misfits, NUMBERS | DATES) or misfits)


def _fitting(values: Tally, reading: int, unit: int) -> Tally:
    return {form: seen for form, seen in values.items() if form & reading and unit_of(form) == unit}


def _question(key: Key, values: Tally, best: Sequence[int]) -> KeyChoice | None:
    """Returns what the user must settle, if anything. `best` has the readings that fit the most values."""
    fitting = _fitting(values, key.reading, key.unit)
    unclear = having(values, UNCLEAR)
    if rows_of(unclear) > rows_of(fitting):
        return KeyChoice(key, Doubt.UNCLEAR_DATE, unclear)
    if key.reading & NUMBERS and len(best) > 1:
        return KeyChoice(key, Doubt.DECIMAL_MARK, having(having(values, COMMA), MARKED))
    if not key.dtype and key.reading & _DAY_ORDERS and having(fitting, DOTTED) == fitting:
        return KeyChoice(key, Doubt.VERSION, fitting, best)
    if len(best) > 1:
        return KeyChoice(key, Doubt.DAY_ORDER, fitting, best)
    durations = having(values, DURATION)
    two_parts = having(durations, MARKED)
    clocks = having(values, CLOCK)
    # AM, PM or a zone anywhere shows that these are times of day.
    may_be_durations = not key.dtype and key.reading & (CLOCK | DURATION) and not without(clocks, durations)
    if may_be_durations and two_parts and two_parts != durations:
        readings = [DURATION, CLOCK] if clocks == durations else [DURATION]
        return KeyChoice(key, Doubt.TWO_PARTS, two_parts, readings)
    return None


def spelling_of(key: Key) -> str:
    if key.pattern:
        return f'dates by the pattern "{key.pattern}"'
    return _NAMES.get(key.reading, "text") + (" in one currency or unit" if key.unit else "")


def describe(key: Key) -> str:
    return f'Key "{key.name}": {spelling_of(key)}, {order_in_words(key.descending, key.modifiers)}.'

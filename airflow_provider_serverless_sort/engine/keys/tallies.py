"""Decides from a key column's tally whether it is text, or numbers or dates with some other values."""

import functools
from collections import Counter
from collections.abc import Iterable

from ..batch import Spans
from .encoding import Seen, Tally, forms_of
from .form_kernels import CURRENCY_CODES, DATES, DOTTED, FORM_BITS, MARKED, NUMBERS
from .key_kernels import FEW_BUCKETS

#: This many spellings in a column may be markers for a missing value, such as "-" or "n.a.".
MOST_MARKERS = 3

_UNITS = """
    % ‰ bp bps ppm ppb cr dr bn mn mm thousand million billion °c °f
    µg μg ug mcg mg kg oz lb lbs gram grams ton tons tonnes
    nm µm μm um cm km in ft yd mi inch inches feet meters metres mile miles m² km² sqft ha acres
    µl μl ml cl dl gal liters litres km/h m/s mph kph
    ns µs μs us ms sec secs second seconds min mins minute minutes hr hrs hour hours
    day days wk week weeks mo month months yr yrs year years
    byte bytes kb mb gb tb pb kib mib gib tib pib ki gi ti kbps mbps gbps kb/s mb/s gb/s
    hz khz mhz ghz kw mw gw wh kwh mwh gwh mv kv ma mah kj cal kcal pa kpa hpa bar psi
"""
#: These are units in 5k or 300 g, but as often part of a name or a code, as in 3M or seat 12B.
_LETTERS = "k K M B G T P m g t l L s h d w y W V"
_CURRENCY_SIGNS = "$ € £ ¥ ₹ ₩ ₽ ₺ US$ A$ C$ R$ HK$ NZ$"
_MAGNITUDES = ("", "k", "K", "m", "M", "B", "bn")


def merge_tallies(tallies: Iterable[Tally]) -> Tally:
    merged: Tally = {}
    for tally in tallies:
        for form, seen in tally.items():
            if before := merged.get(form):
                spelling = seen.spelling if seen.spelling == before.spelling else 0
                merged[form] = Seen(before.rows + seen.rows, min(before.first, seen.first), spelling)
            else:
                merged[form] = seen
    return merged


def unit_of(form: int) -> int:
    """The hash of a number's currency sign or unit, or 0."""
    return form >> FORM_BITS if form & NUMBERS else 0


def rows_of(values: Tally) -> int:
    return sum(seen.rows for seen in values.values())


def having(values: Tally, bits: int) -> Tally:
    """The values whose form has any of these bits."""
    return {form: seen for form, seen in values.items() if form & bits}


def without(values: Tally, others: Tally) -> Tally:
    return {form: seen for form, seen in values.items() if form not in others}


def first_of(values: Tally) -> int:
    return min(seen.first for seen in values.values())


def commonest_unit(values: Tally) -> int:
    """Returns 0 if no number has a currency sign or unit."""
    units: Counter[int] = Counter()
    for form, seen in values.items():
        if unit := unit_of(form):
            units[unit] += seen.rows
    return max(sorted(units), key=units.__getitem__, default=0)


def is_typed(values: Tally) -> bool:
    """Whether a column is one of numbers or dates. `values` leaves out the missing ones.

    It is if only markers stand beside them. Where there are more spellings than that, as among titles that
    include 1984, the numbers and dates must be the greater part. Among a few dozen spellings, the commonest
    may still be markers, so each of those counts once.
    """
    parsed = having(values, NUMBERS | DATES)
    if sum(form >> FORM_BITS > 0 for form in without(values, parsed)) > FEW_BUCKETS:
        half = rows_of(values) / 2
        return rows_of(parsed) > half and rows_of(_numbers_and_dates(values)) > half
    typed = _numbers_and_dates(values)
    others = without(values, typed)
    # A slot of numbers that share a suffix, such as 12A and 14A, may hold any number of spellings.
    markers = {form: seen for form, seen in others.items() if seen.spelling or not form & (NUMBERS | DATES)}
    if markers == others and _fewest_spellings(markers) <= MOST_MARKERS:
        return bool(typed)
    commonest = sorted(seen.rows for seen in markers.values())[-MOST_MARKERS:]
    return rows_of(typed) > rows_of(others) - sum(commonest) + len(commonest)


def _fewest_spellings(values: Tally) -> int:
    return sum(1 if seen.spelling else 2 for seen in values.values())


def _numbers_and_dates(values: Tally) -> Tally:
    """The values that show a column to be one of numbers or dates.

    Some could as well be names or codes: 3M, 12 Broadway, 3.13.11. Each such kind counts only if it varies,
    and outnumbers the other values that start with a number.
    """
    parsed = having(values, NUMBERS | DATES)
    dotted = having(parsed, DOTTED)
    measured = {form: seen for form, seen in parsed.items() if unit_of(form)}
    typed = without(parsed, dotted | measured)
    typed |= {form: seen for form, seen in dotted.items() if having(typed, form & (NUMBERS | DATES))}
    kinds = [having(dotted, DATES)]
    if measured:
        known, letters = _known_units()
        typed |= _in_units(measured, known)
        kinds += [_in_units(measured, letters), _in_units(measured, {commonest_unit(measured)})]
    numbered = without(having(values, NUMBERS | DATES | MARKED), typed)
    for kind in kinds:
        if 2 * rows_of(kind) > rows_of(numbered) and (_fewest_spellings(kind) > 1 or kind == values):
            typed |= kind
    return typed


def _in_units(values: Tally, units: set[int]) -> Tally:
    return {form: seen for form, seen in values.items() if unit_of(form) in units}


@functools.cache
def _known_units() -> tuple[set[int], set[int]]:
    """The hashes of the currencies and units that leave no doubt, and of the units of one letter."""

    def in_any_case(words: str) -> set[str]:
        cases = (words, words.upper(), words.title(), words.title().replace("b", "B"))
        return {word for case in cases for word in case.split()}

    def hashes(amounts: Iterable[str]) -> set[int]:
        return set(map(unit_of, forms_of(Spans.of([amount.encode() for amount in amounts])).tolist())) - {0}

    currencies = in_any_case(CURRENCY_CODES) | set(_CURRENCY_SIGNS.split())
    mixed_case = {"kB", "kHz", "MHz", "GHz", "kW", "kWh", "MWh", "GWh", "mL", "mV", "kV", "mA", "mAh", "kPa"}
    known = [f"1 {unit}" for unit in in_any_case(_UNITS) | mixed_case | currencies]
    known += [f"{currency}1{magnitude}" for currency in currencies for magnitude in _MAGNITUDES]
    return hashes(known), hashes(f"1 {letter}" for letter in _LETTERS.split())

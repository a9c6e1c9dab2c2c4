"""The messages with which a sort stops at a key's value, each with options that settle the matter."""

import calendar
import json
import re
from collections.abc import Callable, Sequence
from datetime import datetime

from .columns import shown
from .encoding import Key
from .form_kernels import DATES, DAY_FIRST, MONTH_FIRST, NUMBERS, SHORT_YEAR_FIRST, UNCLEAR
from .tallies import MOST_MARKERS, first_of, unit_of
from .type_inference import Doubt, KeyChoice, spelling_of

_LONGEST_MARKER = 80
_UNCLEAR = "seems to be a date, but has an unknown zone or spelling, no year, no day or no English month"
_DAY_ORDERS = {DAY_FIRST: "dmy", MONTH_FIRST: "mdy", SHORT_YEAR_FIRST: "ymd"}
_TOKEN = re.compile(
    r"(?P<clock>\d\d?[:h]\d\d(?::\d\d(?:[.,]\d+)?)?)|(?<=[\d T])[+-]\d\d:?\d\d$|\d+|[^\W\d]+|%"
)
_DIRECTIVES = {"am": "%p", "pm": "%p", "z": "%z", "%": "%%"} | {
    name.lower(): directive
    for directive, names in (
        ("%B", calendar.month_name),
        ("%b", calendar.month_abbr),
        ("%A", calendar.day_name),
        ("%a", calendar.day_abbr),
    )
    for name in names
}


def refusal(
    choice: KeyChoice, value_at: Callable[[int], bytes], null_values: Sequence[str], unique: bool
) -> str:
    """Says what is wrong with the first of `choice.values`. `value_at` reads the key at a position.

    `unique` is for a column of `unique_by`, where invalid values would tie and so lose rows.
    """
    key = choice.key
    value = value_at(first_of(choice.values))
    text = value.decode(errors="replace").strip()
    as_text = dtypes_option(key.name, "text")
    match choice.doubt:
        case Doubt.DECIMAL_MARK:
            problem = "has a comma, and no value shows what that means"
            options = ['decimal="," if it is the decimal mark', 'decimal="." if it separates thousands']
        case Doubt.DAY_ORDER:
            problem = "is a date, but no value tells day from month"
            options = _pattern_options(key, text, choice.readings) or [as_text]
        case Doubt.VERSION:
            problem = "may be a version or a date"
            options = [f"{shown(key.name + ':natural')} as the key for versions"]
            options += [*_pattern_options(key, text, choice.readings), as_text]
        case Doubt.TWO_PARTS:
            problem = "may be minutes and seconds or hours and minutes, and other values have three parts"
            options = [f"{dtypes_option(key.name, 'duration')} for minutes and seconds"]
            if len(choice.readings) > 1:
                options.append(f"{dtypes_option(key.name, 'time')} for times of day")
        case Doubt.UNCLEAR_DATE:
            problem = _UNCLEAR
            options = [*_pattern_options(key, text, [DAY_FIRST, MONTH_FIRST]), as_text]
            if re.fullmatch(r"(0\d|1[0-2])/\d\d", text):
                options.insert(0, dtypes_option(key.name, "%m/%y"))
        case _:
            problem = _misfit(choice)
            options = [] if unique else ['invalid="last"']
            options += [*_marker_options(choice, value_at, null_values), as_text]
    return f"{shown(value)} in column {shown(key.name)} {problem}. Use {either(options)}."


def either(options: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(options[:-1]), options[-1]]))


def dtypes_option(column: str, dtype: str) -> str:
    return f"dtypes={json.dumps({column: dtype}, ensure_ascii=False)}"


def null_values_options(given: Sequence[str], markers: Sequence[bytes]) -> list[str]:
    """The option that makes `markers` missing too, unless one of them cannot be typed."""
    texts = [marker.decode(errors="surrogateescape") for marker in markers]
    if not all(text.isprintable() and len(text) <= _LONGEST_MARKER for text in texts):
        return []
    values = [*given, *texts]
    return [f"null_values={json.dumps(values if len(values) > 1 else values[0], ensure_ascii=False)}"]


def _misfit(choice: KeyChoice) -> str:
    key = choice.key
    form = min(choice.values, key=lambda form: choice.values[form].first)
    if key.pattern:
        return f'does not match the pattern "{key.pattern}"'
    if not key.reading & NUMBERS:
        if form & UNCLEAR:
            return _UNCLEAR
        if not form & DATES:
            return "is not a date or time"
    elif not form & NUMBERS:
        return "is not a number"
    elif key.unit and unit_of(form) not in (0, key.unit):
        return "is in another currency or unit than other values, and units are not converted"
    return f"is not spelled like the other values, which are {spelling_of(key)}"


def _marker_options(choice: KeyChoice, value_at: Callable[[int], bytes], given: Sequence[str]) -> list[str]:
    """Offers `null_values` only if the misfits are a few spellings that are neither numbers nor dates."""
    misfits = choice.values
    are_markers = all(seen.spelling and not form & (NUMBERS | DATES) for form, seen in misfits.items())
    if choice.key.pattern or not are_markers or len(misfits) > MOST_MARKERS:
        return []
    return null_values_options(
        given, [value_at(at) for at in sorted(seen.first for seen in misfits.values())]
    )


def _pattern_options(key: Key, text: str, readings: Sequence[int]) -> list[str]:
    patterns = dict.fromkeys(pattern_for(text, _DAY_ORDERS[reading]) for reading in readings)
    return [dtypes_option(key.name, pattern) for pattern in patterns if pattern]


def pattern_for(text: str, order: str) -> str | None:
    """A `strptime` pattern that reads a date, or None. `order` is that of its short numbers, as in "dmy"."""
    words = {_DIRECTIVES.get(word.lower()) for word in re.findall(r"[^\W\d]+", text)}
    if re.match(r"\d{4}", text):
        order = "md"
    if words & {"%b", "%B"}:
        is_month_and_year = re.fullmatch(r"[^\W\d]+[-'/]\d\d", text)
        order = "y" if is_month_and_year else "dy"
    fields = iter(order)

    def directive(token: re.Match[str]) -> str:
        if token["clock"]:
            parts = iter(("%I" if "%p" in words else "%H", "%M", "%S", "%f"))
            return re.sub(r"\d+", lambda _: next(parts), token[0])
        if token[0][0] in "+-":
            return "%z" if ":" in text else f"{token[0][0]}%Y"
        if token[0].isdigit():
            return "%Y" if len(token[0]) == 4 else f"%{next(fields, 'H')}"
        return _DIRECTIVES.get(token[0].lower(), token[0])

    pattern = _TOKEN.sub(directive, text)
    # A month's name that stayed in the pattern would fit only that month.
    if not re.search(r"%[bB]|%m.{1,2}%d|%d.{1,2}%m", pattern):
        return None
    try:
        datetime.strptime(text, pattern)
    except (ValueError, re.error):
        return None
    return pattern

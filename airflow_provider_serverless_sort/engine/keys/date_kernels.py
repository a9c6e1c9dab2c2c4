"""Reads dates and times in their usual spellings, and writes keys that order as instants.

A key is five bytes: seconds since before the year 0, and a bit that says that a fraction follows as limbs.
"""

from typing import NamedTuple

from ..batch import Bytes
from ..native import helper, inlined
from ..native.primitives import equal_mask, leading_zeros, load, store, swap_bytes
from ..native.span_kernels import low_bits, short_word
from .form_kernels import (
    AM,
    CLOCK,
    DAY_FIRST,
    DAYS,
    DOTTED,
    DURATION,
    FILLER,
    FOREIGN_MONTH,
    ISO,
    LOSSY,
    MARKED,
    MONTH_FIRST,
    MONTH_NAME,
    PM,
    SHORT_YEAR_FIRST,
    TIME_MARK,
    TIMED,
    UNCLEAR,
    WEEK_MARK,
    ZONE,
    ZONED,
    is_digit,
    is_letter,
    meaning,
)
from .number_kernels import digit_mask, write_limbs

_SPACE, _PLUS, _COMMA, _DASH, _DOT, _SLASH, _ZERO, _COLON, _OPEN, _CLOSE = b" +,-./0:[]"
_T, _Z, _A, _P = b"TZap"
#: Where an ISO timestamp has digits, the first place lowest; and the marks in its date's and its time's word.
_ISO_DIGITS = sum(1 << at for at, char in enumerate("0000-00-00T00:00:00.000000000000") if char == "0")
_DATE_MARKS, _DASHES = (int.from_bytes(b"\0\0\0\0%c\0\0%c" % (mark, mark), "little") for mark in (255, _DASH))
_CLOCK_MARKS, _COLONS = (int.from_bytes(b"\0\0%c\0\0%c" % (mark, mark), "little") for mark in (255, _COLON))
_DOT_M = int.from_bytes(b".m", "little")
_DAY = 86_400
#: Days are counted from 1 March of the year -400, so that none is negative.
EPOCH_DAY = 865_565


class Instant(NamedTuple):
    form: int
    seconds: int
    #: The digits of the fraction of a second, with no zero at their end.
    first: int
    size: int
    #: Any of TIMED, ZONED and LOSSY.
    traits: int


class Parts(NamedTuple):
    """A date's numbers in the order written, each with its count of digits."""

    count_: int
    a: int
    a_size: int
    b: int
    b_size: int
    c: int
    c_size: int


@inlined
def _day(year: int, month: int, day: int) -> int:
    """The day's number, or -1 if the calendar has no such day."""
    leap = (year & 3 == 0) & ((year % 100 != 0) | (year & 15 == 0))
    length = 28 + leap if month == 2 else 30 + ((month + (month >> 3)) & 1)
    if month < 1 or month > 12 or day < 1 or day > length:
        return -1
    year, month = year + 400 - (month < 3), month + (9 if month < 3 else -3)
    return 365 * year + (year >> 2) - year // 100 + year // 400 + (153 * month + 2) // 5 + day - 1


@inlined
def _year(value: int, size: int) -> int:
    return value if size == 4 else value + (2000 if value < 69 else 1900)


@inlined
def _is_likely_year(year: int) -> bool:
    return 1600 <= year <= 2400


@inlined
def _number(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The value of the run of up to 9 digits at `at`, and where it ends."""
    value = 0
    end = min(end, at + 9)
    while at < end and is_digit(data[at]):
        value, at = value * 10 + data[at] - _ZERO, at + 1
    return value, at


@inlined
def _if_valid(form: int, day: int) -> tuple[int, int]:
    return (form if day >= 0 else 0), day


@helper
def _week_day(parts: Parts) -> int:
    week = parts.b
    weekday = parts.c if parts.count_ == 3 else 1
    if parts.b_size == 3:
        week, weekday = parts.b // 10, parts.b % 10
    if parts.a_size != 4 or parts.b_size < 2 or not (1 <= week <= 53 and 1 <= weekday <= 7):
        return -1
    fourth = _day(parts.a, 1, 4)
    return fourth - (fourth - EPOCH_DAY + 3) % 7 + 7 * (week - 1) + weekday - 1


@helper
def _named_day(parts: Parts, month: int) -> tuple[int, int]:
    if month == FOREIGN_MONTH:
        likely = parts.count_ == 2 and 1 <= parts.a <= 31 and _is_likely_year(parts.b)
        return UNCLEAR * likely, 0
    if parts.count_ == 1 and parts.a_size == 4:
        return _if_valid(MONTH_NAME, _day(parts.a, month, 1))
    if parts.count_ == 1:
        return UNCLEAR * (parts.a_size < 3), 0
    if parts.count_ == 2 and parts.a_size == 4:
        return _if_valid(MONTH_NAME, _day(parts.a, month, parts.b))
    if parts.count_ == 2 and parts.b_size in (2, 4):
        return _if_valid(MONTH_NAME, _day(_year(parts.b, parts.b_size), month, parts.a))
    return 0, 0


@helper
def _partial_day(parts: Parts, separator: int) -> tuple[int, int]:
    """A date in one or two numbers. Many ids look the same, so only likely years count."""
    year, rest, rest_size, form = parts.a, parts.b, parts.b_size, ISO
    if parts.count_ == 1:
        scale = 10_000 if parts.a_size == 8 else 1000
        year, rest, rest_size = parts.a // scale, parts.a % scale, parts.a_size - 4
    elif parts.b_size == 4 and parts.a_size <= 2:
        year, rest, rest_size, form = parts.b, parts.a, 2, MONTH_FIRST
    if not _is_likely_year(year) or separator in (_DOT, _SPACE, _COLON):
        return 0, 0
    if rest_size == 4 and parts.count_ == 1:
        return _if_valid(form, _day(year, rest // 100, rest % 100))
    if rest_size == 3 and 1 <= rest <= _day(year + 1, 1, 1) - _day(year, 1, 1):
        return form, _day(year, 1, 1) + rest - 1
    return _if_valid(form, _day(year, rest, 1) if rest_size == 2 and parts.count_ == 2 else -1)


@inlined
def _numeric_day(parts: Parts, separator: int, reading: int) -> tuple[int, int]:
    """The orders in which three numbers are a date, and the day in the order that `reading` names."""
    a, b, c = parts.a, parts.b, parts.c
    if parts.a_size == 4 and parts.b_size <= 2 and parts.c_size <= 2 and separator != _SPACE:
        return _if_valid(ISO, _day(a, b, c))
    padded = parts.a_size == 2 and parts.b_size == 2
    if parts.a_size > 2 or parts.b_size > 2 or parts.c_size not in (2, 4) or separator in (_SPACE, _COLON):
        return 0, 0
    year = _year(c, parts.c_size)
    day_first, month_first = _day(year, b, a), _day(year, a, b)
    year_first = _day(_year(a, 2), b, c) if padded and parts.c_size == 2 else -1
    form = (
        DAY_FIRST * (day_first >= 0) | MONTH_FIRST * (month_first >= 0) | SHORT_YEAR_FIRST * (year_first >= 0)
    )
    form |= MARKED if form and separator == _DASH else 0
    if reading == DAY_FIRST:
        return form, day_first
    return form, month_first if reading == MONTH_FIRST else year_first


@inlined
def _may_be_version(parts: Parts, form: int) -> bool:
    """For three numbers between dots. No version has a leading zero, and few end in a year."""
    if (parts.a_size == 2 and parts.a < 10) or (parts.b_size == 2 and parts.b < 10):
        return False
    if parts.c_size == 2:
        return parts.c >= 10 and not form & ISO
    return not form & ISO and not (form & DAY_FIRST and _is_likely_year(parts.c))


@inlined
def _is_lossy(parts: Parts, month: int, separator: int, reading: int) -> bool:
    """Whether a date lacks its day or its century, or is spelled more as codes are than as dates."""
    if parts.a_size >= 7:
        return parts.a_size == 7
    if parts.count_ + (month > 0) < 3:
        return True
    if parts.a_size == 4:
        return separator == _DOT and not month and (parts.b_size == 1 or parts.c_size == 1)
    year, size = (parts.b, parts.b_size) if month else (parts.c, parts.c_size)
    # Databases write the years 0001 and 9999 for "always" and "never".
    if size != 4 or not (_is_likely_year(year) or year in (1, 9999)):
        return True
    return separator == _DOT and reading == MONTH_FIRST


@inlined
def _clock(data: Bytes, start: int, end: int) -> tuple[int, int, int, int]:
    """Reads h, h:mm, h:mm:ss, Oracle's h.mm.ss, hhmm or hhmmss. Returns its end, the hours, the seconds past
    the hour (-1 if it is none of these) and the number of parts."""
    hours, at = _number(data, start, end)
    minutes, seconds, parts = 0, 0, 1
    if at - start == 4:
        hours, minutes, parts = hours // 100, hours % 100, 2
    elif at - start == 6:
        hours, minutes, seconds, parts = hours // 10_000, hours // 100 % 100, hours % 100, 3
    elif at - start > 3:
        minutes = 60
    else:
        mark = _DOT if at + 6 <= end and data[at] == _DOT and data[at + 3] == _DOT else _COLON
        while parts < 3 and at + 3 <= end and data[at] == mark and is_digit(data[at + 1]):
            value, after = _number(data, at + 1, end)
            value = value if after == at + 3 else 99
            minutes, seconds = (value, 0) if parts == 1 else (minutes, value)
            at, parts = after, parts + 1
    return at, hours, (60 * minutes + seconds if minutes < 60 and seconds <= 60 else -1), parts


@helper
def _read_any_date(data: Bytes, at: int, end: int, reading: int) -> Instant:
    """Reads a trimmed value in one pass. Where the form leaves a choice, `reading` makes it."""
    nothing = Instant(0, 0, 0, 0, 0)
    if data[at] == _OPEN and data[end - 1] == _CLOSE:
        at, end = at + 1, end - 1
    parts = Parts(0, 0, 0, 0, 0, 0, 0)
    month, separator, gap, week, timed, half = 0, 0, 0, False, False, 0
    hours, seconds, clock_parts, first, last, offset, zoned = 0, 0, 0, 0, 0, 0, False
    traits = 0
    # The days that lead a duration, as in pandas' "2 days 01:00:00", or -1.
    days = -1
    while at < end:
        byte = 0 + data[at]
        start = at
        if is_digit(byte):
            value, at = _number(data, at, end)
            size = at - start
            dated = parts.count_ + (month > 0) == 3 or parts.a_size >= 7
            before_colon = at < end and data[at] == _COLON and size <= 3 and gap != _COLON
            if not clock_parts and (timed or dated or before_colon):
                at, hours, seconds, clock_parts = _clock(data, start, end)
                if at + 1 < end and (data[at] == _DOT or data[at] == _COMMA) and is_digit(data[at + 1]):
                    first = last = at = at + 1
                    while at < end and is_digit(data[at]):
                        at += 1
                        if data[at - 1] != _ZERO:
                            last = at
                if seconds < 0 or (clock_parts == 1 and first):
                    return nothing
                timed = timed or (clock_parts > 1 and gap in (0, _SPACE, _COLON))
            elif dated or (parts.count_ == 2 and gap != separator and not week):
                return nothing
            elif parts.count_ == 0:
                parts = Parts(1, value, size, 0, 0, 0, 0)
            elif parts.count_ == 1:
                parts = Parts(2, parts.a, parts.a_size, value, size, 0, 0)
                separator = gap
            else:
                parts = Parts(3, parts.a, parts.a_size, parts.b, parts.b_size, value, size)
            gap = 0
        elif is_letter(byte):
            while at < end and (is_letter(data[at]) or (parts.count_ == 1 and data[at] > 127)):
                at += 1
            word = TIME_MARK if byte == _T and at == start + 1 else meaning(data, start, at)
            if at + 2 <= end and at == start + 1 and short_word(data, at, 2) | 0x2000 == _DOT_M:
                word = AM * (byte | 32 == _A) + PM * (byte | 32 == _P)
                at += 2 + (at + 2 < end and data[at + 2] == _DOT)
            spaced = gap in (_SPACE, _DOT)
            gap = 0
            if word == TIME_MARK:
                timed = True
            elif 1 <= word <= 12 and not month:
                month = word
            elif word in (AM, PM) and clock_parts and not half:
                half = word
                timed = True
            elif word == DAYS and parts.count_ == 1 and parts.a_size < 7 and days < 0 and not clock_parts:
                days = parts.a
                parts = Parts(0, 0, 0, 0, 0, 0, 0)
            elif word == WEEK_MARK and parts.count_ == 1:
                week = True
            elif word > ZONE - 24 and (clock_parts or parts.count_ == 3):
                offset = offset if zoned else (word - ZONE) * 3600
                traits = ZONED
            elif spaced and not word and not month and parts.count_ == 1 and 3 <= at - start <= 10:
                month = FOREIGN_MONTH
            elif word != FILLER:
                return nothing
        elif byte in (_PLUS, _DASH) and clock_parts and not zoned and at + 1 < end and is_digit(data[at + 1]):
            at, zone_hours, zone_seconds, _ = _clock(data, at + 1, end)
            if zone_seconds < 0 or zone_hours > 23 or (not parts.count_ and clock_parts < 3):
                return nothing
            offset = (3600 * zone_hours + zone_seconds) * (1 if byte == _PLUS else -1)
            zoned = True
            traits = ZONED
            gap = 0
        elif byte in (_SPACE, _DASH, _SLASH, _DOT, _COLON, _COMMA) and (
            parts.count_ or month or byte != _DASH
        ):
            if gap != _DOT or byte != _SPACE:
                gap = _SPACE if byte == _COMMA else byte
            at += 1
        elif byte == _OPEN and zoned and parts.a_size == 4 and data[end - 1] == _CLOSE:
            at = end
        elif byte == 0xE2 and at + 3 <= end and data[at + 1] == 0x80 and data[at + 2] == 0xAF:
            at += 3
        else:
            return nothing
    if gap or (clock_parts and not timed) or (half and not 1 <= hours <= 12):
        return nothing
    hours = hours % 12 + 12 * (half == PM) if half else hours
    seconds += 3600 * hours - offset
    if days >= 0:
        if clock_parts < 3 or parts.count_ or month or half or traits:
            return nothing
        form, day = DURATION, EPOCH_DAY + days
    elif not parts.count_ and not month:
        on_clock = clock_parts == 3 or half > 0 or (clock_parts == 2 and hours <= 24 and not first)
        form, day = CLOCK * on_clock, EPOCH_DAY
        if clock_parts > 1 and not half and not traits:
            form |= DURATION | MARKED * (clock_parts == 2)
            if reading == DURATION and clock_parts == 2:
                seconds //= 60
    elif hours > 24 or (first and clock_parts < 3):
        return nothing
    elif month:
        form, day = _named_day(parts, month)
    elif week:
        form, day = _if_valid(ISO, _week_day(parts))
    elif parts.count_ == 3:
        form, day = _numeric_day(parts, separator, reading)
        if form and separator == _DOT and not clock_parts and _may_be_version(parts, form):
            form |= DOTTED
    elif parts.count_ == 2 or parts.a_size == 8 or (parts.a_size == 7 and clock_parts):
        form, day = _partial_day(parts, separator)
    else:
        return nothing
    traits |= TIMED * (clock_parts > 0 or traits != 0) | LOSSY * _is_lossy(parts, month, separator, reading)
    return Instant(form, day * _DAY + seconds, first, last - first, traits)


@inlined
def _pair(word: int, at: int) -> int:
    """The number that two digits of a word spell."""
    return (word >> 8 * at & 15) * 10 + (word >> 8 * at + 8 & 15)


@inlined
def read_date(data: Bytes, at: int, end: int, reading: int) -> Instant:
    """Reads a trimmed value. The commonest spelling, 2024-05-01T10:00:00.25Z or less of it, takes no loop."""
    size = end - at - (data[end - 1] == _Z)
    digits = digit_mask(data, at)
    if size == 19 or (size > 20 and size <= 32 and data[at + 19] == _DOT):
        date, middle, clock = load(data, at), load(data, at + 8), load(data, at + 11)
        shaped = (digits ^ _ISO_DIGITS) & low_bits(size) == 0
        shaped &= (date & _DATE_MARKS == _DASHES) & (clock & _CLOCK_MARKS == _COLONS)
        shaped &= (data[at + 10] == _T) | (data[at + 10] == _SPACE)
        day = _day(100 * _pair(date, 0) + _pair(date, 2), _pair(date, 5), _pair(middle, 0))
        hours, minutes, seconds = _pair(clock, 0), _pair(clock, 3), _pair(clock, 6)
        if shaped & (day >= 0) & (hours < 24) & (minutes < 60) & (seconds < 60):
            fraction = (~equal_mask(data, at, _ZERO) & low_bits(size)) >> 20
            seconds += day * _DAY + 3600 * hours + 60 * minutes
            traits = TIMED | ZONED * (size < end - at)
            return Instant(ISO, seconds, at + 20, 64 - leading_zeros(fraction), traits)
    return _read_any_date(data, at, end, reading)


@inlined
def write_date(target: Bytes, at: int, data: Bytes, instant: Instant, descending: int) -> int:
    invert = -(descending != 0)
    store(target, at, swap_bytes((instant.seconds << 1 | (instant.size > 0)) << 24) ^ invert)
    return write_limbs(target, at + 5, data, instant.first, instant.size, instant.size, invert)

"""Recognises dates that `date_kernels` cannot read, so that they stop a sort and are not taken for text."""

from ..batch import Bytes
from ..native import helper, inlined
from ..native.primitives import below_mask, count_bits, equal_mask, load, trailing_zeros
from ..native.span_kernels import low_bits, short_word
from .date_kernels import read_date
from .form_kernels import (
    DAY_FIRST,
    DOTTED,
    FOREIGN_MONTH,
    ISO,
    MONTH_FIRST,
    TIMED,
    UNCLEAR,
    has_text_punctuation,
    is_digit,
    is_letter,
    meaning,
)
from .number_kernels import digit_mask

_SPACE, _DASH, _SLASH, _ZERO, _COLON, _OPEN, _Q, _T, _H = b" -/0:(QTh"
_UNDERSCORE, _DOT = b"_."
_YEAR_SIGNS = tuple(int.from_bytes(sign.encode(), "little") for sign in "年년")
_CENTURIES = tuple(int.from_bytes(century, "little") for century in (b"19", b"20"))
_LONGEST = 80
_SIXTEENS = 0x1010101010101010
#: A date may have this many words that we do not know, such as a weekday, "de" or a zone.
_STRANGE_WORDS = 3


@inlined
def _is_year(data: Bytes, start: int, end: int) -> bool:
    return end - start == 4 and short_word(data, start, 2) in _CENTURIES


@inlined
def _is_quarter(data: Bytes, start: int, end: int) -> bool:
    """As in Q1 2024."""
    numbered = data[start] == _Q and 1 <= data[start + 1] - _ZERO <= 4
    return numbered and not is_digit(data[start + 2]) and _is_year(data, start + 3, end)


@inlined
def _has_year_sign(data: Bytes, start: int, end: int) -> bool:
    """As in 2024年1月5日."""
    if not 8 <= end - start <= 40 or not _is_year(data, start, start + 4):
        return False
    return short_word(data, start + 4, 3) in _YEAR_SIGNS and digit_mask(data, start + 7) & 3 != 0


@helper
def _has_unknown_zone(data: Bytes, start: int, end: int) -> bool:
    """Whether a value is a date or time that we can read, and then a word like BST or Europe/Paris."""
    word = end
    while word > start and data[word - 1] != _SPACE:
        word -= 1
    if word < start + 2 or not is_letter(data[word]) or data[word - 2] <= _SPACE:
        return False
    has_area = equal_mask(data, word, _SLASH) & low_bits(end - word) != 0
    if not has_area and not (3 <= end - word <= 5 and data[end - 1] == _T):
        return False
    instant = read_date(data, start, word - 1, 0)
    return instant.form != 0 and (instant.traits & TIMED != 0 or not instant.form & ISO)


@helper
def _has_unclear_time(data: Bytes, start: int, end: int) -> bool:
    """Whether a date in numbers is followed by a time that we cannot read, as in 10.06.2024 10:00 Uhr."""
    date_end = start + trailing_zeros(~below_mask(data, start, _COLON) | below_mask(data, start, _DASH))
    if date_end < start + 6 or date_end + 2 >= end:
        return False
    time = date_end + 1 + (data[date_end + 1] == _SPACE)
    form = read_date(data, start, date_end, 0).form if is_digit(data[time]) else 0
    # With the year first, only a zone can make the order of the text wrong.
    return form & (DAY_FIRST | MONTH_FIRST) != 0 and data[date_end] <= _DASH


@inlined
def _is_in_word(byte: int) -> bool:
    return is_letter(byte) or byte > 127


@inlined
def _token_end(data: Bytes, start: int, end: int) -> int:
    """Where the number, the word or the one other character at `start` ends."""
    at = start + 1
    while at < end:
        in_number = is_digit(data[start]) and is_digit(data[at])
        if not in_number and not (_is_in_word(data[start]) and _is_in_word(data[at])):
            break
        at += 1
    return at


@helper
def _has_month_word(data: Bytes, at: int, end: int) -> bool:
    """Whether a value is a month's name, some numbers and little else, as 10 de junio de 2024 is."""
    leads_with_day = is_digit(data[at])
    numbers, strange, month = 0, 0, 0
    has_year, has_clock = False, False
    while at < end:
        start = at
        at = _token_end(data, at, end)
        if is_digit(data[start]):
            numbers += 1
            has_year |= _is_year(data, start, at)
            if at + 2 < end and is_digit(data[at + 1]):
                has_clock |= data[at] == _COLON or data[at] == _H
        elif _is_in_word(data[start]):
            word = meaning(data, start, at)
            in_other_script = data[start] > 127 and at - start >= 6
            if 1 <= word <= 12 or word == FOREIGN_MONTH:
                month = word
            elif in_other_script and leads_with_day and numbers == 1 and not has_year and not month:
                month = FOREIGN_MONTH
            elif not word:
                strange += 1
        # JavaScript puts a zone's long name in brackets.
        if strange > _STRANGE_WORDS or (has_clock and data[start] == _OPEN):
            break
    if not month or strange > _STRANGE_WORDS:
        return False
    if has_clock:
        return numbers >= 3 and (has_year or leads_with_day)
    if month != FOREIGN_MONTH:
        return False
    if numbers == 2:
        return has_year or (leads_with_day and not strange)
    return numbers == 1 and has_year and not strange


@inlined
def has_underscored_numbers(data: Bytes, start: int) -> bool:
    """Whether 8 bytes are all digits and underscores. Other text with an underscore is no date."""
    # Those bytes all have the bit of value 16, so most text needs no closer look.
    if load(data, start) & _SIXTEENS != _SIXTEENS:
        return False
    return (digit_mask(data, start) | equal_mask(data, start, _UNDERSCORE)) & 0xFF == 0xFF


@inlined
def _digits_end(data: Bytes, start: int, end: int) -> int:
    return min(end, start + trailing_zeros(~digit_mask(data, start)))


@inlined
def _small_number(data: Bytes, start: int, end: int) -> int:
    """The value of one or two digits, and 0 for any other count."""
    if end - start == 2:
        return int(10 * (data[start] & 15) + (data[start + 1] & 15))
    return int(data[start] & 15) if end - start == 1 else 0


@inlined
def _are_day_and_month(first: int, second: int) -> bool:
    return 1 <= min(first, second) <= 12 and max(first, second) <= 31


@helper
def _form_of_numbers(data: Bytes, start: int, end: int) -> int:
    """The form of a date that has no year (1/5, 13.01.) or unusual separators (13_01_2024), or else 0."""
    first_end = _digits_end(data, start, end)
    if first_end + 1 >= end:
        return 0
    separator = data[first_end]
    second_end = _digits_end(data, first_end + 1, end)
    second = _small_number(data, first_end + 1, second_end)
    is_day = _are_day_and_month(_small_number(data, start, first_end), second)
    if separator == _SLASH:
        has_time = second_end + 5 <= end and data[second_end] == _SPACE and is_digit(data[second_end + 1])
        return UNCLEAR | DOTTED if is_day and (second_end == end or has_time) else 0
    if second_end == end or data[second_end] != separator:
        return 0
    if separator == _DOT:
        return UNCLEAR | DOTTED if is_day and second_end + 1 == end else 0
    if separator not in (_UNDERSCORE, _SPACE):
        return 0
    third_end = _digits_end(data, second_end + 1, end)
    if _is_year(data, start, first_end):
        # With leading zeros, as in 2024_01_05, the order of the text is right.
        day = _small_number(data, second_end + 1, third_end)
        return UNCLEAR if third_end - start < 10 and second <= 12 and _are_day_and_month(second, day) else 0
    return UNCLEAR if is_day and _is_year(data, second_end + 1, third_end) else 0


@inlined
def unclear_date_form(data: Bytes, start: int, end: int) -> int:
    """Returns a form with UNCLEAR, or 0, for a trimmed value that is no number or date that we can read."""
    form = _form_of_numbers(data, start, end) if is_digit(data[start]) else 0
    return form or UNCLEAR * _is_date_with_words(data, start, end)


@inlined
def _is_date_with_words(data: Bytes, start: int, end: int) -> bool:
    inside = low_bits(end - start)
    digits = digit_mask(data, start) & inside
    if count_bits(digits) < 3 or end - start > _LONGEST or has_text_punctuation(data, start, end):
        return False
    # Ids and hashes end here. A date has a space or a letter that is not ASCII, or is as short as 1-OKT-2024.
    breaks = equal_mask(data, start, _SPACE) | ~below_mask(data, start, 128)
    if end - start <= 11:
        breaks |= below_mask(data, start, _ZERO)
    if not breaks & inside:
        return False
    if (end - start == 7 and _is_quarter(data, start, end)) or _has_year_sign(data, start, end):
        return True
    if digits & 1 and _has_unclear_time(data, start, end):
        return True
    return _has_unknown_zone(data, start, end) or _has_month_word(data, start, end)

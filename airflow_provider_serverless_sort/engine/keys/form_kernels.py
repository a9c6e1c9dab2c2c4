"""The vocabulary of type inference, and a table of the words that numbers, dates and booleans use.

A *reading* is one way to parse text as a value, such as "number with a decimal comma". Each is one bit.
A value's *form* is the set of readings that can parse it: "01/02/2024" has DAY_FIRST | MONTH_FIRST, and
ordinary text has 0.
"""

import numpy as np

from ..batch import Bytes
from ..native import inlined
from ..native.primitives import below_mask, shift_right
from ..native.span_kernels import low_bits, short_word

#: A number with a decimal point, or with a decimal comma.
POINT, COMMA = 1, 2
#: A date: year first (ISO 8601); day first; month first; with a two-digit year first; with a month's name.
ISO, DAY_FIRST, MONTH_FIRST, SHORT_YEAR_FIRST, MONTH_NAME = 4, 8, 16, 32, 64
#: A time with no date: a time of day, or a duration, whose two parts are minutes and seconds.
CLOCK, DURATION = 128, 256
#: A date that we cannot place, such as Jan-24, 3 Mai 2024 or 2024-06-10 10:00 BST.
UNCLEAR = 512
#: Not a reading but a hint: a number has a comma; a date has dashes; a duration has two parts.
MARKED = 1024
#: A word for a missing value, or only spaces.
NULL = 2048
#: True or false, in any letter case.
BOOLEAN = 4096
#: Another hint: the value may be no date or number, but a version (3.13.11), a ratio (1/5) or an IP address.
DOTTED = 8192
#: Above this many bits, a form holds the hash of the number's currency sign or unit.
FORM_BITS = 14

# A value's *traits* are what a conversion notes about its spelling under one reading.
ABSENT, NEGATIVE, TRUE = 1, 2, 4
#: A number with a decimal mark or an exponent; with an exponent; infinite; with thousands separators.
FRACTIONAL, SCIENTIFIC, INFINITE, GROUPED = 8, 16, 32, 64
#: Parsing would lose something that the text says, as in 00123, +34600111222, $5 or May 2024.
LOSSY = 128
#: The number cannot be read with the other decimal mark.
ONE_MARK_ONLY = 256
#: A date with a time of day; with a zone.
TIMED, ZONED = 512, 1024
#: A number that may as well be a code, such as 1e5, (5) or 192.168.100.200.
CODE_LIKE = 2048
#: Its thousands separator is not a comma, so it may be a phone number or an id such as 123.456.789.
SPACED = 4096

SPACE, _ANGLE, _BRACKET = b" <["

NUMBERS = POINT | COMMA
DATES = ISO | DAY_FIRST | MONTH_FIRST | SHORT_YEAR_FIRST | MONTH_NAME | CLOCK | DURATION | UNCLEAR

NULL_WORDS = ("na", "n/a", "#n/a", "nan", "null", "none", "-nan", "nat", "<na>")

#: What a word means. Months are 1 to 12, and a zone is ZONE plus its hours ahead of UTC.
FILLER, AM, PM, TIME_MARK, WEEK_MARK, CURRENCY, INFINITY, NULL_WORD, FALSE_WORD, TRUE_WORD = range(13, 23)
FOREIGN_MONTH, DAYS = 23, 24
ZONE = 50

_MONTHS = "january february march april may june july august september october november december"
_DAYS = "monday tuesday wednesday thursday friday saturday sunday"
#: In German, French, Spanish, Italian, Portuguese and Dutch, where they differ from English.
_FOREIGN_MONTHS = """
    januar februar märz mär mrz mai juni juli oktober okt dezember dez
    janvier janv février févr fév mars avril avr juin juillet juil août
    septembre octobre novembre décembre déc
    enero ene febrero marzo abril abr mayo junio julio agosto ago septiembre octubre noviembre diciembre dic
    gennaio gen febbraio aprile maggio mag giugno giu luglio lug settembre set ottobre ott dicembre
    janeiro fevereiro fev março maio junho julho setembro outubro out novembro dezembro
    januari februari maart mrt mei augustus
"""
CURRENCY_CODES = "usd eur gbp chf jpy cad aud nzd cny inr sek nok dkk pln czk brl mxn zar kr rs"
_ZONES = {"z": 0, "ut": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
_ZONES |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_ZONES |= {"wet": 0, "west": 1, "msk": 3, "sast": 2, "hkt": 8, "sgt": 8, "kst": 9, "awst": 8, "aest": 10}
_ZONES |= {"aedt": 11, "nzst": 12, "nzdt": 13, "akst": -9, "akdt": -8, "hst": -10, "wib": 7, "wita": 8}
_WORDS = {
    **dict.fromkeys(_FOREIGN_MONTHS.split(), FOREIGN_MONTH),
    **{name[:size]: month for month, name in enumerate(_MONTHS.split(), 1) for size in (3, 9)},
    **{name[:size]: FILLER for name in _DAYS.split() for size in (3, 9)},
    **dict.fromkeys(("st", "nd", "rd", "th", "of", "at", "tues", "thur", "thurs"), FILLER),
    **dict.fromkeys(CURRENCY_CODES.split(), CURRENCY),
    **dict.fromkeys(NULL_WORDS, NULL_WORD),
    **{name: ZONE + hours for name, hours in _ZONES.items()},
    "sept": 9,
    "day": DAYS,
    "days": DAYS,
    "am": AM,
    "pm": PM,
    "t": TIME_MARK,
    "w": WEEK_MARK,
    "false": FALSE_WORD,
    "true": TRUE_WORD,
    "inf": INFINITY,
    "infinity": INFINITY,
}
_BACKSLASH_N = int.from_bytes(rb"\N", "little")
_LOWER_CASE, _SPREAD, _SLOT_BITS = 0x2020202020202020, 0x61C8864680B583EB, 11


def _word_table() -> np.ndarray:
    """An open-addressed hash table of (first 8 bytes, size and meaning)."""
    table = np.zeros((1 << _SLOT_BITS) + len(_WORDS), [("word", np.int64), ("meaning", np.int64)])
    for text, meaning in _WORDS.items():
        word = int.from_bytes(text.encode()[:8], "little") | _LOWER_CASE
        slot = word * _SPREAD % 2**64 >> 64 - _SLOT_BITS
        while table["word"][slot]:
            slot += 1
        table[slot] = word, len(text.encode()) << 8 | meaning
    return table.view(np.int64)


_TABLE = _word_table()


@inlined
def spread(word: int, bits: int) -> int:
    """A hash of `bits` bits."""
    return shift_right(word * _SPREAD, 64 - bits)


@inlined
def meaning(data: Bytes, start: int, end: int) -> int:
    """Returns what a word means, in any letter case, or 0 if it is not in the table."""
    word = short_word(data, start, end - start) | _LOWER_CASE
    slot = spread(word, _SLOT_BITS)
    while _TABLE[2 * slot]:
        if _TABLE[2 * slot] == word and _TABLE[2 * slot + 1] >> 8 == end - start:
            return int(_TABLE[2 * slot + 1] & 0xFF)
        slot += 1
    return 0


@inlined
def is_backslash_n(data: Bytes, start: int, end: int) -> bool:
    """Whether a value is the null of PostgreSQL, MySQL and Hive."""
    return end - start == 2 and short_word(data, start, 2) == _BACKSLASH_N


@inlined
def is_null_word(data: Bytes, start: int, end: int) -> bool:
    return meaning(data, start, end) == NULL_WORD or is_backslash_n(data, start, end)


@inlined
def _between(data: Bytes, start: int, low: int, high: int) -> int:
    return below_mask(data, start, high + 1) & ~below_mask(data, start, low)


@inlined
def has_text_punctuation(data: Bytes, start: int, end: int) -> bool:
    """Whether a value has a sign, such as @ or _, that no number or date has."""
    signs = _between(data, start, 59, 64) | _between(data, start, 92, 96) | _between(data, start, 123, 126)
    # After 16 bytes, a date may have its zone's name in brackets.
    early = signs & low_bits(end - start) & 0xFFFF
    return bool((early != 0) & (data[start] != _BRACKET) & (data[start] != _ANGLE))


@inlined
def is_digit(byte: int) -> bool:
    return (byte - 48) & 0xFF < 10


@inlined
def is_letter(byte: int) -> bool:
    return ((byte | 32) - 97) & 0xFF < 26

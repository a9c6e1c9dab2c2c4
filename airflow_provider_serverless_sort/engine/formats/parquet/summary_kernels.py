"""Sums up the values that `field_kernels` read, for each column: what a type must hold to keep them."""

import numpy as np

from ...batch import Bytes, Ints
from ...keys.form_kernels import ABSENT, BOOLEAN, FORM_BITS, NEGATIVE, NUMBERS, SCIENTIFIC
from ...native import inlined, kernel
from ...native.primitives import leading_zeros
from .field_kernels import Parsed

#: Traits of a whole column: it has a value; one that a double would change; one below zero; a time other
#: than midnight; an instant outside the range of timestamp[ns]; and one that is not on 1970-01-01.
PRESENT, INEXACT, BELOW_ZERO, PAST_MIDNIGHT, FAR, DATED = (1 << FORM_BITS + bit for bit in range(6))
#: A value is a double printed with more digits than it needs, as 0.10000000000000001 is for 0.1.
EXTRA_DIGITS = DATED << 1
#: Its numbers do not all carry the same unit.
MIXED_UNITS = DATED << 2
#: What the kernel leaves to its caller: whether a double gives back each number; the bits of 20 digits.
CHECK_DOUBLES, CHECK_BITS = DATED << 3, DATED << 4

#: The words of a column's summary. See `ValueSummary`.
TRAITS, WHOLE, SCALE, BITS, UNIT = range(5)
SUMMARY_WORDS = 5

#: A double gives back any decimal of this many digits.
DOUBLE_DIGITS = 15
DAY = 86_400
POWERS = np.array([10**power for power in range(20)], np.uint64).view(np.int64)
_LARGEST_POWER, _UINT64_DIGITS, _LAST_NANOSECOND = 307, 20, 2**63 // 10**9 - 1
_OWN_TRAITS = (1 << FORM_BITS) - 1


@inlined
def _add_numbers(parsed: Parsed, first: int, stop: int, summaries: Ints, at: int) -> None:
    found, unit = summaries[at + TRAITS], summaries[at + UNIT]
    whole, scale, longest, magnitudes = 0, 0, 0, 0
    for row in range(first, stop):
        traits = parsed.traits[row]
        if traits == ABSENT:
            continue
        if traits >> FORM_BITS != unit:
            found |= MIXED_UNITS if found & PRESENT else 0
            unit = traits >> FORM_BITS
        digits, power = parsed.digits[row], parsed.scales[row]
        negative = (traits & NEGATIVE != 0) & (digits > 0)
        found |= traits & _OWN_TRAITS | PRESENT | BELOW_ZERO * negative
        whole, scale, longest = max(whole, digits + power), max(scale, -power), max(longest, digits)
        if digits + power > DOUBLE_DIGITS and not traits & SCIENTIFIC:
            found |= INEXACT
        magnitudes |= parsed.values[row] * POWERS[min(max(power, 0), _UINT64_DIGITS - 1)] - negative
    if max(longest, whole) > DOUBLE_DIGITS or scale > _LARGEST_POWER:
        found |= 0 if found & INEXACT else CHECK_DOUBLES
    bits = 64 - leading_zeros(magnitudes)
    if scale:
        bits = 0
    elif whole > _UINT64_DIGITS:
        bits = 65
    elif whole == _UINT64_DIGITS:
        found |= CHECK_BITS
    summaries[at + TRAITS], summaries[at + UNIT] = found, unit
    summaries[at + WHOLE] = max(summaries[at + WHOLE], whole)
    summaries[at + SCALE] = max(summaries[at + SCALE], scale)
    summaries[at + BITS] = max(summaries[at + BITS], bits)


@inlined
def _add_others(parsed: Parsed, first: int, stop: int, are_dates: bool, summaries: Ints, at: int) -> None:
    found, scale = summaries[at + TRAITS], summaries[at + SCALE]
    for row in range(first, stop):
        if parsed.traits[row] == ABSENT:
            continue
        found |= parsed.traits[row] | PRESENT
        if are_dates:
            seconds = parsed.values[row]
            found |= PAST_MIDNIGHT * ((seconds % DAY != 0) | (parsed.scales[row] != 0))
            found |= FAR * (abs(seconds) > _LAST_NANOSECOND) | DATED * ((seconds < 0) | (seconds >= DAY))
            scale = max(scale, parsed.digits[row])
    summaries[at + TRAITS], summaries[at + SCALE] = found, scale


@kernel
def summarise(
    parsed: Parsed, columns: int, count: int, reading: int, readable: Bytes, summaries: Ints
) -> int:
    """Adds each readable column of `count` values to its SUMMARY_WORDS in `summaries`."""
    for column in range(columns):
        first, at = column * count, column * SUMMARY_WORDS
        if not readable[column]:
            continue
        if reading & NUMBERS:
            _add_numbers(parsed, first, first + count, summaries, at)
        else:
            _add_others(parsed, first, first + count, reading != BOOLEAN, summaries, at)
    return 0

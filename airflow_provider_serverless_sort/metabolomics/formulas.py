"""Sum formulas and adducts, from the way people write them to counts of atoms."""

import math
import re
from collections import Counter
from dataclasses import dataclass

from IsoSpecPy import PeriodicTbl

from ..engine.errors import UsageError

#: Elements and their counts, in alphabetical order, so that two spellings of a formula are equal.
Composition = tuple[tuple[str, int], ...]

MAX_MASS = 10_000
_MAX_ISOTOPOLOGUES = 100_000
_MAX_LENGTH = 500
# IsoSpec's table also lists the electron, its absence and the proton.
_ELEMENTS = frozenset(PeriodicTbl.symbol_to_masses) - {"E", "Me", "Pn"}
_TOKEN = re.compile(r"([A-Z][a-z]?|[)\]])([1-9][0-9]*)?|([(\[])|(.)", re.DOTALL)
_CLOSES = {")": "(", "]": "["}
_PLAIN = str.maketrans("₀₁₂₃₄₅₆₇₈₉\N{MINUS SIGN}\N{EN DASH}", "0123456789--")


class FormulaError(ValueError):
    """Why a text is not a formula that can be searched for."""


def tidy(text: str) -> str:
    """`text` with plain digits and minus signs, and no white space except what sets a number apart."""
    return re.sub(r"\s+(?![\s0-9])", "", text.translate(_PLAIN)).strip()


def parse_formula(text: str) -> Composition:
    """The atoms of one neutral molecule, such as `C6H12O6` or `CH3(CH2)14COOH`."""
    if len(text) > _MAX_LENGTH:
        raise FormulaError(f"longer than {_MAX_LENGTH} characters")
    text = tidy(text)
    if text.lower() in ("", "nan"):
        raise FormulaError("is missing")
    groups: list[tuple[str, Counter[str]]] = [("", Counter())]
    for symbol, digits, opening, stray in _TOKEN.findall(text):
        count = int(digits or 1)
        if stray:
            raise FormulaError(_why_stray(stray))
        if opening:
            groups.append((opening, Counter()))
        elif symbol in _CLOSES:
            bracket, atoms = groups.pop()
            if bracket != _CLOSES[symbol]:
                raise FormulaError("brackets do not match")
            groups[-1][1].update({element: n * count for element, n in atoms.items()})
        elif symbol in _ELEMENTS:
            groups[-1][1][symbol] += count
        else:
            raise FormulaError(f"{symbol} is not an element with a natural isotope pattern")
    if len(groups) > 1:
        raise FormulaError("brackets do not match")
    composition = _positive(groups[0][1])
    _check_size(composition)
    return composition


def _why_stray(character: str) -> str:
    if character in "+-":
        return "has a charge or a bond; give the sum formula of the neutral molecule"
    if character == "0":
        return "has a count of 0, or a zero in place of the letter O"
    if character in ".*\N{MIDDLE DOT}" or character.isdigit():
        return "is a mixture, a multiple or has a labelled atom; give the formula of one molecule"
    if character.islower():
        return f'unexpected "{character}"; an element starts with a capital letter'
    return f'unexpected "{character}"'


def _check_size(composition: Composition) -> None:
    if not composition:
        raise FormulaError("has no atoms")
    if any(count > MAX_MASS for _, count in composition) or mass(composition) > MAX_MASS:
        raise FormulaError(f"heavier than {MAX_MASS:,} Da")
    hydrogens = dict(composition).get("H", 0)
    if hydrogens > 4 + 6 * (sum(count for _, count in composition) - hydrogens):
        raise FormulaError("has more hydrogens than it can bind; is there a zero in place of the letter O?")
    # Each minor isotope's count spreads over a few standard deviations, and the spreads multiply.
    isotopologues = math.prod(
        1 + 3 * math.sqrt(count * share * (1 - share))
        for element, count in composition
        for share in sorted(PeriodicTbl.symbol_to_probs[element])[:-1]
    )
    if isotopologues > _MAX_ISOTOPOLOGUES:
        raise FormulaError(f"has more than about {_MAX_ISOTOPOLOGUES:,} isotopologues")


def _positive(atoms: Counter[str]) -> Composition:
    return tuple(sorted((+atoms).items()))


def mass(composition: Composition) -> float:
    """The monoisotopic mass."""
    return float(sum(PeriodicTbl.symbol_to_monoisotopic_mass[element] * n for element, n in composition))


def without(composition: Composition, losses: Composition) -> Composition | None:
    """What is left of a molecule after `losses`, or None if it lacks those atoms."""
    atoms = Counter(dict(composition))
    atoms.subtract(dict(losses))
    return None if min(atoms.values()) < 0 else _positive(atoms)


@dataclass(frozen=True, slots=True)
class Adduct:
    """What a molecule gains and loses in becoming a singly charged ion."""

    name: str
    gains: Composition
    losses: Composition


def parse_adduct(text: str) -> Adduct:
    """Reads `+Na`, `-H2O+H`, `M+H` or `[M+H]+`. `[M]+` is the molecule itself, and is named `M`."""
    spelling = re.fullmatch(r"(\[)?(M)?((?:[+-][0-9]{0,2}[A-Z][A-Za-z0-9]*)*)(?(1)\][+-]?)", tidy(text))
    if not spelling or not (spelling[2] or spelling[3]):
        raise UsageError(f'"{text}" is not a singly charged adduct. Write it like +H, -H, +NH4 or -H2O+H.')
    change: Counter[str] = Counter()
    for sign, times, group in re.findall(r"([+-])([0-9]*)([A-Za-z0-9]+)", spelling[3]):
        try:
            change.update({element: n * int(sign + (times or "1")) for element, n in parse_formula(group)})
        except FormulaError as error:
            raise UsageError(f'In the adduct "{text}", {group}: {error}.') from None
    return Adduct(spelling[3] or "M", _positive(change), _positive(-change))

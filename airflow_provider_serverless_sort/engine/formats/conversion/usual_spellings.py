"""For `rejects_path`: how most values of a pinned column are spelled, as a sample shows.

A survey by itself takes the first value that it meets for the rule. If that were the one `$1.50` among plain
numbers, all the others would be the bad records.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ...batch import Spans
from ...execution import Job
from ...keys.encoding import forms_of
from ...keys.form_kernels import DATES, NULL, NUMBERS
from ...keys.tallies import unit_of
from ..text.input import TextInput
from .column_types import TextColumn
from .splitting import Splitter

_READS = 16


@dataclass(frozen=True)
class Spelling:
    #: A bit for each reading that fits under half as many values as the best one does.
    rare_readings: int
    #: The hash of the commonest unit, or 0 if most values have none.
    unit: int


def usual_spellings(job: Job, source: TextInput, columns: Sequence[TextColumn]) -> dict[int, Spelling]:
    """By position, for the columns whose values must fit a type."""
    pinned = [at for at, column in enumerate(columns) if column.must_fit and not column.pattern]
    if not pinned or not source.sources:
        return {}
    splitter = Splitter(source.table, range(len(columns)))
    forms: dict[int, Counter[int]] = defaultdict(Counter)
    for scanned in splitter.scans(Spans.of([source.sampled_records(job, _READS)])):
        for at in pinned:
            forms[at].update(forms_of(splitter.scanner.values(scanned, at)).tolist())
    spellings = {}
    for at, counts in forms.items():
        readings = [reading for reading in columns[at].readings if reading & (NUMBERS | DATES)]
        fitting: Counter[int] = Counter()
        units: Counter[int] = Counter()
        for form, count in counts.items():
            if form != NULL and (own := [reading for reading in readings if form & reading]):
                fitting.update(dict.fromkeys(own, count))
                units[unit_of(form)] += count
        if units:
            rare = sum(reading for reading in readings if 2 * fitting[reading] < max(fitting.values()))
            spellings[at] = Spelling(rare, units.most_common(1)[0][0])
    return spellings


def with_spellings(columns: Sequence[TextColumn], spellings: Mapping[int, Spelling]) -> list[TextColumn]:
    narrowed = list(columns)
    for at, spelling in spellings.items():
        readings = tuple(reading for reading in columns[at].readings if not reading & spelling.rare_readings)
        narrowed[at] = replace(columns[at], readings=readings, unit=spelling.unit)
    return narrowed

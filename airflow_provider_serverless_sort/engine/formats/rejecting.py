"""Reads a split around its bad records, for `rejects_path`.

A reader that has met a bad record has spoiled its statistics, and cannot go on. So the split is searched for
all its bad records, and then read again as the gaps between them. A split with none is read once.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Protocol, TypeVar

from ..batch import Batch
from ..execution import Context
from .protocols import BadRecord, Reader, Reject, Split, SplitReport

_Result = TypeVar("_Result")
#: After a bad record, the search reads this many positions, and then twice as many each time. A reader
#: fetches far ahead, which would be wasted if the next bad record is close.
_FIRST_STEP = 2**16


class Readable(Protocol):
    """The methods of an `Input` that this module calls."""

    def read(self, context: Context, split: Split) -> Reader: ...

    def reject(self, context: Context, record: BadRecord) -> Reject | None: ...


@dataclass(frozen=True)
class Rejecting:
    most: int
    #: If an earlier pass has found all the bad records: those. This one might not see them all as bad.
    known: tuple[Reject, ...] | None = None


def read_split(
    context: Context,
    source: Readable,
    split: Split,
    rejecting: Rejecting | None,
    use: Callable[[Iterable[Batch]], _Result],
) -> tuple[_Result, list[SplitReport]]:
    """Returns what `use` makes of the split's records, and a report for each stretch of them.

    Without `rejecting`, nothing is set aside. A `bad_record` can only be in the last report. `use` may
    be called twice, and then its first result is dropped.
    """
    reader = source.read(context, split)
    result = use(reader)
    report = reader.report()
    rejects: list[Reject] = []
    if rejecting and rejecting.known is not None:
        rejects = [reject for reject in rejecting.known if report.began <= reject.start < split.end]
    elif rejecting and report.bad_record:
        searched = replace(split, start=report.began)
        rejects, fatal = _find_rejects(context, source, report.bad_record, searched, rejecting.most)
        if fatal:
            return result, [replace(report, bad_record=fatal)]
    if not rejects:
        return result, [report]
    reports: list[SplitReport] = []

    def gaps() -> Iterator[Batch]:
        start = report.began
        before: tuple[Reject, ...] = ()
        for reject in [*rejects, None]:
            end = reject.start if reject else max(split.end, start)
            # Each gap has a report, but rejects that follow each other need none between them.
            if start < end or not reject:
                gap = source.read(context, Split(start, end, exact=True))
                yield from gap
                reports.append(replace(gap.report(), rejects=before))
                before = ()
                if reports[-1].bad_record:
                    return
            if reject:
                before += (reject,)
                start = reject.end

    result = use(gaps())
    reports[0] = replace(reports[0], began=report.began)
    return result, reports


def _find_rejects(
    context: Context, source: Readable, first: BadRecord, split: Split, most: int
) -> tuple[list[Reject], BadRecord | None]:
    """Returns a split's bad records in order, given one of them, and any that must stop the sort.

    A reader checks a batch column by column, so a bad record may have others shortly before it.
    """
    rejects: list[Reject] = []
    #: What is left to search, last first: a range's start and end, and how much of it to read next.
    waiting = [(split.start, split.end, split.end - split.start)]
    bad: BadRecord | None = first
    while waiting:
        start, end, step = waiting.pop()
        if not bad:
            reader = source.read(context, Split(start, min(end, start + step), exact=True))
            deque(reader, maxlen=0)
            bad = reader.report().bad_record
            if not bad and (start := max(reader.report().ended, min(end, start + step))) < end:
                waiting.append((start, end, 2 * step))
        if bad:
            if not (reject := source.reject(context, bad)):
                return rejects, bad
            rejects.append(reject)
            if len(rejects) > most:
                return rejects, too_many(min(rejects, key=attrgetter("start")), most)
            around = [(reject.end, end, _FIRST_STEP), (start, reject.start, step)]
            waiting += [(low, high, size) for low, high, size in around if low < high]
            bad = None
    return sorted(rejects, key=attrgetter("start")), None


def too_many(first: Reject, most: int) -> BadRecord:
    return BadRecord(
        f"{first.reason} More than {most:,} records are bad, which is over max_rejects.", first.start
    )

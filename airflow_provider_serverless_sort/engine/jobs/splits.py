"""Accepting the results of tasks that had to guess where their first record starts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from ..errors import DataError
from ..execution import Job, PhaseRun
from ..formats.protocols import Input, Misread, Split, SplitReport


class Reported(Protocol):
    @property
    def report(self) -> SplitReport: ...


R = TypeVar("R", bound=Reported)


def confirmed(job: Job, run: PhaseRun[Split, R], splits: Sequence[Split]) -> Iterator[tuple[int, R]]:
    """Results as they come, each of which may yet be replaced by a later one for the same split.

    A split stands once it began where the one before it ended; otherwise it is read again from there. Only
    then does its fault count, so the one that is raised is the first in the input.
    """
    reports: dict[int, SplitReport] = {}
    standing, position = 0, splits[0].start
    for index, result in job.as_finished(run):
        reports[index] = result.report
        if not result.report.fault:
            yield index, result
        while report := reports.pop(standing, None):
            end = splits[standing].end
            if report.began != position and min(report.began, position) < end:
                job.redo(run, standing, Split(position, end, exact=True))
                break
            if report.fault:
                raise Misread(report.fault)
            standing, position = standing + 1, report.ended if position < end else position


@contextmanager
def explained(job: Job, source: Input, runs: Sequence[PhaseRun[Any, Any]]) -> Iterator[None]:
    """Turns a fault into an error that names its file and line, after stopping the phases in `runs`."""
    try:
        yield
    except Misread as misread:
        for run in runs:
            job.drop(run)
        fault = misread.fault
        where = "" if fault.position is None else f"{source.locate(job, fault.position)}: "
        raise DataError(where + fault.message) from None

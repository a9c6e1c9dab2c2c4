"""Accepting the results of tasks that had to guess where their first record starts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from ..errors import DataError
from ..execution import Job, SubmittedPhase
from ..formats.protocols import BadInput, Input, Split, SplitReport


class Reported(Protocol):
    @property
    def report(self) -> SplitReport: ...


R = TypeVar("R", bound=Reported)


def confirmed(job: Job, run: SubmittedPhase[Split, R], splits: Sequence[Split]) -> Iterator[tuple[int, R]]:
    """Yields (split, result) as tasks finish. A later result for the same split replaces an earlier one.

    A split is confirmed once it began where the one before it ended. Otherwise it is read again from there.
    Only a confirmed split's bad record raises `BadInput`, so that is always the first one in the input.
    """
    reports: dict[int, SplitReport] = {}
    standing, position = 0, splits[0].start
    for index, result in job.as_finished(run):
        reports[index] = result.report
        if not result.report.bad_record:
            yield index, result
        while report := reports.pop(standing, None):
            end = splits[standing].end
            if report.began != position and min(report.began, position) < end:
                job.redo(run, standing, Split(position, end, exact=True))
                break
            if report.bad_record:
                raise BadInput(report.bad_record)
            standing, position = standing + 1, report.ended if position < end else position


@contextmanager
def located_errors(job: Job, source: Input, runs: Sequence[SubmittedPhase[Any, Any]]) -> Iterator[None]:
    """Turns `BadInput` into a `DataError` that names the file and the line, after stopping these phases."""
    try:
        yield
    except BadInput as bad:
        for run in runs:
            job.drop(run)
        record = bad.record
        where = "" if record.position is None else f"{source.locate(job, record.position)}: "
        raise DataError(where + record.message) from None

"""Checks a result in parallel: its order, and that it holds its input's records."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ..batch import Batch, Spans
from ..environment import Environment
from ..errors import CheckFailed
from ..execution import Context, Job, Phase, backend_limits
from ..formats.conversion.input import CsvForParquet
from ..formats.parquet import modules_for
from ..formats.parquet.input import ParquetInput
from ..formats.protocols import Split, SplitReport
from ..formats.text.input import TextInput
from ..formats.text.inspection import AnyInput, inspect
from ..options import SortOptions
from ..shuffle.geometry import sample_reads
from .checksum_kernels import crc_sum, first_disorder
from .preparation import Paths, find_files, open_job, predict
from .shuffling import shuffle
from .splits import confirmed, explained
from .tasks import ReducePlan, ReduceTask, sorted_segment


@dataclass(frozen=True)
class ValidateResult:
    rows: int
    #: The sum of every record's CRC-32, in hex, as `valsort` prints it.
    checksum: str
    sorted: bool

    def summary(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Checked:
    report: SplitReport
    checksum: str
    #: The split's first and last keys, if it has records.
    edges: tuple[bytes, bytes] | None
    #: The position of the first record that is out of order.
    disorder: int | None


@dataclass(frozen=True)
class _Content:
    source: AnyInput
    rows: int
    checksum: int
    disorder: int | None = None
    reports: Sequence[SplitReport] = ()


def validate(
    path: Paths, *, against: Paths | None = None, environment: Environment | None = None, **given: Any
) -> ValidateResult:
    """Check that `path` is in order by `key` and, given `against`, that it holds that input's records. Takes
    the reading options of `sort`. Raises `CheckFailed`, which has the `result`, if it does not."""
    options, environment = SortOptions(path, "", **given), environment or Environment()
    files = find_files(path, options, environment, as_output=True)
    originals = None if against is None else find_files(against, options, environment)
    beside, unique = files.entries[0].path, bool(options.unique_by)
    prediction = predict(files, files.estimated_size, None, beside, options, environment, may_profile=False)
    paths = [entry.path for entry in files.entries + (originals.entries if originals else [])]
    workers, expected, modules = prediction.workers, None, [__name__, *modules_for(files.format)]
    # With local workers and no records in scratch, checking a result needs no right to write beside it.
    shared = unique or files.is_packed or (originals and originals.is_packed)
    place = beside if shared or backend_limits(environment, options.worker_memory).remote else None

    with open_job(paths, place, prediction, options, environment, modules) as job:
        job.use_workers(0 if job.inline else workers)
        source = inspect(job, files, options, workers)
        if originals:
            original = inspect(job, originals, options, workers)
            if isinstance(source, ParquetInput) and originals.format == "csv":
                original = _converted(job, original, options, workers)
            expected = (_kept if unique else _check)(job, original, options, workers)
        # With `unique_by`, the rows that are left may no longer show how the input's keys were read.
        known = source.read_like(expected.source) if expected and unique else None
        found = _check(job, known or source, options, workers, settled=known is not None)
        where = None if found.disorder is None else found.source.locate(job, found.disorder)

    result = ValidateResult(found.rows, f"{found.checksum:x}", where is None)
    if where:
        raise CheckFailed(f"{where}: this record is out of order{' or repeats a key' * unique}.", result)
    if expected and isinstance(source, ParquetInput) and (change := source.change_from(expected.source)):
        raise CheckFailed(f"{path} does not have the columns of {against}: {change}.", result)
    if expected and (found.rows, found.checksum) != (expected.rows, expected.checksum):
        raise CheckFailed(
            f"{path} does not hold the records of {against}: it has {found.rows:,} rows with checksum "
            f"{found.checksum:x}, and should have {expected.rows:,} with checksum {expected.checksum:x}.",
            result,
        )
    return result


def _check(job: Job, source: AnyInput, options: SortOptions, workers: int, settled: bool = False) -> _Content:
    if not settled:
        source, _ = source.sample(job, sample_reads(1, 1, job.store.remote), options)
    splits, unique = source.splits(workers), bool(options.unique_by)
    run = job.submit(Phase("check", check_split, CheckPlan(source, unique), splits, speculative=True))
    with explained(job, source, [run]):
        results = [result for _, result in sorted(dict(confirmed(job, run, splits)).items())]
        reviewed = source if settled else source.review(job, [result.report for result in results], options)
    if reviewed != source:
        return _check(job, reviewed, options, workers, settled=True)
    rows, checksum = sum(one.report.rows for one in results), sum(int(one.checksum, 16) for one in results)
    return _Content(source, rows, checksum, _disorder(results, unique), [result.report for result in results])


def _converted(job: Job, source: AnyInput, options: SortOptions, workers: int) -> CsvForParquet:
    """A CSV input that gives the records of its conversion to Parquet. Finding their types takes a pass."""
    assert isinstance(source, TextInput)
    surveyed = _check(job, CsvForParquet.of(source, options), options, workers)
    assert isinstance(surveyed.source, CsvForParquet)
    return surveyed.source.converted(surveyed.reports)


def _disorder(results: Sequence[Checked], unique: bool) -> int | None:
    last = None
    for result in results:
        if result.edges and last is not None and _out_of_order(last, result.edges[0], unique):
            return result.report.began
        if result.disorder is not None:
            return result.disorder
        last = result.edges[1] if result.edges else last
    return None


def _out_of_order(before: bytes, after: bytes, unique: bool) -> bool:
    return first_disorder(Spans.of([before, after]), 2, unique) >= 0


def _kept(job: Job, source: AnyInput, options: SortOptions, workers: int) -> _Content:
    """The records that `unique_by` keeps. Only sorting the input finds them."""
    shuffled = shuffle(job, source, options, workers, workers, check_segment)
    sums = shuffled.reduce(job)
    return _Content(shuffled.source, sum(rows for rows, _ in sums), sum(int(total, 16) for _, total in sums))


@dataclass(frozen=True)
class CheckPlan:
    source: AnyInput
    unique: bool


def check_split(context: Context, plan: CheckPlan, split: Split) -> Checked:
    reader, checksum, disorder = plan.source.read(context, split), 0, None
    edges: tuple[bytes, bytes] | None = None
    for batch in reader:
        checksum += crc_sum(batch.records, len(batch))
        first, last = batch.keys[0], batch.keys[len(batch) - 1]
        if disorder is None:
            broken = edges is not None and _out_of_order(edges[1], first, plan.unique)
            disorder = _position(batch, 0 if broken else first_disorder(batch.keys, len(batch), plan.unique))
        edges = (edges[0] if edges else first, last)
    return Checked(reader.report(), f"{checksum:x}", edges, disorder)


def _position(batch: Batch, row: int) -> int | None:
    return None if row < 0 else batch.base + (row if batch.numbered else int(batch.records.starts[row]))


def check_segment(context: Context, plan: ReducePlan, task: ReduceTask) -> tuple[int, str]:
    rows = checksum = 0
    for block in sorted_segment(context, plan, task)[0]:
        rows, checksum = rows + len(block), checksum + crc_sum(block, len(block))
    return rows, f"{checksum:x}"

"""`serverless-sort sort`."""

import gc
import os
from typing import TYPE_CHECKING, Any

from .. import engine
from ..engine.environment import Environment
from ..engine.errors import AccessDenied, EmptyInput, NotFound, UsageError
from ..engine.options import Options, SortOptions
from ..engine.options.kinds import OnePath
from ..engine.storage import PlannedOutput, find_inputs, normalise, open_store
from ..engine.storage.paths import is_folder
from ..report.headline import headline
from .outcome import Outcome

if TYPE_CHECKING:
    from ..engine.jobs.result import SortResult


class _ReportOptions(Options):
    heading = "output"
    report: OnePath[str | None] = OnePath("Write an HTML page about the sort.", metavar="FILE")


OPTIONS = [*SortOptions.definitions.values(), _ReportOptions.report]


def run(given: dict[str, Any], environment: Environment) -> Outcome:
    report = given.pop("report", None)
    options = SortOptions(**given, environment=environment)
    if isinstance(options.input_path, list):
        _refuse_forgotten_output(normalise(options.output_path), environment)
    report_path = None if report is None else normalise(report)
    if report_path:
        _check_report_path(report_path, options)
    # A sort does no linear algebra, and NumPy's threads for it would spin on the other cores as it starts.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing the engine makes many objects and no garbage. Searching them would take 5% of a small sort.
    gc.disable()
    sort = engine.sort
    gc.freeze()
    gc.enable()
    try:
        result = sort(**given, environment=environment)
    except EmptyInput as error:
        if options.on_empty != "skip":
            raise
        return Outcome({"skipped": True}, f"Skipped. {error}")
    lines = [headline(result), result.input_reading, *result.key_readings]
    if report_path:
        _write_report(result, report_path, environment)
        lines.append(f"Report: {report_path}")
    return Outcome(result.summary(), "\n".join(lines))


def _refuse_forgotten_output(path: str, environment: Environment) -> None:
    """After the shell has expanded `sort *.csv`, the last input stands where the output belongs."""
    if is_folder(path):
        return
    try:
        open_store(path, environment.output_access).stat(path)
    except NotFound:
        return
    raise UsageError(
        f"{path} exists, and may be one of the inputs. To replace it, delete it first, "
        "or give the inputs as one folder or quoted glob."
    )


def _check_report_path(path: str, options: SortOptions) -> None:
    environment = options.environment
    if path in (*options.input_paths, normalise(options.output_path)):
        raise UsageError(f"The report would replace {path}. Give --report a file of its own.")
    if is_folder(path) or os.path.isdir(path):
        raise UsageError(f"{path} is a folder. Give --report a file, such as report.html.")
    store = open_store(path, environment.output_access)
    store.check_output(path)
    try:
        earlier = store.stat(path)
    except (NotFound, AccessDenied):
        return
    output = PlannedOutput(normalise(options.output_path), environment.output_access, bool(options.unique_by))
    for entry in find_inputs(options.input_path, environment.input_access, output):
        if (entry.size, entry.version) == (earlier.size, earlier.version):
            raise UsageError(
                f"The input includes {entry.path}, which the report would replace. "
                "Give --report a file outside the input, and move an earlier report away."
            )


def _write_report(result: "SortResult", path: str, environment: Environment) -> None:
    from ..report.sort_page import sort_page
    from ..report.sort_report import describe

    open_store(path, environment.output_access).write(
        path, sort_page(describe(result)).encode(), private=False
    )

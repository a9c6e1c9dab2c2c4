"""The whole chain in one call: imzML to peaks, the sort by m/z, and annotation."""

from collections.abc import Sequence
from dataclasses import replace

from .. import engine
from ..engine.environment import Environment
from ..engine.sinks import choose_sink
from ..engine.storage import join, normalise
from .annotation import ANNOTATIONS, AnnotateResult, check_memory, results_folder, search_peaks
from .conversion import convert
from .formula_list import read_formula_list
from .imzml import read_imzml
from .options import PPM, RESOLVING_POWER, Path, as_flag, settle_search
from .segments import find_blocks
from .stopwatch import Stopwatch
from .workers import Workers


def annotate_imzml(
    imzml_path: Path,
    formulas_path: Path,
    output_path: Path,
    *,
    polarity: str | None = None,
    adducts: str | Sequence[str] | None = None,
    ppm: float | str = PPM,
    resolving_power: float | str = RESOLVING_POWER,
    encoding: str = "utf-8",
    ibd_path: Path | None = None,
    verify_checksum: bool | str = True,
    segments: int | str | None = None,
    num_workers: int | str | None = None,
    worker_memory: int | str = 2048,
    scratch_path: Path | None = None,
    environment: Environment | None = None,
) -> AnnotateResult:
    """Annotate a data set. Its peaks and their sorted segments are kept in scratch, and then removed."""
    watch = Stopwatch()
    workers = Workers.of(num_workers, worker_memory, scratch_path, environment)
    access = workers.environment.input_access
    formulas = read_formula_list(normalise(formulas_path), access, encoding)
    folder = results_folder(output_path, formulas)
    index = read_imzml(imzml_path, access, ibd_path)
    search = settle_search(index.polarity, polarity, adducts, ppm, resolving_power)
    check_memory(index.grid, workers)
    watch.lap("index")

    workers = replace(workers, scratch_path=workers.scratch_path or folder)
    with workers.job(1, None, join(folder, ANNOTATIONS)) as job:
        choose_sink(join(folder, ANNOTATIONS)).check(job)
        peaks, sorted_peaks = join(job.folder, "peaks/"), join(job.folder, "segments/")
        convert(index, peaks, as_flag("verify_checksum", verify_checksum), workers)
        watch.lap("peaks")

        # From here on, the input is in scratch.
        inside = replace(workers.environment, input_access=workers.environment.output_access)
        engine.sort(
            peaks,
            sorted_peaks,
            key="mz",
            num_reducers=segments,
            max_workers=workers.asked,
            worker_memory=workers.memory,
            scratch_path=workers.scratch_path,
            environment=inside,
        )
        acquisition, blocks = find_blocks(sorted_peaks, inside.input_access)
        watch.lap("sort")
        workers = replace(workers, environment=inside)
        return search_peaks(acquisition, blocks, formulas, search, folder, workers, watch)

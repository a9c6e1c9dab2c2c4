"""imzML to a peaks table."""

import logging
import time
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..engine.errors import DataError
from ..engine.execution import Phase
from ..engine.options import accepts
from ..engine.sinks import RawOutput, choose_sink
from ..engine.storage import basename, normalise
from ..engine.storage.paths import as_folder
from ..engine.tagged import Tagged
from . import conversion_tasks
from .conversion_tasks import Source, Spectra, checksum_task, convert_task
from .imzml import ImzML, read_imzml
from .options import PeaksOptions
from .peak_table import Acquisition
from .workers import Workers, balanced_slices, transfer_seconds

log = logging.getLogger(__name__)

#: A checksum cannot be computed in parallel, so a larger `.ibd` is checked by its identifier and size alone.
MAX_CHECKSUM_BYTES = 8 << 30

_SECONDS_PER_VALUE = 5e-8


@dataclass(frozen=True, slots=True)
class PeaksResult:
    output_path: str
    rows: int
    bytes: int
    pixels: int
    polarity: str | None
    seconds: float
    #: The imzML and the `.ibd`.
    inputs: tuple[str, str]

    def summary(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "inputs"}


@accepts(PeaksOptions)
def imzml_to_peaks(options: PeaksOptions) -> PeaksResult:
    """Write the peaks of a centroided data set to a folder of Parquet parts, all or nothing."""
    began = time.monotonic()
    index = read_imzml(options.imzml_path, options.environment.input_access, options.ibd_path)
    folder = as_folder(normalise(options.output_path))
    rows, size = convert(index, folder, options.verify_checksum, Workers.of(options))
    return PeaksResult(
        folder,
        rows=rows,
        bytes=size,
        pixels=index.grid.pixels,
        polarity=index.polarity,
        seconds=time.monotonic() - began,
        inputs=(index.path, index.ibd.path),
    )


def convert(index: ImzML, folder: str, verify_checksum: bool, workers: Workers) -> tuple[int, int]:
    """Each task reads a byte range of the `.ibd` and writes one part. Returns the rows and bytes written."""
    acquisition = Acquisition(basename(index.path), index.grid, index.polarity, index.synthetic)
    spectra = index.spectra[np.argsort(index.spectra[:, -1], kind="stable")].astype("<i8")
    values = int(spectra[:, 2].sum())
    seconds = spectra[:, 2] * (_SECONDS_PER_VALUE + 2 * transfer_seconds(folder))
    checksum = index.checksum if verify_checksum else None
    if checksum and index.ibd.size > MAX_CHECKSUM_BYTES:
        log.info("%s is checked by its identifier and size, and is too large for a checksum.", index.ibd.path)
        checksum = None

    count = workers.count_for(seconds.sum())
    with workers.job(count, conversion_tasks, folder, index.ibd.path) as job:
        sink = choose_sink(folder)
        sink.check(job)
        sink = sink.prepare(job, RawOutput("parquet"))
        source = Source(index.ibd, index.mz_dtype, index.intensity_dtype, acquisition, Tagged.of(sink))
        check = job.submit(Phase("checksum", checksum_task, index.ibd, [checksum] if checksum else []))
        slices = balanced_slices(seconds, count)
        items = [Spectra(spectra[rows].tobytes(), number) for number, rows in enumerate(slices)]
        converted = job.run(Phase("peaks", convert_task, source, items, speculative=True))
        job.wait(check)
        rows = sum(part.rows for part in converted)
        if not rows:
            raise DataError(f"{index.path} has no peaks: its spectra are empty, or every intensity is 0.")
        committed = sink.commit(job, converted, [index.ibd])
    log.info("%d peaks in %d pixels; %d values were zero or invalid.", rows, index.grid.pixels, values - rows)
    return rows, committed.size

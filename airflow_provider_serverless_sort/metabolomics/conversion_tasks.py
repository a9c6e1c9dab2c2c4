"""What workers do to turn spectra into peaks."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ..engine.batch import Ints
from ..engine.errors import DataError
from ..engine.execution import Context
from ..engine.memory import MemoryBudget
from ..engine.sinks import Sink, Written
from ..engine.storage import Entry, Store, read_chunks
from ..engine.tagged import Tagged
from .peak_table import Acquisition, peak_schema
from .ragged import batches

_ROW_GROUP_VALUES = 1 << 20
#: Memory for each value while it is converted.
_VALUE_BYTES = 256
#: Two arrays are fetched in one request if no more than this, or the second's size, lies between them.
_GAP = 4096


@dataclass(frozen=True, slots=True)
class Source:
    ibd: Entry
    mz_dtype: str
    intensity_dtype: str
    acquisition: Acquisition
    sink: Tagged[Sink]


@dataclass(frozen=True, slots=True)
class Spectra:
    """Rows of `ImzML.spectra`, as little-endian bytes, and the part that they become."""

    rows: bytes
    part_number: int


def convert_task(context: Context, source: Source, item: Spectra) -> Written:
    spectra = np.frombuffer(item.rows, "<i8").reshape(-1, 5)
    schema = peak_schema(source.acquisition, source.intensity_dtype)
    store = context.input_store(source.ibd.path)
    rows = 0
    with (
        source.sink.value.open(context, item.part_number) as part,
        pq.ParquetWriter(part, schema, compression="none", use_dictionary=["x", "y"]) as writer,
    ):
        most_values = min(_ROW_GROUP_VALUES, MemoryBudget(context.memory).data // _VALUE_BYTES)
        for batch in batches(spectra[:, 2] + 64, most_values):
            context.progress(batch.start / len(spectra))
            peaks = _peaks(store, source, spectra[batch], schema)
            if len(peaks):
                writer.write_batch(peaks, _ROW_GROUP_VALUES)
            rows += len(peaks)
    return part.written(rows)


def _peaks(store: Store, source: Source, spectra: Ints, schema: Any) -> Any:
    """The spectra's peaks. A value is no peak unless its m/z and its intensity are positive and finite."""
    x, y, lengths, mz_offsets, intensity_offsets = spectra.T
    wanted = [
        list(zip(offsets.tolist(), (lengths * np.dtype(dtype).itemsize).tolist(), strict=True))
        for offsets, dtype in ((mz_offsets, source.mz_dtype), (intensity_offsets, source.intensity_dtype))
    ]
    arrays = read_extents(store, source.ibd, wanted[0] + wanted[1])
    mz = np.frombuffer(b"".join(arrays[extent] for extent in wanted[0]), source.mz_dtype)
    intensity = np.frombuffer(b"".join(arrays[extent] for extent in wanted[1]), source.intensity_dtype)
    real = (intensity > 0) & (intensity < np.inf) & (mz > 0) & (mz < np.inf)
    columns = [np.repeat(x.astype(np.int32), lengths), np.repeat(y.astype(np.int32), lengths), mz, intensity]
    if not real.all():
        columns = [column[real] for column in columns]
    return pa.RecordBatch.from_arrays(list(map(_arrow, columns, schema.types)), schema=schema)


def _arrow(values: NDArray[Any], kind: Any) -> Any:
    """`pa.array` would import pandas."""
    values = values.astype(f"{'f' if pa.types.is_floating(kind) else 'i'}{kind.byte_width}", copy=False)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def read_extents(
    store: Store, entry: Entry, extents: Iterable[tuple[int, int]]
) -> dict[tuple[int, int], memoryview]:
    """Returns the bytes of each (offset, size). Extents that lie close together share one range read."""
    clusters: list[list[tuple[int, int]]] = []
    end = 0
    for offset, size in sorted(set(extents)):
        if not clusters or offset - end > max(_GAP, size):
            clusters.append([])
        clusters[-1].append((offset, size))
        end = max(end, offset + size)

    def fetch(cluster: list[tuple[int, int]]) -> list[tuple[tuple[int, int], memoryview]]:
        start = cluster[0][0]
        data = memoryview(store.read(entry.path, start, max(map(sum, cluster)), entry.version))
        return [((offset, size), data[offset - start : offset - start + size]) for offset, size in cluster]

    return dict(pair for pairs in store.each(fetch, clusters) for pair in pairs)


def checksum_task(context: Context, ibd: Entry, declared: tuple[str, str]) -> None:
    algorithm, wanted = declared
    digest = hashlib.new(algorithm, usedforsecurity=False)
    done = 0
    for chunk in read_chunks(context.input_store(ibd.path), ibd, 0, ibd.size, 8 << 20):
        context.progress(done / ibd.size)
        digest.update(chunk)
        done += len(chunk)
    if digest.hexdigest() != wanted:
        raise DataError(
            f"{ibd.path} is damaged or does not belong to its imzML: its {algorithm} checksum is "
            f"{digest.hexdigest()}, not {wanted[:64]}. "
            "If only the checksum is wrong, turn verify_checksum off."
        )

"""The bytes, requests and computing that the engine's sort needs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..execution import Limits
from ..shuffle.geometry import geometry
from ..storage import Entry
from .figures import MB, StoreFigures, WorkerFigures
from .model import PhaseDemand, Transfer


@dataclass(frozen=True)
class Workload:
    """An input: its size once expanded, an estimate of its rows, and its number of files."""

    bytes: int
    rows: int | None = None
    files: int = 1

    @classmethod
    def of(cls, inputs: Sequence[Entry]) -> "Workload":
        """As far as a listing tells."""
        return cls(sum(entry.size for entry in inputs), files=len(inputs))


@dataclass(frozen=True)
class Setting:
    """Everything about a sort that its demand depends on, but for the numbers of tasks."""

    workload: Workload
    input: StoreFigures
    scratch: StoreFigures
    workers: WorkerFigures
    limits: Limits
    #: The most workers at a time.
    slots: int
    #: Whether the scratch and the input are in object stores.
    remote: bool
    remote_input: bool
    #: Bytes of input read at a time.
    chunk: int


def sort_demand(setting: Setting, mappers: int, reducers: int) -> list[PhaseDemand]:
    size = setting.workload.bytes
    shape = geometry(size, mappers, reducers, setting.limits.memory, setting.remote)
    runs = shape.runs
    chunks = math.ceil(size / mappers / setting.chunk) * mappers + setting.workload.files - 1
    read, write = setting.scratch.read, setting.scratch.write
    mapping = (
        Transfer("read input", setting.input.read, size, chunks),
        Transfer("write runs", write, size, runs, writes=True),
    )
    reducing = (
        Transfer("read runs", read, size, runs * shape.windows, depth=8),
        Transfer("write output", write, size, math.ceil(size / (8 * MB)), writes=True, depth=4),
    )
    return [
        PhaseDemand("map", mappers, mapping, size / 45),
        PhaseDemand("reduce", reducers, reducing, size / 45),
    ]

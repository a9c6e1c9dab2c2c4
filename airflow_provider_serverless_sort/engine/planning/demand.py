"""The bytes, requests and computing that the engine's sort needs."""

import math
from dataclasses import dataclass

from ..shuffle.geometry import geometry
from .figures import MB, StoreFigures
from .model import PhaseDemand, Transfer


@dataclass(frozen=True)
class Workload:
    """An input: its size once expanded, an estimate of its rows, and its number of files."""

    bytes: int
    rows: int | None = None
    files: int = 1


@dataclass(frozen=True)
class Setting:
    """Everything about a sort that its demand depends on, but for the numbers of tasks."""

    workload: Workload
    input: StoreFigures
    scratch: StoreFigures
    remote: bool
    memory: int
    chunk: int


def sort_demand(setting: Setting, mappers: int, reducers: int) -> list[PhaseDemand]:
    size = setting.workload.bytes
    shape = geometry(size, mappers, reducers, setting.memory, setting.remote)
    runs = math.ceil(size / mappers / shape.run_bytes) * mappers
    chunks = math.ceil(size / mappers / setting.chunk) * mappers + setting.workload.files - 1
    read, write = setting.scratch.read, setting.scratch.write
    mapping = (
        Transfer("read input", setting.input.read, size, chunks),
        Transfer("write runs", write, size, runs, writes=True),
    )
    reducing = (
        Transfer("read runs", read, size, runs * reducers * shape.windows, depth=8),
        Transfer("write output", write, size, math.ceil(size / (8 * MB)), writes=True, depth=4),
    )
    return [PhaseDemand("map", mappers, mapping, size), PhaseDemand("reduce", reducers, reducing, size)]

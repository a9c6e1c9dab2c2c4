"""Parquet as a format. Every job imports this module, so it imports PyArrow only when it is used."""

from typing import Any

from ...errors import UsageError
from ...execution import Job
from ...model.demand import Workload
from ...options import JobOptions
from ...storage import Store
from ...storage.compression import split_extension
from ...storage.manifest import Manifest
from ..protocols import Files, Format, Input, Target
from .file_layout import CODECS


class Parquet(Format):
    name = "parquet"
    extensions = (".parquet", ".pq", ".parq")
    modules = (f"{__package__}.input", f"{__package__}.sampling")
    keeps_bytes = False

    def recognises(self, extension: str, head: bytes, has_key: bool) -> bool:
        return extension in self.extensions or (head.startswith(b"PAR1") and b"\0" in head)

    def estimated_size(self, files: Files) -> int:
        return Workload.of(files.entries, parquet=True).bytes

    def inspect(self, job: Job, files: Files, options: JobOptions, tasks: int) -> Input:
        from .inspection import inspect_parquet

        return inspect_parquet(job, files, options)

    def target(self, path: str, has_parts: bool, files: Files, options: JobOptions) -> Target:
        if codec := split_extension(path.rstrip("/"))[1]:
            raise UsageError(
                f"Parquet is compressed inside the file. Name it .parquet, and use compression={codec!r}."
            )
        if options.compression not in (None, *CODECS):
            raise UsageError(
                f"compression cannot be {options.compression!r} for Parquet: use {', '.join(CODECS)}."
            )
        return Target(options.compression, has_parts=has_parts)

    def read_range(self, store: Store, folder: str, manifest: Manifest, low: Any, high: Any) -> Any:
        from .ranges import parquet_range

        return parquet_range(store, folder, manifest, low, high)

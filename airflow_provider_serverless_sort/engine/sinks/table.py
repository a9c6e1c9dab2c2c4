"""The sink for a folder that is written with `partition_by` or a `mode`: a table that outlives one job."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

from ..errors import Contested, StorageError, UsageError
from ..execution import Context, Job
from ..storage import Access, Entry, join, open_store
from ..storage.folder_state import FolderState, read_state
from ..storage.folder_walk import is_document
from ..storage.manifest import MANIFEST, PLAIN_VERSION, TABLE_VERSION, Manifest, Part, Write
from ..storage.partitions import folder_values, has_hidden_step
from ..storage.paths import ancestors, as_folder, parent
from ..storage.tables import refuse_table_input
from .committing import output_store, overlaps_with
from .folder import FolderSink
from .folder_cleaning import mend
from .folder_commit import Change, commit_folder
from .protocols import Output
from .replacing import needs_mode, unread_parts
from .writer import Writer
from .written import Committed, Written

if TYPE_CHECKING:
    from ..batch import Spans

log = logging.getLogger(__name__)

#: Lists of a folder's files, which would be untrue once those are replaced.
_SUMMARIES = ("_metadata", "_common_metadata", MANIFEST)


@dataclass(frozen=True)
class TableWrite:
    """How a job changes a table, and what the table held before the job looked for its inputs."""

    mode: str | None
    job_id: str | None
    before: FolderState
    #: The version of each data file that no manifest lists, by its path below the folder.
    foreign: dict[str, str]
    #: Parts that the manifest lists, but that someone has deleted.
    deleted: frozenset[str]
    #: Each item of `partition_by`, by the name in its folders. None until the input has been inspected.
    partitioning: dict[str, str] | None = None

    @classmethod
    def begin(
        cls,
        folder: str,
        access: Access,
        mode: str | None,
        job_id: str | None,
    ) -> "TableWrite":
        """Looks at the table, and finishes any commit that was cut short."""
        store = open_store(folder, access)
        store.check_output(folder)
        earlier = read_state(store, folder, store.scan(folder, "_"))
        mend(store, folder, earlier)
        files = {
            entry.path.removeprefix(folder): entry.version for entry in store.list(folder, recursive=True)
        }
        # A commit names its parts before it publishes them, so this state knows all of ours that were seen.
        state = read_state(store, folder, store.scan(folder, "_"))
        ours = state.listed | earlier.listed
        foreign = {
            name: version
            for name, version in files.items()
            if _is_data(name) and name not in ours and not state.is_dead(name, version)
        }
        deleted = (earlier.listed & state.listed).difference(files)
        return cls(mode, job_id, state, foreign, deleted)

    @property
    def partition_names(self) -> tuple[str, ...]:
        return tuple(self.partitioning or ())

    @property
    def appended(self) -> dict[str, str]:
        """The version of each input file that this job has appended already, by its path."""
        return _appended(self.before.manifest, self.job_id) if self.mode == "append" else {}


@dataclass(frozen=True)
class TableSink:
    """It stays with the coordinator. Tasks write through `for_tasks`."""

    for_tasks: FolderSink
    table: TableWrite

    has_parts: ClassVar[bool] = True
    modules: ClassVar[Sequence[str]] = FolderSink.modules

    @property
    def path(self) -> str:
        return self.for_tasks.path

    def check(self, job: Job, inputs: Sequence[Entry] = ()) -> None:
        self._check_state(self.table.before, self.table.foreign)
        if self.table.mode in ("overwrite", "overwrite_partitions"):
            entries = [Entry(join(self.path, name), 1, "") for name in self.table.foreign]
            refuse_table_input(output_store(job, self.path), self.path, entries, {})
            _refuse_links(self.path, entries)
        if self.table.deleted:
            example = join(self.path, min(self.table.deleted))
            log.warning("%s has been deleted, so the manifest will no longer list such parts.", example)

    def prepare(self, job: Job, output: Output, segment_bytes: Sequence[int] = ()) -> "TableSink":
        manifest = self.table.before.manifest
        if manifest and manifest.parts and self.table.mode != "overwrite":
            held = manifest.layout.get("format")
            if held != (written := output.layout().get("format")):
                raise UsageError(
                    f"{self.path} holds {held or 'other'} files, and this run writes {written}. Give "
                    'output_format, or mode="overwrite".'
                )
        return replace(self, for_tasks=self.for_tasks.prepare(job, output, segment_bytes))

    def open(self, context: Context, number: int, index: int | None = None) -> Writer:
        return self.for_tasks.open(context, number, index)

    def write(self, context: Context, number: int, blocks: Iterator["Spans"]) -> list[Written]:
        return self.for_tasks.write(context, number, blocks)

    def commit(
        self,
        job: Job,
        written: Sequence[Written],
        inputs: Sequence[Entry] = (),
        input_paths: Sequence[str] = (),
    ) -> Committed:
        own = self.for_tasks.manifest_of(written, inputs)
        overlaps = overlaps_with(job.environment, self.path)
        found = overlaps.below_output_folder(inputs)
        read = {name: entry.version for name, entry in found if not has_hidden_step(name)}
        reads_table = bool(read) or any(
            overlaps.below_output(as_folder(path)) is not None for path in input_paths
        )
        is_append = self.table.mode == "append"
        write = Write(
            id=job.run_id,
            mode=self.table.mode or "overwrite",
            layout=own.layout,
            job_id=self.table.job_id if is_append else None,
            appended={entry.path: entry.version for entry in inputs if is_append and self.table.job_id},
        )
        staged = [one.staged for one in written if one.staged]
        commit_folder(
            job, self.path, staged, lambda state: self._change(state, own, write, read, reads_table), read
        )
        return Committed.of(staged)

    def _check_state(self, state: FolderState, foreign: dict[str, str]) -> None:
        """Raises unless this job's files can stand beside those that it leaves."""
        table = self.table
        if MANIFEST in state.versions and not state.manifest:
            raise StorageError(
                f"{self.path} holds another program's {MANIFEST}. Remove it, or write elsewhere."
            )
        filled = [part.name for part in state.manifest.parts if part.rows] if state.manifest else []
        names = [
            name for name in [*filled, *foreign] if name not in table.deleted and not has_hidden_step(name)
        ]
        if names and table.mode is None:
            raise needs_mode(self.path)
        for name in names if table.mode != "overwrite" and table.partitioning is not None else ():
            if (columns := tuple(folder_values(name))) != table.partition_names:
                raise UsageError(
                    f"{join(self.path, name)} is partitioned by {', '.join(columns) or 'nothing'}, and this "
                    f"run's files by {', '.join(table.partition_names) or 'nothing'}. Give the table's own "
                    'partition_by, or mode="overwrite".'
                )

    def _change(
        self, state: FolderState, own: Manifest, write: Write, read: dict[str, str], reads_table: bool
    ) -> Change:
        """Returns the table with this job's parts, whatever other jobs have committed since it began."""
        table = self.table
        self._check_state(state, {})
        if any(path in write.appended for path in _appended(state.manifest, write.job_id)):
            raise Contested(f"Another try of this job has just appended to {self.path}. Run it again.")
        partitions = {_partition(part.name) for part in own.parts}

        def is_replaced(name: str) -> bool:
            if table.mode == "overwrite_partitions":
                return _partition(name) in partitions
            return table.mode != "append"

        writes, parts = _writes_and_parts(state.manifest)
        appends = {one.id for one in writes if one.mode == "append"}
        kept = []
        for part in parts:
            is_unseen = part.name not in table.before.listed and part.name not in read
            if part.name in table.deleted or not part.rows:
                continue
            if not is_replaced(part.name) or (is_unseen and part.write in appends):
                kept.append(part)
            elif is_unseen and reads_table:
                raise unread_parts(self.path)
        seen = table.foreign | read
        foreign = {
            name: version for name, version in seen.items() if name not in state.listed and is_replaced(name)
        }
        if table.mode != "append":
            foreign |= {name: version for name, version in table.foreign.items() if name in _SUMMARIES}
        self._check_read(state, read, {*state.listed.difference(part.name for part in kept), *foreign})

        # Rows that were appended may live on in parts that replaced theirs, so a rerun must still skip them.
        forgets = table.mode == "overwrite" and not reads_table
        live = {part.write for part in kept}
        writes = [
            one if one.id in live else replace(one, layout={})
            for one in writes
            if one.id in live or (one.appended and not forgets)
        ]
        parts = kept + [replace(part, write=write.id) for part in own.parts]
        manifest = replace(own, parts=parts, rows=sum(part.rows for part in parts))
        if writes or table.partitioning or table.mode == "append":
            partition_by = list((table.partitioning or {}).values())
            manifest = replace(
                manifest, version=TABLE_VERSION, partition_by=partition_by, writes=[*writes, write]
            )
        return Change(manifest, foreign)

    def _check_read(self, state: FolderState, read: dict[str, str], replaced: set[str]) -> None:
        """Every file of the table that the job read must be replaced now, and not by another job before."""
        for name, version in read.items():
            if state.is_dead(name, version) or (
                name in self.table.before.listed and name not in state.listed
            ):
                raise unread_parts(self.path)
            if name not in replaced:
                raise UsageError(
                    f"{join(self.path, name)} was read, but this run writes no rows to its partition, so its "
                    'rows would be in the table twice. Use mode="overwrite", or leave it out of the input.'
                )


def _is_data(name: str) -> bool:
    """Summaries count, so that they are replaced with the files that they list. Our own manifest does not."""
    folder, _, file = name.rpartition("/")
    if file in _SUMMARIES:
        return name != MANIFEST and not has_hidden_step(f"{folder}/file")
    return not has_hidden_step(name) and not is_document(f"/{name}")


def _partition(name: str) -> tuple[tuple[str, str | None], ...]:
    """The same for every spelling of a partition's folder: programs escape different characters."""
    return tuple(folder_values(name).items())


def _appended(manifest: Manifest | None, job_id: str | None) -> dict[str, str]:
    writes = manifest.writes if manifest and job_id else []
    return {path: version for one in writes if one.job_id == job_id for path, version in one.appended.items()}


def _writes_and_parts(manifest: Manifest | None) -> tuple[list[Write], list[Part]]:
    """A plain folder is a table of one write."""
    if manifest is None:
        return [], []
    if manifest.version != PLAIN_VERSION:
        return manifest.writes, manifest.parts
    write = Write(id=manifest.commit or "first", mode="overwrite", layout=manifest.layout)
    return [write], [replace(part, write=write.id) for part in manifest.parts]


def _refuse_links(folder: str, entries: Sequence[Entry]) -> None:
    """Deleting through a link to a folder would delete files that are not the table's."""
    below = {above for entry in entries for above in ancestors(entry.path) if len(above) > len(folder)}
    for link in sorted(path for path in below if os.path.islink(path.rstrip("/"))):
        raise UsageError(
            f"{link} is a link to another folder, whose files this run would delete. Remove the link from "
            f"{parent(link)}, or write elsewhere."
        )

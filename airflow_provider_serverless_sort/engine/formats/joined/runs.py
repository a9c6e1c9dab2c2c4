"""Reads the starts of an input's files, and cuts them into runs that are read alike."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from ...execution import Job
from ...options import JobOptions
from ..parquet.inspection import Footers
from ..protocols import Files
from ..text.expansion import expand, expand_start, needs_expanding
from ..text.input import TextInput
from ..text.inspection import encoding_of
from ..text.scanner import TextKind
from .grouping import alike_runs


def find_runs(
    job: Job, files: Files, formats: Sequence[str], options: JobOptions, tasks: int, is_preview: bool = False
) -> tuple[list[Footers | TextInput], float]:
    """`formats` has each file's format. A preview expands only the start of one file, and leaves out other
    files that need expanding. Also returns how many times larger the whole input is than the runs."""
    runs: list[Footers | TextInput] = []
    stored = skipped = 0.0
    has_previewed = False
    is_alone = len(set(formats)) == 1 and options.schema is None
    for name, numbers in groupby(range(len(formats)), formats.__getitem__):
        own = _some(files, list(numbers))
        stored += sum(entry.size for entry in own.entries)
        if name == "parquet":
            runs.append(Footers(job, own, options))
            continue
        kind: TextKind = "csv" if name == "csv" else "jsonl"
        encoding = encoding_of(kind, own, options)
        unsplittable = [
            entry for entry in own.entries if entry.size and needs_expanding(entry, own, encoding)
        ]
        if is_preview and unsplittable:
            skipped += sum(entry.size for entry in own.entries)
            if has_previewed:
                continue
            source, share = expand_start(job, unsplittable[0], encoding)
            sources = [source] if source.size else []
            skipped -= unsplittable[0].size * share
            has_previewed = True
        else:
            sources = expand(job, own, encoding, tasks)
        runs += alike_runs(job, kind, own, sources, options, is_alone)
    return runs, stored / max(stored - skipped, 1)


def _some(files: Files, numbers: list[int]) -> Files:
    """The first bytes are those of the whole input, and say nothing of later files."""
    entries = [files.entries[number] for number in numbers]
    values = [files.folder_values[number] for number in numbers]
    some = replace(files, entries=entries, folder_values=values)
    has_first = not any(entry.size for entry in files.entries[: numbers[0]])
    return some if has_first else replace(some, head=b"", compression=None)

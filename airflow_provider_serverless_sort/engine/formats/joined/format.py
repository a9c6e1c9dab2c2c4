"""Every conversion as one format. Every job imports this module, so it loads PyArrow only when used."""

from dataclasses import dataclass, replace

from ...execution import Job
from ...options import JobOptions
from .. import conversion
from ..parquet.format import Parquet
from ..protocols import Files, Format, Input, Target
from ..text.format import Text

#: The formats whose records have columns.
TABULAR = ("csv", "jsonl", "parquet")


def _has_same_columns(files: Files, options: JobOptions) -> bool:
    """Whether neither the options nor any folders add, remove or retype a column."""
    return (
        not (options.columns or options.partition_by or any(files.folder_values)) and options.schema is None
    )


@dataclass
class Joined(Format):
    #: The format of each file, and that of the output.
    sources: list[Format]
    output: Format
    #: For a CSV output.
    delimiter: bytes | None

    keeps_bytes = False
    extensions = ()
    modules = (
        *Text.modules,
        *Parquet.modules,
        f"{__package__}.input",
        f"{__package__}.surveying",
        f"{__package__}.text_parts",
        f"{__package__}.parquet_part",
        f"{conversion.__name__}.input",
    )

    def __post_init__(self) -> None:
        self.name = self.sources[0].name

    def _by_format(self, files: Files) -> list[tuple[Format, Files]]:
        formats = {source.name: source for source in self.sources}
        pairs = list(zip(files.entries, self.sources, strict=True))
        return [
            (one, replace(files, entries=[entry for entry, source in pairs if source is one]))
            for one in formats.values()
        ]

    def estimated_size(self, files: Files) -> int:
        return sum(one.estimated_size(own) for one, own in self._by_format(files))

    def expands(self, files: Files, options: JobOptions) -> bool:
        return any(one.expands(own, options) for one, own in self._by_format(files))

    def surveys(self, files: Files, options: JobOptions) -> bool:
        has_text = any(source.name != "parquet" for source in self.sources)
        return has_text and not self._may_sort_as_text(files, options)

    def _may_sort_as_text(self, files: Files, options: JobOptions) -> bool:
        """CSV of one header that becomes a plain Parquet output is read once, and converted by reducers."""
        is_csv = all(source.name == "csv" for source in self.sources)
        return (
            is_csv
            and self.output.name == "parquet"
            and bool(options.key)
            and _has_same_columns(files, options)
        )

    def inspect(self, job: Job, files: Files, options: JobOptions, tasks: int) -> Input:
        return self._inspect(job, files, options, tasks, is_preview=False)[0]

    def preview(self, job: Job, files: Files, options: JobOptions) -> tuple[Input, float]:
        return self._inspect(job, files, options, 1, is_preview=True)

    def _inspect(
        self, job: Job, files: Files, options: JobOptions, tasks: int, is_preview: bool
    ) -> tuple[Input, float]:
        from ..conversion.input import CsvForParquet
        from ..parquet.budget import ParquetBudget
        from ..text.input import TextInput
        from ..text.inspection import inspect_text
        from .inspection import Inspection, Writing
        from .runs import find_runs

        ParquetBudget(job.limits.memory).require_arrow()
        runs, scale = find_runs(job, files, [one.name for one in self.sources], options, tasks, is_preview)
        texts = [run for run in runs if isinstance(run, TextInput)]
        if len(runs) == len(texts) <= 1:
            is_direct = self._may_sort_as_text(files, options)
            if is_direct or (
                texts and self._changes_nothing(texts[0].table.dialect.delimiter, files, options)
            ):
                text = inspect_text(job, "csv", files, list(texts[0].sources) if texts else [], options)
                return CsvForParquet.of(job, text, options) if is_direct else text, scale
        inspection = Inspection(job, files, runs, Writing(self.output.name, self.delimiter), options)
        return inspection.input(tasks, is_preview), scale

    def _changes_nothing(self, delimiter: bytes, files: Files, options: JobOptions) -> bool:
        """Whether CSV is to get only a delimiter that it has, so that its records can stay as they are."""
        return delimiter == self.delimiter and _has_same_columns(files, options)

    def target(self, path: str, has_parts: bool, files: Files, options: JobOptions) -> Target:
        target = self.output.target(path, has_parts, files, options)
        suffixes = {"csv": ".tsv" if self.delimiter == b"\t" else ".csv", "jsonl": ".jsonl"}
        return replace(target, suffix=suffixes.get(self.output.name, ""))

"""Columns that exist only as `name=value` folders. A sort cannot read them, so it must not lose them."""

from collections.abc import Mapping

from ..errors import DataError, UsageError
from ..formats.text.expansion import blocks_of
from ..formats.text.header import read_top
from ..formats.text.inspection import Files
from ..formats.text.scanner import Dialect
from ..formats.text.table import terminated, usual_line_end
from ..keys.columns import loose, shown
from ..options import Format, SortOptions
from ..storage import Access, Entry, open_store


def check_partition_columns(
    columns: Mapping[str, Entry],
    files: Files,
    options: SortOptions,
    access: Access,
    output_format: Format | None,
) -> None:
    """Raises if a key or a Parquet output needs one of `columns`, and the files do not hold it themselves.

    Each column comes with a file that is in one of its folders. Text output keeps its records as they are.
    """
    keys = {loose(name) for name, _ in options.order}
    for name, entry in columns.items():
        is_key = loose(name) in keys
        if (is_key or output_format == "parquet") and not _holds(entry, name, files, options, access):
            problem = "cannot be a key" if is_key else "would be missing from the output"
            raise UsageError(
                f"The partition column {shown(name)} is only in folder names, as in {entry.path}, so it "
                f"{problem}. Sort each partition's folder by itself, or write the column into the files."
            )


def _holds(entry: Entry, column: str, files: Files, options: SortOptions, access: Access) -> bool:
    store = open_store(entry.path, access)
    if files.format == "parquet":
        from ..formats.parquet.reading import StoredFile

        return loose(column) in map(loose, StoredFile(store, entry).schema.logical.names)
    with store.open(entry) as file:
        head = next(blocks_of(file, entry.path), b"")
    if files.ordered_encoding:
        head = head.decode(files.ordered_encoding, "replace").encode()
    if files.format == "jsonl":
        return f'"{column}"'.casefold() in head.decode(errors="replace").casefold()
    escape = options.escape.encode() if options.escape else None
    line_end = usual_line_end(head, escape)
    dialect = Dialect("csv", (options.delimiter or "").encode(), escape, line_end=line_end)
    try:
        top = read_top(terminated(head, line_end), dialect, [column], options.header, entry.path)
    except (DataError, UsageError):
        # No header has this name.
        return False
    return top is not None and loose(column) in map(loose, top.names or ())

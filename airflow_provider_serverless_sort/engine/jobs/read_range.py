"""Reads the rows of a sorted folder whose first key is in a range, fetching only what may hold them."""

import os
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..environment import Environment
from ..errors import AccessDenied, DataError, NotFound
from ..formats.registry import format_named
from ..storage import Access, find_inputs, join, normalise, open_store
from ..storage.manifest import Manifest, read_manifest
from ..storage.paths import as_folder


def read_range(
    folder: str | os.PathLike[str], low: Any, high: Any, *, environment: Environment | None = None
) -> Any:
    """Returns an Arrow table of the rows whose first key is from `low` to `high`, ends included, in order.

    None leaves an end open. Rows whose key is missing are in no range. In a table, the rows come partition
    by partition, and those of each append after the earlier ones.
    """
    folder = as_folder(normalise(folder))
    access = (environment or Environment()).output_access
    store = open_store(folder, access)
    manifest = read_manifest(store, folder)
    if manifest is None:
        raise NotFound(f"{folder} has no _manifest.json. read_range reads a folder that a sort wrote.")
    if "format" not in manifest.layout:
        raise DataError(f"{folder} was not written by a sort, so read_range cannot tell where its keys lie.")
    # A role that may read objects but not list them cannot see added files by any means.
    with suppress(AccessDenied):
        _refuse_added_files(folder, manifest, access)
    groups = manifest.sorted_groups()
    if len({_first_key(layout) for layout, _ in groups}) > 1:
        raise DataError(f"The parts of {folder} were sorted by different keys. Sort it into a new folder.")
    tables = [
        format_named(layout["format"]).read_range(
            store, folder, replace(manifest, layout=layout, parts=parts), low, high
        )
        for layout, parts in groups
        if parts
    ]
    if len(tables) == 1:
        return tables[0]
    import pyarrow as pa

    try:
        return pa.concat_tables(tables, promote_options="permissive") if tables else pa.table({})
    except pa.ArrowException as error:
        raise DataError(f"The runs that wrote {folder} gave a column different types: {error}") from None


def _first_key(layout: dict[str, Any]) -> object:
    return layout["keys"][0]["name"].casefold() if layout.get("keys") else layout.get("key_level")


def _refuse_added_files(folder: str, manifest: Manifest, access: Access) -> None:
    parts = {join(folder, part.name) for part in manifest.parts}
    for entry in find_inputs(folder, access):
        if entry.path not in parts:
            raise DataError(
                f"{entry.path} was added after {folder} was sorted, so a range would miss its rows. "
                "Sort the folder into a new one and read that, or move the file away."
            )

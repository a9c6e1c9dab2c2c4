"""Reads the rows of a sorted folder whose first key is in a range, fetching only what may hold them."""

import os
from contextlib import suppress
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

    None leaves an end open. Rows whose key is missing are in no range.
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
    return format_named(manifest.layout["format"]).read_range(store, folder, manifest, low, high)


def _refuse_added_files(folder: str, manifest: Manifest, access: Access) -> None:
    parts = {join(folder, part.name) for part in manifest.parts}
    for entry in find_inputs(folder, access):
        if entry.path not in parts:
            raise DataError(
                f"{entry.path} was added after {folder} was sorted, so a range would miss its rows. "
                "Sort the folder into a new one and read that, or move the file away."
            )

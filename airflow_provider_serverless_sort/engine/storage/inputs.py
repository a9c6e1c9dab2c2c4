"""From what a user names (files, folders, globs) to the files to read."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice

from ..errors import AccessDenied, InputChanged, NotFound, UsageError
from .access import Access
from .manifest import INTENT, MANIFEST, read_intent, read_manifest
from .paths import as_folder, basename, encodable, join, normalise, parent
from .registry import open_store
from .store import Entry, Store

log = logging.getLogger(__name__)

MAX_FILES = 200_000

_WILDCARD = re.compile(r"[*?[]")
_HIDDEN = ("_", ".")

_Path = str | os.PathLike[str]


def find_inputs(input_path: _Path | Sequence[_Path], access: Access, output_path: str = "") -> list[Entry]:
    """The files to read, in the order given and then by name.

    A file that is named must exist, while a folder or a glob may hold none. If `output_path` is a folder
    inside an input folder, it is passed over, so that a second run does not read the first one's result.
    """
    given = (
        input_path if isinstance(input_path, Sequence) and not isinstance(input_path, str) else [input_path]
    )
    _check_count(len(given))
    searches = [_Search(open_store(path, access), path, output_path) for path in map(normalise, given)]
    remote = next((search.store for search in searches if search.store.remote), None)
    found = remote.each(_Search.files, searches) if remote else map(_Search.files, searches)
    entries = [entry for files in found for entry in files]
    _check_count(len(entries))
    return entries


def _check_count(files: int) -> None:
    if files > MAX_FILES:
        raise UsageError(
            f"The input has more than {MAX_FILES:,} files. Join small ones, or sort fewer at once."
        )


def _is_folder(entry: Entry) -> bool:
    return entry.path.endswith("/")


class _Search:
    """The files that one path stands for."""

    def __init__(self, store: Store, path: str, output_path: str) -> None:
        self.store, self._path, self._output_path = store, path, output_path

    def files(self) -> list[Entry]:
        try:
            return [self.store.stat(self._path)]
        except (NotFound, AccessDenied) as error:
            # S3 denies that a key is missing to those who may list only some prefixes.
            try:
                found = self._expand(self._path)
            except AccessDenied:
                if isinstance(error, NotFound):
                    raise
                found = None
            if found is None:
                raise
        return sorted(set(found), key=lambda entry: encodable(entry.path))

    def _expand(self, path: str) -> list[Entry] | None:
        """The files of a folder or a glob, or None if `path` is neither."""
        if self._folder_exists(as_folder(path)):
            return self._walk([as_folder(path)])
        if wildcard := _WILDCARD.search(path):
            folder = parent(path[: wildcard.end()])
            matches = list(self._match(folder, path[len(folder) :].split("/")))
            files = [entry for entry in matches if entry.size]
            return files + self._walk([entry.path for entry in matches if _is_folder(entry)])
        return [] if self.store.remote and path.endswith("/") else None

    def _folder_exists(self, folder: str) -> bool:
        return any(self.store.scan(folder)) if self.store.remote else os.path.isdir(folder)

    def _children(self, folder: str, prefix: str = "") -> list[Entry]:
        children = list(islice(self.store.scan(folder, prefix), MAX_FILES + 1))
        _check_count(len(children))
        return [child for child in children if child.path != self._output_path or not _is_folder(child)]

    def _match(self, folder: str, patterns: list[str]) -> Iterator[Entry]:
        """What a glob matches, one level at a time, so that only folders that can match are listed."""
        pattern, *rest = patterns
        if not pattern or patterns == ["**"]:
            yield from self._match(folder, rest) if rest else [Entry(folder, 0, "")]
            return
        if pattern == "**":
            yield from self._match(folder, rest)
            pattern, rest = "*", patterns
        children = self._children(folder, _WILDCARD.split(pattern, 1)[0])
        matches = [child for child in children if basename(child.path) == pattern != "*"] or [
            child
            for child in children
            if fnmatchcase(name := basename(child.path), pattern)
            and (pattern.startswith(_HIDDEN) or not name.startswith(_HIDDEN))
        ]
        for match in matches:
            if not rest:
                yield match
            elif _is_folder(match):
                yield from self._match(match.path, rest)

    def _walk(self, folders: list[str]) -> list[Entry]:
        files: list[Entry] = []
        while folders:
            level = [entry for entries in self.store.each(self._contents, folders) for entry in entries]
            files += [entry for entry in level if not _is_folder(entry)]
            folders = [entry.path for entry in level if _is_folder(entry)]
            _check_count(len(files) + len(folders))
        return files

    def _contents(self, folder: str) -> list[Entry]:
        """A folder's manifest's parts if it has one, or else whatever in it is not hidden or empty."""
        children = {child.path: child for child in self._children(folder)}
        visible = {path for path in children if not basename(path).startswith(_HIDDEN)}
        for path in children:
            if INTENT.fullmatch(basename(path)):
                visible -= {join(folder, name) for name in read_intent(self.store, path)}
        manifest = read_manifest(self.store, folder) if join(folder, MANIFEST) in children else None
        if manifest is None:
            return [children[path] for path in visible if children[path].size or path.endswith("/")]
        sizes = {join(folder, part.name): part.bytes for part in manifest.parts}
        for path, size in sizes.items():
            if path not in children or children[path].size != size:
                raise InputChanged(
                    f"{path} is missing, or is not the part that {MANIFEST} lists. If that is on purpose, "
                    f"name the files with a glob: {folder}part-*"
                )
        if others := visible - sizes.keys():
            log.warning("Passing over %d files that %s does not list: %s", len(others), MANIFEST, min(others))
        # A result with no rows is still an input.
        parts = [children[path] for path in sizes]
        return [part for part in parts if part.size] or parts[:1]

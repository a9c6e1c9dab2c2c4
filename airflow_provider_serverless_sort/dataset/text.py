"""Reading files as text: by line, or whole."""

import codecs
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

from ..engine.errors import DataError, UsageError
from ..engine.storage import Entry, Store, read_chunks
from .sources import Range, codec_of, expanded, read_size

_BOM = "\N{ZERO WIDTH NO-BREAK SPACE}"
#: Lines are made this many bytes at a time, so that they are still in the cache when they are used.
_STEP = 64 * 1024


@dataclass(frozen=True)
class Text:
    encoding: str
    errors: str

    @classmethod
    def checked(cls, encoding: str, errors: str) -> "Text":
        try:
            "".encode(encoding), "\n".encode(encoding), codecs.lookup_error(errors)
        except (LookupError, TypeError) as error:
            raise UsageError(f"Cannot read text with {encoding=} and {errors=}: {error}.") from None
        return cls(codecs.lookup(encoding).name.removesuffix("-sig"), errors)

    def splittable(self, entry: Entry) -> bool:
        return not codec_of(entry) and "\n".encode(self.encoding) == b"\n"

    def read_lines(self, store: Store, part: Range, progress: Callable[[float], None]) -> Iterator[list[str]]:
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(self.encoding)(self.errors), True)
        unfinished: list[str] = []
        at_top = part.start == 0
        with self._decoding(part.entry):
            for data in chain(_steps(store, part, progress), [b""]):
                text = decoder.decode(data, final=not data)
                if at_top and text:
                    text, at_top = text.removeprefix(_BOM), False
                lines = text.split("\n")
                unfinished.append(lines[0])
                if len(lines) > 1:
                    lines[0] = "".join(unfinished)
                    unfinished = [lines.pop()]
                    yield lines
        if last := "".join(unfinished):
            yield [last]

    def read_whole(
        self, store: Store, part: Range, progress: Callable[[float], None]
    ) -> list[list[tuple[str, str]]]:
        [[(path, content)]] = read_whole(store, part, progress)
        with self._decoding(part.entry):
            return [[(path, content.decode(self.encoding, self.errors).removeprefix(_BOM))]]

    @contextmanager
    def _decoding(self, entry: Entry) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            reason = getattr(error, "reason", error)
            raise DataError(
                f"{entry.path} is not {self.encoding} text ({reason}). Give its encoding, such as "
                'encoding="cp1252" or "utf-16", or use errors="replace".'
            ) from None


def read_whole(store: Store, part: Range, progress: Callable[[float], None]) -> list[list[tuple[str, bytes]]]:
    with expanded(store, part.entry) as file:
        return [[(part.entry.path, file.read())]]


def _steps(store: Store, part: Range, progress: Callable[[float], None]) -> Iterator[bytes]:
    """The bytes of the lines that start in a range."""
    entry = part.entry
    if codec_of(entry):
        with expanded(store, entry) as file:
            while data := file.read(_STEP):
                progress(0.0)
                yield data
        return
    start = _line_start(store, entry, part.start, part.end)
    if start >= part.end:
        return
    end, done = _line_start(store, entry, part.end, entry.size), 0
    for view in read_chunks(store, entry, start, end, read_size(store)):
        for at in range(0, len(view), _STEP):
            progress((done + at) / (end - start))
            yield bytes(view[at : at + _STEP])
        done += len(view)


def _line_start(store: Store, entry: Entry, offset: int, limit: int) -> int:
    """Where the first line at or after `offset` starts, or `limit` if none does before it."""
    at, size = offset - 1, _STEP
    while 0 < offset < limit and at < limit:
        if (found := store.read(entry.path, at, min(at + size, limit), entry.version).find(b"\n")) >= 0:
            return at + found + 1
        at, size = at + size, min(2 * size, read_size(store))
    return limit if offset else 0

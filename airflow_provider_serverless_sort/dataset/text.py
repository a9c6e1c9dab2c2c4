"""Reading files as text: by line, or whole."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

from ..engine.errors import DataError, UsageError
from ..engine.storage import Entry, read_chunks
from ..engine.storage.compression import peek, split_extension
from ..engine.storage.signatures import SIGNATURE_BYTES, codec_of, refuse_container
from .sources import OpenRange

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
            "\n".encode(encoding)
            codecs.lookup_error(errors)
        except (LookupError, TypeError) as error:
            raise UsageError(f"Cannot read text with {encoding=} and {errors=}: {error}.") from None
        return cls(codecs.lookup(encoding).name.removesuffix("-sig"), errors)

    def splittable(self, entry: Entry) -> bool:
        return not split_extension(entry.path)[1] and "\n".encode(self.encoding) == b"\n"

    def read_lines(self, source: OpenRange) -> Iterator[list[str]]:
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(self.encoding)(self.errors), True)
        unfinished: list[str] = []
        at_top = source.start == 0
        with self._decoding(source.entry):
            for data in chain(_steps(source), [b""]):
                text = decoder.decode(data, final=not data)
                if at_top and text:
                    text = text.removeprefix(_BOM)
                    at_top = False
                lines = text.split("\n")
                unfinished.append(lines[0])
                if len(lines) > 1:
                    lines[0] = "".join(unfinished)
                    unfinished = [lines.pop()]
                    yield lines
        if last := "".join(unfinished):
            yield [last]

    def read_whole(self, source: OpenRange) -> list[list[tuple[str, str]]]:
        path = source.entry.path
        with source.decompressed() as file:
            content = file.read()
        refuse_container(content, path)
        with self._decoding(source.entry):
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


def read_whole(source: OpenRange) -> list[list[tuple[str, bytes]]]:
    """Any file's bytes. They are decompressed, once, only if the file is named as compressed."""
    with source.decompressed(layers=int(bool(split_extension(source.entry.path)[1]))) as file:
        return [[(source.entry.path, file.read())]]


def _steps(source: OpenRange) -> Iterator[bytes]:
    """Yields the bytes of the lines that start in a range."""
    entry = source.entry
    if not split_extension(entry.path)[1]:
        plain = _plain_steps(source)
        # A file's first range reads its first bytes anyway.
        first = b"" if source.start else next(plain, b"")
        head = first
        if source.start or (len(first) < SIGNATURE_BYTES and source.end < entry.size):
            head = source.store.read(entry.path, 0, min(entry.size, SIGNATURE_BYTES), entry.version)
        if not codec_of(head):
            refuse_container(head, entry.path)
            yield from filter(None, chain([first], plain))
            return
    # A compressed file cannot be cut, so all its lines belong to its first range.
    if source.start == 0:
        with source.decompressed() as file:
            refuse_container(peek(file), entry.path)
            while data := file.read(_STEP):
                source.progress(0.0)
                yield data


def _plain_steps(source: OpenRange) -> Iterator[bytes]:
    entry = source.entry
    start = _line_start(source, source.start, source.end)
    if start >= source.end:
        return
    end = _line_start(source, source.end, entry.size)
    done = 0
    for view in read_chunks(source.store, entry, start, end, source.read_size):
        for at in range(0, len(view), _STEP):
            source.progress((done + at) / (end - start))
            yield bytes(view[at : at + _STEP])
        done += len(view)


def _line_start(source: OpenRange, offset: int, limit: int) -> int:
    """Returns where the first line at or after `offset` starts, or `limit` if none does before it."""
    at = offset - 1
    size = _STEP
    while 0 < offset < limit and at < limit:
        data = source.store.read(source.entry.path, at, min(at + size, limit), source.entry.version)
        if (found := data.find(b"\n")) >= 0:
            return at + found + 1
        at += size
        size = min(2 * size, source.read_size)
    return limit if offset else 0

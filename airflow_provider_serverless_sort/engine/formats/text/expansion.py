"""Copies text that cannot be split (compressed, or in another encoding) to scratch as plain UTF-8."""

import codecs
import zlib
from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from itertools import accumulate, chain, groupby, islice
from typing import BinaryIO

from ...errors import DataError
from ...execution import Context, Job, Phase
from ...memory import MemoryBudget
from ...sinks import ScratchWriter
from ...storage import Entry, Store, join, open_store
from ...storage.checksums import BlockChecksums
from ...storage.compression import decompressed, split_extension
from ..protocols import Files, Role
from .sources import Source

_BLOCK = 2**20
#: Opening a file is as much work as expanding about this many bytes.
_FILE_COST = 32 * 1024
_FETCHED_TOGETHER = 32
_PREVIEW_BLOCKS = 16
_MARKS = {
    "utf-32": {codecs.BOM_UTF32_LE: "utf-32-le", codecs.BOM_UTF32_BE: "utf-32-be"},
    "utf-16": {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"},
}


def byte_order(encoding: str, head: bytes) -> str:
    """The encoding with its byte order spelled out, so that the mark is kept as part of the text."""
    marks = _MARKS.get(encoding)
    if not marks:
        return encoding
    return next((name for mark, name in marks.items() if head.startswith(mark)), f"{encoding}-le")


def marked_encoding(head: bytes) -> str | None:
    return next((name for name, marks in _MARKS.items() if head.startswith(tuple(marks))), None)


def recode(text: bytes | memoryview, encoding: str) -> bytes:
    """Expanded text in its file's own encoding again."""
    return str(text, "utf-8", "surrogatepass").encode(encoding, _errors(encoding))


def decode(text: bytes, encoding: str) -> bytes:
    """The opposite of `recode`."""
    return text.decode(encoding, _errors(encoding)).encode("utf-8", "surrogatepass")


def _errors(encoding: str) -> str:
    return "surrogatepass" if encoding.startswith("utf-") else "surrogateescape"


def blocks_of(
    file: BinaryIO, path: str, size: int = _BLOCK, memory: MemoryBudget | None = None
) -> Iterator[bytes]:
    """A file's bytes, decompressed if its extension says so."""
    with decompressed(file, path, memory) as stream:
        while block := stream.read(size):
            yield block


def _as_utf8(blocks: Iterator[bytes], encoding: str, path: str) -> Iterator[bytes]:
    first = next(blocks, b"")
    encoding = byte_order(encoding, first)
    decoder, read, rewritten = codecs.getincrementaldecoder(encoding)(_errors(encoding)), 0, 0
    try:
        for block in chain([first], blocks, [b""]):
            text = decoder.decode(block, not block).encode("utf-8", "surrogatepass")
            read, rewritten = zlib.crc32(block, read), zlib.crc32(recode(text, encoding), rewritten)
            yield text
    except UnicodeError as error:
        raise DataError(f"{path} is not {encoding} text: {error}. Check the encoding.") from None
    if read != rewritten:
        raise DataError(
            f"{path} would not come out byte for byte from {encoding}. Convert it to UTF-8 first."
        )


def expand_files(context: Context, how: tuple[str | None, Role], entries: list[Entry]) -> list[Source]:
    """Expands files one after another into one scratch file, and gives each one's text there."""
    encoding, role = how
    opener = role.stores_in_task(context)
    total, done = sum(entry.size + _FILE_COST for entry in entries), 0
    sources: list[Source] = []

    def fetch(entry: Entry) -> BinaryIO:
        store: Store = opener(entry.path)
        return (
            BytesIO(store.read(entry.path, version=entry.version))
            if entry.size <= _BLOCK
            else store.open(entry)
        )

    with ScratchWriter(context, "text") as writer:
        together = max(1, min(_FETCHED_TOGETHER, MemoryBudget(context.memory).shuffle // _BLOCK // 4))
        for first in range(0, len(entries), together):
            some = entries[first : first + together]
            store = opener(some[0].path)
            for entry, file in zip(some, store.overlap(fetch, some), strict=True):
                blocks = blocks_of(file, entry.path, memory=MemoryBudget(context.memory))
                start = writer.tell()
                checksums = BlockChecksums()
                for block in _as_utf8(blocks, encoding, entry.path) if encoding else blocks:
                    writer.write(block)
                    checksums.update(block)
                    context.progress((done + file.tell()) / total)
                done += entry.size + _FILE_COST
                size = writer.tell() - start
                sources.append(Source(entry.path, size, None, 0, None, start, checksums.digests()))
    return [replace(source, scratch_path=writer.file.path) for source in sources]


def needs_expanding(entry: Entry, encoding: str | None) -> bool:
    return bool(encoding or split_extension(entry.path)[1])


def expand_start(job: Job, entry: Entry, encoding: str | None) -> tuple[Source, float]:
    """The first few megabytes of a file's text, expanded here and now; and their share of the file."""
    with open_store(entry.path, job.environment.input_access).open(entry) as file:
        blocks = blocks_of(file, entry.path)
        text = b"".join(
            islice(_as_utf8(blocks, encoding, entry.path) if encoding else blocks, _PREVIEW_BLOCKS)
        )
        share = file.tell() / max(entry.size, 1)
    # Whole hundreds of bytes are whole TeraSort records. Any other format passes over a record that is cut.
    text = text if share == 1 else text[: len(text) // 100 * 100]
    job.store.write(path := join(job.folder, "preview"), text)
    return Source(entry.path, len(text), None, scratch_path=path), share


def expand(job: Job, files: Files, encoding: str | None, tasks: int) -> list[Source]:
    """Returns a source for every file that holds any text. Up to `tasks` tasks share the expanding."""
    packed = list(dict.fromkeys(entry for entry in files.entries if needs_expanding(entry, encoding)))
    costs = list(accumulate((entry.size + _FILE_COST for entry in packed), initial=0))
    shares = groupby(
        enumerate(packed), lambda pair: (costs[pair[0]] + costs[pair[0] + 1]) * tasks // (2 * costs[-1])
    )
    groups = [[entry for _, entry in group] for _, group in shares]
    phase = Phase("expand", expand_files, (encoding, files.role), groups, resumable=True)
    copies = dict(zip(packed, chain(*job.run(phase)) if groups else [], strict=True))
    sources: list[Source] = []
    for entry in files.entries:
        source = copies.get(entry) or Source(entry.path, entry.size, entry.version)
        if source.size:
            sources.append(replace(source, base=sources[-1].end if sources else 0))
    return sources

"""Expanding: copying text that cannot be split (compressed, or not UTF-8) to scratch as plain UTF-8."""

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
from ...storage import Entry, join, open_store
from ...storage.checksums import BlockChecksums
from ...storage.compression import decompressed, split_extension
from ...storage.signatures import refuse_container
from ..protocols import Files, Role
from .scanner import TERASORT_RECORD
from .sources import Source

_BLOCK = 2**20
#: Opening a file is as much work as expanding about this many bytes.
_FILE_COST = 32 * 1024
_FETCHED_TOGETHER = 32
_PREVIEW_BLOCKS = 16
_BYTE_ORDER_MARKS = {
    "utf-32": {codecs.BOM_UTF32_LE: "utf-32-le", codecs.BOM_UTF32_BE: "utf-32-be"},
    "utf-16": {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"},
}


def byte_order(encoding: str, head: bytes) -> str:
    """Returns `utf-16-le` for `utf-16`, and so on. Such a codec keeps the byte order mark as text."""
    marks = _BYTE_ORDER_MARKS.get(encoding)
    if not marks:
        return encoding
    return next((name for mark, name in marks.items() if head.startswith(mark)), f"{encoding}-le")


def marked_encoding(head: bytes) -> str | None:
    """The encoding that a UTF-16 or UTF-32 byte order mark shows, if there is one."""
    return next((name for name, marks in _BYTE_ORDER_MARKS.items() if head.startswith(tuple(marks))), None)


def recode(text: bytes | memoryview, encoding: str) -> bytes:
    """Converts UTF-8 text back to its file's own encoding."""
    return str(text, "utf-8", "surrogatepass").encode(encoding, _errors(encoding))


def decode(text: bytes, encoding: str) -> bytes:
    """The opposite of `recode`."""
    return text.decode(encoding, _errors(encoding)).encode("utf-8", "surrogatepass")


def _errors(encoding: str) -> str:
    return "surrogatepass" if encoding.startswith("utf-") else "surrogateescape"


def blocks_of(
    file: BinaryIO, path: str, size: int = _BLOCK, memory: MemoryBudget | None = None
) -> Iterator[bytes]:
    """A file's bytes, decompressed if it is compressed."""
    with decompressed(file, path, memory) as stream:
        while block := stream.read(size):
            yield block


def _as_utf8(blocks: Iterator[bytes], encoding: str | None, path: str) -> Iterator[bytes]:
    """Raises DataError unless `recode` would restore the same bytes. With no `encoding`, changes nothing."""
    if not encoding:
        yield from blocks
        return
    first = next(blocks, b"")
    refuse_container(first, path)
    encoding = byte_order(encoding, first)
    decoder = codecs.getincrementaldecoder(encoding)(_errors(encoding))
    original_crc = recoded_crc = 0
    try:
        for block in chain([first], blocks, [b""]):
            text = decoder.decode(block, not block).encode("utf-8", "surrogatepass")
            original_crc = zlib.crc32(block, original_crc)
            recoded_crc = zlib.crc32(recode(text, encoding), recoded_crc)
            yield text
    except UnicodeError as error:
        raise DataError(f"{path} is not {encoding} text: {error}. Check the encoding.") from None
    if original_crc != recoded_crc:
        raise DataError(
            f"{path} would not come out byte for byte from {encoding}. Convert it to UTF-8 first."
        )


def expand_files(context: Context, how: tuple[str | None, Role], entries: list[Entry]) -> list[Source]:
    """Expands files one after another into one scratch file, and returns where each one's text is."""
    encoding, role = how
    opener = role.stores_in_task(context)
    memory = MemoryBudget(context.memory)
    total = sum(entry.size + _FILE_COST for entry in entries)
    done = 0
    sources: list[Source] = []

    def fetch(entry: Entry) -> BinaryIO:
        store = opener(entry.path)
        if entry.size > _BLOCK:
            return store.open(entry)
        return BytesIO(store.read(entry.path, version=entry.version))

    with ScratchWriter(context, "text") as writer:
        together = max(1, min(_FETCHED_TOGETHER, memory.shuffle // _BLOCK // 4))
        for first in range(0, len(entries), together):
            some = entries[first : first + together]
            store = opener(some[0].path)
            for entry, file in zip(some, store.overlap(fetch, some), strict=True):
                blocks = blocks_of(file, entry.path, memory=memory)
                start = writer.tell()
                checksums = BlockChecksums()
                for block in _as_utf8(blocks, encoding, entry.path):
                    writer.write(block)
                    checksums.update(block)
                    context.progress((done + file.tell()) / total)
                done += entry.size + _FILE_COST
                size = writer.tell() - start
                sources.append(Source(entry.path, size, None, 0, None, start, checksums.digests()))
    return [replace(source, scratch_path=writer.file.path) for source in sources]


def needs_expanding(entry: Entry, files: Files, encoding: str | None) -> bool:
    """Whether a file may be compressed or need recoding. Expanding copies one that turns out not to."""
    return bool(encoding or files.has_unnamed_compression or split_extension(entry.path)[1])


def expand_start(job: Job, entry: Entry, encoding: str | None) -> tuple[Source, float]:
    """Expands a file's first few megabytes in this process. Returns them, and their share of the file."""
    with open_store(entry.path, job.environment.input_access).open(entry) as file:
        blocks = blocks_of(file, entry.path)
        text = b"".join(islice(_as_utf8(blocks, encoding, entry.path), _PREVIEW_BLOCKS))
        share = file.tell() / max(entry.size, 1)
    if share != 1:
        # TeraSort needs whole records. Any other format ignores a last record that is cut short.
        text = text[: len(text) // TERASORT_RECORD * TERASORT_RECORD]
    job.store.write(path := join(job.folder, "preview"), text)
    return Source(entry.path, len(text), None, scratch_path=path), share


def expand(job: Job, files: Files, encoding: str | None, tasks: int) -> list[Source]:
    """Returns a source for every file that holds any text. Up to `tasks` tasks share the expanding."""
    unsplittable = list(
        dict.fromkeys(entry for entry in files.entries if needs_expanding(entry, files, encoding))
    )
    costs = list(accumulate((entry.size + _FILE_COST for entry in unsplittable), initial=0))
    # Each task gets an equal range of the total cost, and the files whose midpoints lie in it.
    shares = groupby(
        range(len(unsplittable)), lambda at: (costs[at] + costs[at + 1]) * tasks // (2 * costs[-1])
    )
    groups = [[unsplittable[at] for at in share] for _, share in shares]
    phase = Phase("expand", expand_files, (encoding, files.role), groups, resumable=True)
    copies = dict(zip(unsplittable, chain(*job.run(phase)) if groups else [], strict=True))
    sources: list[Source] = []
    for entry in files.entries:
        source = copies.get(entry) or Source(entry.path, entry.size, entry.version)
        if source.size:
            sources.append(replace(source, base=sources[-1].end if sources else 0))
    return sources

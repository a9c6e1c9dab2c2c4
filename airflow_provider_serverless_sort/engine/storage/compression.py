"""Compressed text. An input's first bytes say which codec it uses, and an output's extension does."""

import io
import lzma
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, BinaryIO

from ..errors import DataError, SortError, UsageError
from ..memory import MB, MemoryBudget, memory_for_decompressor
from . import bgzf
from .multistream import ZSTD_MODULE, Bz2Reader, MultistreamReader, OverMemoryLimit, XzReader, ZstdReader
from .signatures import SIGNATURE_BYTES, codec_of, is_parquet, is_text

EXTENSIONS = {"gzip": ".gz", "zstd": ".zst", "bz2": ".bz2", "xz": ".xz", "bgzf": ".bgz"}
_CODECS = {extension: codec for codec, extension in EXTENSIONS.items()} | {".gzip": "gzip", ".zstd": "zstd"}
_LIBRARIES = {"gzip": "isal.igzip", "zstd": ZSTD_MODULE, "bz2": "bz2", "xz": "lzma", "bgzf": "isal.igzip"}
_SIGNATURES = {"gzip": b"\x1f\x8b", "zstd": b"\x28\xb5\x2f", "bz2": b"BZh91AY&SY", "xz": b"\xfd7zXZ"}
_SIGNATURES["bgzf"] = _SIGNATURES["gzip"]
_READERS: dict[str, type[MultistreamReader]] = {"zstd": ZstdReader, "bz2": Bz2Reader, "xz": XzReader}
#: A file may be compressed twice, as when Firehose compresses what CloudWatch has.
MOST_LAYERS = 3
#: xz's smallest dictionary, and that of its default preset.
_LEAST_DICTIONARY = 4096
_USUAL_DICTIONARY = 8 * MB
#: xz's encoder takes about this many times its dictionary.
_XZ_OVERHEAD = 12


def split_extension(path: str) -> tuple[str, str | None]:
    """Returns a path's extension in lower case and its codec: `(".csv", "gzip")` for `a.CSV.gz`."""
    extensions = [f".{name}" for name in path.rpartition("/")[2].lower().split(".")[1:]]
    codec = _CODECS.get(extensions[-1]) if extensions else None
    if codec:
        extensions.pop()
    return extensions[-1] if extensions else "", codec


def stored_codec(head: bytes, path: str) -> str | None:
    """The codec of a file that starts with `head`.

    Its name counts only if the bytes look damaged, and to tell BGZF from other gzip.
    """
    named = split_extension(path)[1]
    if codec := codec_of(head):
        return named if (codec, named) == ("gzip", "bgzf") else codec
    if not named or is_parquet(head):
        return None
    is_cut_short = bool(head) and _SIGNATURES[named].startswith(head)
    return named if is_cut_short or not is_text(head) else None


def peek(file: BinaryIO) -> bytes:
    """The first bytes of a file that is at its start, or of a buffered stream, which stays there."""
    if isinstance(file, io.BytesIO):
        return file.getvalue()[:SIGNATURE_BYTES]
    head: bytes = file.peek(SIGNATURE_BYTES)  # type: ignore[attr-defined]
    return head[:SIGNATURE_BYTES]


@contextmanager
def decompressed(
    file: BinaryIO, path: str, memory: MemoryBudget | None = None, layers: int = MOST_LAYERS
) -> Iterator[BinaryIO]:
    """Yields `file`, decompressed up to `layers` times for as long as its first bytes show a codec.

    Raises DataError if it is damaged, and UsageError if decompressing it needs more than `memory` allows.
    """
    codec = None
    try:
        for layer in range(layers):
            head = peek(file)
            inner = codec_of(head) if layer else stored_codec(head, path)
            if not inner:
                break
            codec = inner
            if bgzf.is_bgzf(head):
                file = io.BufferedReader(bgzf.EndChecker(file, path))
            if codec in _READERS:
                file = io.BufferedReader(_READERS[codec](file, memory.decompressor if memory else None))
            else:
                file = import_module(_LIBRARIES[codec]).open(file, "rb")
        yield file
    except (SortError, MemoryError):
        raise
    except OverMemoryLimit as error:
        raise UsageError(
            f"{path} was compressed with a window too large for a worker's memory. Use "
            f"worker_memory={memory_for_decompressor(error.enough)}, or compress it at a lower level."
        ) from None
    except Exception as error:
        # Each library has exceptions of its own for this.
        raise DataError(f"{path} is damaged{f', or is not {codec} data' if codec else ''}: {error}") from None


def compress(data: bytes | memoryview, codec: str, memory: MemoryBudget | None = None) -> bytes:
    """Returns one whole stream. Streams that follow each other in a file read as one.

    The last must be followed by the codec's `file_ending`.
    """
    if codec == "bgzf":
        return bgzf.compress(data)
    settings: dict[str, Any] = {}
    if codec == "gzip":
        settings["mtime"] = 0  # A fixed time in the header gives the same bytes from every attempt.
    elif codec == "xz":
        size = min(len(data), _USUAL_DICTIONARY)  # A dictionary larger than the data gains nothing.
        if memory:
            size = min(size, memory.longest_record // _XZ_OVERHEAD)
        settings["filters"] = [{"id": lzma.FILTER_LZMA2, "dict_size": max(size, _LEAST_DICTIONARY)}]
    packed: bytes = import_module(_LIBRARIES[codec]).compress(data, **settings)
    return packed


def file_ending(codec: str | None) -> bytes:
    """Returns what a file must end with, once, after all that `compress` has returned for it."""
    return bgzf.EOF_BLOCK if codec == "bgzf" else b""

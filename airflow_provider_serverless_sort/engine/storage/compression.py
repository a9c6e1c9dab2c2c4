"""Compressed text, which is known by its file extension."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, BinaryIO

from ..errors import DataError, SortError
from ..records.multistream import Bz2Reader, XzReader

EXTENSIONS = {"gzip": ".gz", "zstd": ".zst", "bz2": ".bz2", "xz": ".xz"}
_CODECS = {extension: codec for codec, extension in EXTENSIONS.items()} | {".gzip": "gzip", ".zstd": "zstd"}
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_LIBRARIES = {"gzip": "isal.igzip", "zstd": _ZSTD, "bz2": "bz2", "xz": "lzma"}


def split_extension(path: str) -> tuple[str, str | None]:
    """A path's own extension in lower case, and the codec that a further one names."""
    parts = path.rpartition("/")[2].lower().split(".")[1:]
    codec = _CODECS.get(f".{parts[-1]}") if parts else None
    parts = parts[:-1] if codec else parts
    return f".{parts[-1]}" if parts else "", codec


def _library(codec: str) -> Any:
    return import_module(_LIBRARIES[codec])


def _open(file: BinaryIO, codec: str) -> BinaryIO:
    if codec == "bz2":
        return io.BufferedReader(Bz2Reader(file))
    if codec == "xz":
        return io.BufferedReader(XzReader(file))
    stream: BinaryIO = _library(codec).open(file, "rb")
    return stream


@contextmanager
def decompressed(file: BinaryIO, path: str) -> Iterator[BinaryIO]:
    """A file's own bytes, by its path's extension. Whatever goes wrong in reading them names the file."""
    codec = split_extension(path)[1]
    try:
        yield _open(file, codec) if codec else file
    except (SortError, MemoryError):
        raise
    except Exception as error:
        # Each library has exceptions of its own for this.
        raise DataError(f"{path} is damaged{f', or is not {codec} data' if codec else ''}: {error}") from None


def compress(data: bytes | memoryview, codec: str) -> bytes:
    """One whole stream. Streams that follow each other in a file read as one."""
    # A fixed time in the gzip header keeps the bytes the same from run to run.
    packed: bytes = _library(codec).compress(data, **({"mtime": 0} if codec == "gzip" else {}))
    return packed

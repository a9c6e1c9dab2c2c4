"""Tells what a file is by its first bytes."""

import re

from ..errors import DataError, UnnamedCompression

#: Enough for any signature.
SIGNATURE_BYTES = 512

_CODECS = {
    "gzip": rb"\x1f\x8b\x08",
    # A skippable frame may come first, as pzstd writes.
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "bz2": rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
}
_CONTROL_BYTE = re.compile(rb"[\x00\x02-\x08\x0e-\x13\x15-\x19]")
_UNPACK = "Unpack it, and sort the files in it"
_EXPORT = "Export it as Parquet or CSV"
_RECOMPRESS = "Decompress it, or compress it with gzip, zstd, bz2 or xz"
_HADOOP = f"which cannot be read. {_RECOMPRESS}; `hadoop fs -text` decompresses it"
#: These count only in a file that is not plain UTF-8, since text may start with the same letters.
_CONTAINERS = {
    rb"PK\x03\x04.*(?:\[Content_Types\]|_rels/|docProps/|xl/|opendocument)": "an Excel workbook or another "
    "office document, which is a zip archive. Save it as CSV",
    rb"PK(?:\x03\x04|\x05\x06|\x07\x08)": f"a zip archive or Excel file. {_UNPACK}",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook. Save it as CSV",
    rb".{257}ustar[\x00 ]|[^\x00].{98}\x00[0-7 ]{6}[0-7 \x00]\x00": f"a tar archive. {_UNPACK}",
    rb"7z\xbc\xaf\x27\x1c": f"a 7z archive. {_UNPACK}",
    rb"Rar!\x1a\x07": f"a RAR archive. {_UNPACK}",
    rb"PAR[1E].*[\x00\x15]": "Parquet, and cannot be read as text. Sort it apart from text files",
    rb"ORC.*[\x00-\x08]": f"an ORC file. {_EXPORT}",
    rb"Obj\x01": f"an Avro file. {_EXPORT}",
    rb"ARROW1\x00|FEA1\x00|\xff\xff\xff\xff...\x00": f"an Arrow (Feather) file. {_EXPORT}",
    rb"SQLite format 3\x00": f"an SQLite database. {_EXPORT}",
    rb".{8}DUCK.\x00": f"a DuckDB database. {_EXPORT}",
    rb"PGDMP|PGCOPY\n\xff": f"a binary dump from PostgreSQL. {_EXPORT}",
    rb"\x89HDF": f"an HDF5 file. {_EXPORT}",
    rb"SEQ[\x01-\x06]|RCF\x01": f"a Hadoop SequenceFile or RCFile, which may be compressed. {_EXPORT}",
    rb"\x04\x22\x4d\x18|\x02\x21\x4c\x18": f"compressed with LZ4, which cannot be read. {_RECOMPRESS}",
    rb"\xff\x06\x00\x00sNaPpY|\x82SNAPPY": f"compressed with Snappy, which cannot be read. {_RECOMPRESS}",
    rb"\x89LZO\x00": f"compressed with LZO, which cannot be read. {_RECOMPRESS}",
    rb"\x1f\x9d": f"compressed with Unix compress, which cannot be read. {_RECOMPRESS}",
    rb"\x5d\x00\x00..\xff{8}": f"compressed with LZMA, which cannot be read. {_RECOMPRESS}",
    rb"\x78[\x01\x9c\xda]|\x78\x5e.*[\x00-\x08]": f"compressed with zlib (Hadoop's deflate), {_HADOOP}",
    # The sizes of a block and of its first compressed piece. UTF-16 and UTF-32 have zeros elsewhere.
    rb"(?!(?:\x00[^\x00]){4}|(?:\x00\x00..){4})\x00(?!\x00\x00\x00)...\x00(?!\x00\x00\x00)": "compressed "
    f"with Hadoop's Snappy, LZ4 or LZO codec, {_HADOOP}",
}
#: Codecs that may have no signature.
_BY_EXTENSION = re.compile(
    r".*\.(br|snappy|lz4|lzo|lzo_deflate|deflate|zlib|lzma)", re.IGNORECASE | re.DOTALL
)
_WIDE_ENCODINGS = {
    rb"\xff\xfe\x00\x00|\x00\x00\xfe\xff": 'UTF-32. Give encoding="utf-32"',
    rb"\xff\xfe|\xfe\xff": 'UTF-16. Give encoding="utf-16"',
    rb"(?:[^\x00]\x00){3}": 'UTF-16 with no byte order mark. Give encoding="utf-16-le"',
    rb"(?:\x00[^\x00]){3}": 'UTF-16 with no byte order mark. Give encoding="utf-16-be"',
    rb"(?:[^\x00]\x00{3}){3}": 'UTF-32 with no byte order mark. Give encoding="utf-32-le"',
    rb"(?:\x00{3}[^\x00]){3}": 'UTF-32 with no byte order mark. Give encoding="utf-32-be"',
}


def codec_of(head: bytes) -> str | None:
    """The codec, among those that can be read, whose streams start with these bytes."""
    return next((codec for codec, signature in _CODECS.items() if re.match(signature, head)), None)


def is_text(head: bytes) -> bool:
    """Whether these bytes have no control character that text lacks, or are UTF-16 or UTF-32."""
    return not _CONTROL_BYTE.search(head, 0, SIGNATURE_BYTES) or bool(_first_match(_WIDE_ENCODINGS, head))


def is_parquet(head: bytes) -> bool:
    return head.startswith((b"PAR1", b"PARE")) and not is_text(head)


def refuse_container(head: bytes, file: str) -> None:
    """Raises DataError if a file that should be text is an archive, a binary table or in a foreign codec."""
    head = head[:SIGNATURE_BYTES]
    if codec := codec_of(head):
        raise UnnamedCompression(f"{file} is compressed with {codec} too many times over. Decompress it.")
    if is_text(head) and "\N{REPLACEMENT CHARACTER}" not in head[:-3].decode(errors="replace"):
        return
    if what := _first_match(_CONTAINERS, head):
        raise DataError(f"{file} is {what}.")
    if named := _BY_EXTENSION.fullmatch(file):
        raise DataError(f"{file} is compressed as .{named[1]}, which cannot be read. {_RECOMPRESS}.")


def refuse_binary(head: bytes, file: str) -> None:
    """Like `refuse_container`, and also refuses text in an encoding that is not ASCII-compatible."""
    refuse_container(head, file)
    if what := _first_match(_WIDE_ENCODINGS, head):
        raise DataError(f"{file} is {what}.")


def _first_match(signatures: dict[bytes, str], head: bytes) -> str | None:
    return next((what for start, what in signatures.items() if re.match(start, head, re.DOTALL)), None)

"""Plain descriptions of Parquet data, which travel to workers. They need no PyArrow."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ...keys.dtypes import Dtype
from ...keys.encoding import Key

if TYPE_CHECKING:
    from .schema import Schema

CODECS = ("zstd", "snappy", "gzip", "lz4", "brotli", "none")


@dataclass(frozen=True)
class KeyColumn:
    column: int
    descending: bool = False
    #: Whether the column's twelve bytes are a time, as Impala and Spark write it.
    int96: bool = False
    #: How to read a string column that was sorted as numbers or dates.
    text: Key | None = None


@dataclass(frozen=True)
class FileLayout:
    """What every file and row group of one output has in common."""

    #: See `Schema.footer`.
    footer: bytes
    #: The columns that the rows are sorted by, as far as readers would agree on their order.
    order: tuple[KeyColumn, ...]
    codec: str
    row_group_size: int | None = None
    #: For dictionary-typed columns, the values that the dictionary starts with.
    categories: dict[int, list[bytes]] = field(default_factory=dict)

    @property
    def schema(self) -> "Schema":
        from .schema import schema_of

        return schema_of(self.footer)


@dataclass(frozen=True)
class TextColumn:
    """A column of a CSV file on its way to Parquet."""

    name: str
    #: The readings that mappers try on its values. With none, it stays text.
    readings: tuple[int, ...]
    dtype: Dtype | None
    #: For a key that is not text, the reading that it is sorted by. It is stored by that one, or as text.
    key_reading: int | None
    #: Whether it is an error if the values do not fit `dtype`. Otherwise they stay text.
    must_fit: bool
    #: Whether the user gave `decimal`, and whether the file's delimiter is a comma.
    decimal_given: bool
    comma_separated: bool

    @property
    def pattern(self) -> str | None:
        return self.dtype.pattern if self.dtype else None


@dataclass(frozen=True)
class Extent:
    """What some fields have in them, under one reading."""

    #: Those of all the fields together, and PRESENT if there was a value.
    traits: int = 0
    #: The most digits before and after the decimal mark, and the most bits in a whole number, sign apart.
    whole: int = 0
    scale: int = 0
    bits: int = 0
    #: Hashes of up to two of the units that numbers carry.
    units: frozenset[int] = frozenset()

    def __or__(self, other: "Extent") -> "Extent":
        return Extent(
            self.traits | other.traits,
            max(self.whole, other.whole),
            max(self.scale, other.scale),
            max(self.bits, other.bits),
            frozenset(sorted(self.units | other.units)[-2:]),
        )


#: The readings that fit all of a column's fields so far.
Evidence = dict[int, Extent]

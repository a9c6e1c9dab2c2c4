"""How a manifest describes text parts. It is a stored format, so key types are words, not codes."""

from typing import Any, Self

import msgspec

from ...keys import form_kernels as forms
from ...keys.dtypes import Dtype
from ...keys.encoding import Key
from ...keys.key_kernels import LINE, PINNED_TEXT, TEXT
from ...keys.modifiers import Modifiers
from .scanner import Dialect, TextKind
from .table import Table

_READINGS = {
    "text": PINNED_TEXT,
    "line": LINE,
    "number": forms.POINT,
    "number-decimal-comma": forms.COMMA,
    "date-iso": forms.ISO,
    "date-day-first": forms.DAY_FIRST,
    "date-month-first": forms.MONTH_FIRST,
    "date-short-year-first": forms.SHORT_YEAR_FIRST,
    "date-month-name": forms.MONTH_NAME,
    "time": forms.CLOCK,
    "time-two-parts": forms.DURATION,
}
_WORDS = {reading: word for word, reading in _READINGS.items()} | {TEXT: "text"}


class StoredKey(msgspec.Struct, frozen=True):
    name: str
    column: int | str
    descending: bool
    type: str
    pattern: str | None
    #: A hash of the numbers' currency sign or unit, or 0.
    unit: int
    modifiers: Modifiers = Modifiers()

    @classmethod
    def of(cls, key: Key) -> Self:
        return cls(
            key.name, key.column, key.descending, _WORDS[key.reading], key.pattern, key.unit, key.modifiers
        )

    def as_key(self) -> Key:
        dtype = Dtype(self.pattern, "datetime", self.pattern) if self.pattern else None
        return Key(
            self.name, self.column, self.descending, dtype, _READINGS[self.type], self.unit, self.modifiers
        )


class TextLayout(msgspec.Struct, frozen=True):
    format: TextKind
    compression: str | None
    encoding: str | None
    delimiter: str
    escape: str | None
    skip_spaces: bool
    line_end: str
    width: int
    columns: tuple[str, ...] | None
    null_values: tuple[str, ...]
    keys: tuple[StoredKey, ...]
    quote: str = '"'

    @classmethod
    def of(cls, table: Table, compression: str | None, encoding: str | None) -> Self:
        dialect = table.dialect
        return cls(
            format=dialect.format,
            compression=compression,
            encoding=encoding,
            delimiter=dialect.delimiter.decode(),
            escape=dialect.escape.decode() if dialect.escape else None,
            skip_spaces=dialect.skip_spaces,
            line_end=dialect.line_end.decode(),
            width=dialect.width,
            columns=table.names,
            null_values=table.null_values,
            keys=tuple(map(StoredKey.of, table.keys)),
            quote=dialect.quote.decode(),
        )

    def as_json(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))

    def table(self) -> Table:
        dialect = Dialect(
            self.format,
            self.delimiter.encode(),
            (self.escape or "").encode(),
            self.skip_spaces,
            self.line_end.encode(),
            self.width,
            self.quote.encode(),
        )
        keys = (key.as_key() for key in self.keys)
        return Table(dialect, b"", self.columns, tuple(keys), self.null_values)

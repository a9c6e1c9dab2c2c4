"""Parses the type names in the `dtypes` option. Importing this loads neither NumPy nor PyArrow."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from ..errors import UsageError

Kind = Literal["number", "datetime", "text"]

_PATTERN = re.compile(r"(?:[^%]|%[aAbBcdfGHIjmMpSuUVwWxXyYzZ%])*")
_DECIMAL = re.compile(r"decimal\d*\s*\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)")
_TIMESTAMP = re.compile(r"(?:datetime64|timestamp|[<>=]?m8)\[(\w+)(?:,\s*(?:tz=)?(.+))?\]", re.IGNORECASE)
_DURATION = r"(duration|timedelta).*"
#: NumPy's short codes, such as "<i4". A capital U is a string there.
_NUMBER_CODE = re.compile(r"[<>=]?([iIufF])(\d)")
_NUMBER_NAMES = {"i": "int", "u": "uint", "f": "float"}
#: Other names of one Arrow type: the kind, the PyArrow function that makes it, and that function's arguments.
_ALIASES: dict[str, tuple[Kind, str, tuple[str, ...]]] = {
    "int|integer": ("number", "int64", ()),
    "uint": ("number", "uint64", ()),
    "float|double": ("number", "float64", ()),
    "date|date32": ("datetime", "date32", ()),
    "time": ("datetime", "time64", ("us",)),
    "bool(ean)?_?": ("text", "bool_", ()),
}
#: Names that leave the Arrow type to the values.
_KINDS: dict[str, Kind] = {
    r"number|decimal.*": "number",
    r"date(time)?\d*(\[.*\])?|timestamp.*|[<>=]?m8.*": "datetime",
    _DURATION: "datetime",
    r"text|str(ing)?_?(\[.*\])?|object_?|o|category|[<>=|]?[us]\d*": "text",
}


@dataclass(frozen=True)
class Dtype:
    """The type that the user gave a column."""

    #: As the user wrote it.
    name: str
    #: How the column sorts in a text file.
    kind: Kind
    #: The `strptime` pattern, if the name is one.
    pattern: str | None = None
    #: If the name means exactly one Arrow type: the PyArrow function that makes it, and its arguments.
    arrow_function: str | None = None
    arrow_arguments: tuple[int | str | None, ...] = ()

    @property
    def is_duration(self) -> bool:
        return bool(re.fullmatch(_DURATION, self.name.strip().lower()))

    def arrow_type(self) -> Any:
        """Returns None if the name leaves the type open. Raises UsageError for a name such as "int7"."""
        import pyarrow as pa

        if not self.arrow_function:
            return None
        try:
            return getattr(pa, self.arrow_function)(*self.arrow_arguments)
        except (AttributeError, ValueError, OverflowError):
            raise UsageError(f"Parquet has no type {self.name!r}.") from None


def parse_dtype(name: str) -> Dtype:
    """Takes our own names, `strptime` patterns, and the names of NumPy, pandas and Arrow.

    Raises UsageError for anything else.
    """
    if "%" in name:
        if not _PATTERN.fullmatch(name):
            raise UsageError(f"{name!r} is not a strptime pattern.")
        return Dtype(name, "datetime", pattern=name)
    bare = re.sub(r"(?i)\[pyarrow\]$", "", name.strip())
    lower = bare.lower()
    if re.fullmatch(r"(u?int|float)\d+", lower):
        return Dtype(name, "number", None, lower)
    if code := _NUMBER_CODE.fullmatch(bare):
        return Dtype(name, "number", None, f"{_NUMBER_NAMES[code[1].lower()]}{8 * int(code[2])}")
    if decimal := _DECIMAL.fullmatch(lower):
        return Dtype(name, "number", None, "decimal128", (int(decimal[1]), int(decimal[2] or 0)))
    if timestamp := _TIMESTAMP.fullmatch(bare):
        unit, zone = timestamp.groups()
        if unit == "D":
            return Dtype(name, "datetime", None, "date32")
        # Parquet has no unit coarser than milliseconds.
        return Dtype(name, "datetime", None, "timestamp", (unit if unit in ("us", "ns") else "ms", zone))
    for spellings, (kind, function, arguments) in _ALIASES.items():
        if re.fullmatch(spellings, lower):
            return Dtype(name, kind, None, function, arguments)
    for spellings, kind in _KINDS.items():
        if re.fullmatch(spellings, lower):
            return Dtype(name, kind)
    raise UsageError(
        f"There is no type {name!r}. Use number, text, datetime, a strptime pattern or a NumPy dtype."
    )

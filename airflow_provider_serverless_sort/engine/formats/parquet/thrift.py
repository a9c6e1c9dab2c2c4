"""Thrift's compact protocol, in which Parquet footers are written.

It needs no schema, so a footer can be edited while fields that we have never heard of pass through.
It trusts its input: bytes from outside go through `selection` first.
"""

from collections.abc import Iterable, Iterator
from typing import Any

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)


class Items(list[Any]):
    """A list that remembers the wire type of its items."""

    def __init__(self, kind: int, items: Iterable[Any] = ()) -> None:
        super().__init__(items)
        self.kind = kind


class Struct(dict[int, Any]):
    """Values by field number. Assign to a field that exists; `put` adds one."""

    def __init__(self, *fields: tuple[int, int, Any]) -> None:
        self.kinds: dict[int, int] = {}
        for field in fields:
            self.put(*field)

    def put(self, number: int, kind: int, value: Any) -> None:
        self[number] = value
        self.kinds[number] = kind

    def only(self, numbers: Iterable[int]) -> "Struct":
        """A shallow copy with just these fields."""
        return Struct(*((number, self.kinds[number], self[number]) for number in numbers if number in self))


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.at = 0

    def byte(self) -> int:
        self.at += 1
        return self.data[self.at - 1]

    def take(self, size: int) -> bytes:
        self.at += size
        return self.data[self.at - size : self.at]

    def varint(self) -> int:
        value = shift = 0
        while (byte := self.byte()) & 0x80:
            value |= (byte & 0x7F) << shift
            shift += 7
        return value | byte << shift

    def fields(self) -> Iterator[tuple[int, int, Any]]:
        number = 0
        while header := self.byte():
            kind = header & 15
            number = number + (header >> 4) if header >> 4 else self.value(I16)
            yield (number, TRUE, kind == TRUE) if kind <= FALSE else (number, kind, self.value(kind))

    def value(self, kind: int) -> Any:
        if I16 <= kind <= I64:
            zigzag = self.varint()
            return (zigzag >> 1) ^ -(zigzag & 1)
        if kind == STRUCT:
            return Struct(*self.fields())
        if kind == BINARY:
            return self.take(self.varint())
        if kind in (LIST, SET):
            size, item = divmod(self.byte(), 16)
            return Items(item, [self.value(item) for _ in range(self.varint() if size == 15 else size)])
        if kind <= DOUBLE:
            return self.take(8 if kind == DOUBLE else 1)
        raise ValueError(f"Thrift type {kind} has no place in a Parquet file")


def decode(data: bytes, until: int | None = None) -> Struct:
    """Returns the struct that `data` starts with, or its fields up to and including number `until`."""
    struct = Struct()
    for number, kind, value in _Reader(data).fields():
        struct.put(number, kind, value)
        if number == until:
            break
    return struct


def encode(struct: Struct) -> bytes:
    """Structs within it may be given as bytes that are encoded already."""
    return encode_value(STRUCT, struct)


def encode_value(kind: int, value: Any) -> bytes:
    out = bytearray()
    _write(out, kind, value)
    return bytes(out)


def appended(fields: Struct) -> bytes:
    """Returns the fields and the end of a struct, encoded so that they can follow any other field."""
    out = bytearray()
    for number, value in fields.items():
        out.append(fields.kinds[number])
        _write(out, I16, number)
        _write(out, fields.kinds[number], value)
    return bytes(out) + b"\0"


def list_header(kind: int, count: int) -> bytes:
    out = bytearray([min(count, 15) << 4 | kind])
    if count >= 15:
        write_varint(out, count)
    return bytes(out)


def write_varint(out: bytearray, value: int) -> None:
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)


def _write(out: bytearray, kind: int, value: Any) -> None:
    if I16 <= kind <= I64:
        write_varint(out, (value << 1) ^ (value >> 63))
    elif kind == STRUCT and isinstance(value, Struct):
        _write_fields(out, value)
    elif kind in (LIST, SET):
        out += list_header(value.kind, len(value))
        for item in value:
            _write(out, value.kind, item)
    else:
        if kind == BINARY:
            write_varint(out, len(value))
        out += value


def _write_fields(out: bytearray, struct: Struct) -> None:
    previous = 0
    for number, value in sorted(struct.items()):
        kind = struct.kinds[number]
        wire = FALSE if kind == TRUE and not value else kind
        if 0 < number - previous <= 15:
            out.append((number - previous) << 4 | wire)
        else:
            out.append(wire)
            _write(out, I16, number)
        if kind != TRUE:
            _write(out, kind, value)
        previous = number
    out.append(0)

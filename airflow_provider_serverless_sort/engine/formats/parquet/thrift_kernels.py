"""Walks Thrift's compact protocol, checking every length, and copies chosen fields into a table."""

from typing import NamedTuple

from ...batch import Bytes, Ints
from ...native import inlined, kernel
from ...native.primitives import shift_right
from .thrift import BINARY, BYTE, DOUBLE, FALSE, I16, I64, LIST, MAP, SET, STRUCT, TRUE

#: The deepest nesting of structs and lists, as in Thrift's own readers.
MAX_DEPTH = 64
#: Fields numbered from 1 up to this can be chosen. Number 0 stands for the items of a list.
MAX_FIELDS = 32
#: The node of values that nobody chose, and the node of the outermost struct.
SKIPPED, ROOT = 0, 1
#: The columns of `Choice.nodes`: the expected wire type, then the table column that takes the value, the
#: value as a bit of a set, the offset of its first byte, and the offset past its last.
KIND, VALUE, BIT, START, END = range(5)
NODE_WIDTH = 5
#: A stack frame holds a node, the kind of a list's items or _IN_STRUCT, and the items left or the last field.
FRAME_WIDTH = 3
_IN_STRUCT = -1
ABSENT = MALFORMED = -1


class Choice(NamedTuple):
    """The chosen fields, as a tree."""

    #: `int64[nodes, MAX_FIELDS]`: the node of each field.
    children: Ints
    #: `int64[nodes, NODE_WIDTH]`. Column 0 of the table takes whatever was not chosen.
    nodes: Ints
    #: Each value of this node starts a row of the table.
    row_node: int
    width: int


@inlined
def read_varint(data: Bytes, cursor: Ints, end: int) -> int:
    """Reads at `cursor[0]` and advances it: past `end` if the number is cut short or too long."""
    value = 0
    for shift in range(0, 70, 7):
        if cursor[0] >= end:
            break
        byte = 0 + data[cursor[0]]
        cursor[0] += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return int(value)
    cursor[0] = end + 1
    return 0


@inlined
def read_zigzag(data: Bytes, cursor: Ints, end: int) -> int:
    value = read_varint(data, cursor, end)
    return shift_right(value, 1) ^ -(value & 1)


@kernel
def select_fields(
    data: Bytes, cursor: Ints, end: int, choice: Choice, stack: Ints, table: Ints, capacity: int
) -> int:
    """Reads the struct at `cursor[0]` into `table`, from row 1. Returns the count of rows, or MALFORMED."""
    rows = 0
    top = -FRAME_WIDTH
    node = ROOT
    kind = STRUCT
    while True:
        expected = choice.nodes[node * NODE_WIDTH + KIND]
        if expected and expected != max(kind, FALSE):
            return MALFORMED
        if node == choice.row_node:
            rows += 1
            if rows > capacity:
                return MALFORMED
            for column in range(choice.width):
                table[rows * choice.width + column] = ABSENT
        row = rows * choice.width
        rule = node * NODE_WIDTH
        start = cursor[0]
        if kind in (STRUCT, LIST, SET):
            top += FRAME_WIDTH
            if top == MAX_DEPTH * FRAME_WIDTH or not _open(data, cursor, end, node, kind, stack, top):
                return MALFORMED
        elif I16 <= kind <= I64:
            value = read_zigzag(data, cursor, end)
            table[row + choice.nodes[rule + VALUE]] = value
            bits = row + choice.nodes[rule + BIT]
            table[bits] = max(table[bits], 0) | 1 << (value & 31)
        elif kind == BINARY:
            size = read_varint(data, cursor, end)
            if not 0 <= size <= end:
                return MALFORMED
            start = cursor[0]
            cursor[0] += size
        elif kind in (TRUE, FALSE):
            table[row + choice.nodes[rule + VALUE]] = FALSE - kind
        elif kind == BYTE:
            cursor[0] += 1
        elif kind == DOUBLE:
            cursor[0] += 8
        else:
            return MALFORMED
        table[row + choice.nodes[rule + START]] = start
        table[row + choice.nodes[rule + END]] = cursor[0]

        # Finds the next value, and closes the structs and lists that end before it.
        while True:
            if cursor[0] >= end:
                return MALFORMED
            parent = stack[top]
            if stack[top + 1] == _IN_STRUCT:
                header = 0 + data[cursor[0]]
                cursor[0] += 1
                if header:
                    kind = header & 15
                    number = stack[top + 2] + (header >> 4) if header >> 4 else read_zigzag(data, cursor, end)
                    stack[top + 2] = number
                    node = SKIPPED
                    if 0 < number < MAX_FIELDS:
                        node = choice.children[parent * MAX_FIELDS + number]
                    break
            elif stack[top + 2]:
                stack[top + 2] -= 1
                kind = stack[top + 1]
                node = choice.children[parent * MAX_FIELDS]
                break
            table[row + choice.nodes[parent * NODE_WIDTH + END]] = cursor[0]
            top -= FRAME_WIDTH
            if top < 0:
                return rows


@inlined
def _open(data: Bytes, cursor: Ints, end: int, node: int, kind: int, stack: Ints, top: int) -> bool:
    """Fills the frame for a struct or a list. Returns whether its header is well formed."""
    stack[top] = node
    stack[top + 1] = _IN_STRUCT
    stack[top + 2] = 0
    if kind == STRUCT:
        return True
    if cursor[0] >= end:
        return False
    header = 0 + data[cursor[0]]
    cursor[0] += 1
    count = read_varint(data, cursor, end) if header >> 4 == 15 else header >> 4
    item = header & 15
    # In a list, a boolean takes a byte, and writers disagree on the width of enums.
    if item in (TRUE, FALSE):
        item = BYTE
    if I16 <= item <= I64:
        item = I64
    stack[top + 1] = item
    stack[top + 2] = count
    return bool(0 <= count <= end and item != MAP)

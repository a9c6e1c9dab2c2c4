"""Says what is wrong with a record that stopped a scan, and which option settles it."""

import json
import re

from ...keys.columns import shown
from . import scan_kernels as codes
from .scanner import Dialect

#: A message needs this many bytes of the record.
EXCERPT = 400

ONE_OBJECT_A_LINE = "JSON Lines has one object on each line."
_USE_ESCAPE = 'Use escape="\\\\" if backslashes escape in this file, or escape="none" if they are ordinary.'
_NO_QUOTES = 'Use quote="none" if quotes are ordinary characters in this file'
_QUOTES_OR_NONE = f"""{_NO_QUOTES}, or quote='"' if they enclose fields."""
_MESSAGES = {
    codes.MAYBE_ESCAPED: f"has a backslash before a quote, a delimiter or its line end. {_USE_ESCAPE}",
    codes.STRAY_QUOTE: f"has text after the quote that closes a field. {_QUOTES_OR_NONE}",
    codes.TWO_READINGS: "has tabs or line ends between quotes, but fits the table without quoting. "
    + _QUOTES_OR_NONE,
    codes.MIXED_LINE_ENDS: "has a lone CR and too many fields, in a file whose other lines end in LF. "
    "Give the file one kind of line end, or quote the field.",
    codes.NOT_AN_OBJECT: f"is not one whole JSON object. {ONE_OBJECT_A_LINE} Mend it if it is damaged.",
    codes.SEVERAL_OBJECTS: f"has several JSON objects. {ONE_OBJECT_A_LINE} `jq -c .` writes them so.",
    codes.NOT_FLAT: "has an object or a list as a key's value. Name a value inside it, as in meta.ts.",
}


def explain(fault: int, text: bytes, dialect: Dialect) -> str:
    """`text` starts with the record."""
    return f"the line {_first_line(text, dialect)} {_MESSAGES[fault]}"


def unclosed_quote(record: bytes | memoryview, opens_at: int, within: str, dialect: Dialect) -> str:
    if dialect.escape is None and re.search(re.escape(b"\\" + dialect.quote), record):
        remedy = (
            'Use escape="\\\\" if backslashes escape in this file. Otherwise close it, or use quote="none".'
        )
    else:
        remedy = f"{_NO_QUOTES}. Otherwise close it."
    field = _first_line(bytes(record[opens_at : opens_at + EXCERPT]), dialect)
    return f"a quote opens here and is not closed{within}: {field}. {remedy}"


def setting(option: str, value: object) -> str:
    """An option as a Python argument, for a message."""
    return f"{option}={json.dumps(value, ensure_ascii=False)}"


def _first_line(text: bytes, dialect: Dialect) -> str:
    return shown(re.split(rb"[\r\n]" if dialect.cr_ends else rb"\r*\n", text, maxsplit=1)[0])

"""Says what is wrong with a record that stopped a scan, and which option settles it."""

import codecs
import json
import re

from ...errors import DataError
from ...keys.columns import shown
from . import scan_kernels as codes
from .scanner import Dialect

#: A message needs this many bytes of the record.
EXCERPT = 400

ONE_OBJECT_A_LINE = "JSON Lines has one object on each line."
MAKE_LINE_ENDS_ALIKE = "Make all line ends LF, as `mac2unix` does, and quote any CR that is part of a value."
_USE_ESCAPE = 'Use escape="\\\\" if backslashes escape in this file, or escape="none" if they are ordinary.'
_OTHER_QUOTES = """Use quote="none" if quotes are ordinary characters here, or quote="'" for single ones."""
_QUOTES_OR_NONE = f"""{_OTHER_QUOTES} If double quotes do enclose fields, use quote='"'."""
_MESSAGES = {
    codes.MAYBE_ESCAPED: f"has a backslash before a quote, a delimiter or its line end. {_USE_ESCAPE}",
    codes.STRAY_QUOTE: f"has text after the quote that closes a field. {_QUOTES_OR_NONE}",
    codes.TWO_READINGS: "has delimiters between quotes, but fits the table without quoting. "
    + _QUOTES_OR_NONE,
    codes.MIXED_LINE_ENDS: f"has a lone CR and too many fields. {MAKE_LINE_ENDS_ALIKE}",
    codes.NOT_AN_OBJECT: f"is not one whole JSON object. {ONE_OBJECT_A_LINE} Mend it if it is damaged.",
    codes.SEVERAL_OBJECTS: f"has several JSON objects. {ONE_OBJECT_A_LINE} `jq -c .` writes them so.",
    codes.NOT_FLAT: "has an object or a list as a key's value. Name a value inside it, as in meta.ts.",
}

#: How JSON starts that is not one object a line, and a `jq` filter that makes it so.
_OTHER_JSON = {
    rb'\[\s*\{\s*["}]': ("starts a JSON array", "'.[]'"),
    rb'\{[ \t\r]*\n\s*"': ("starts a JSON object that takes several lines", "."),
    rb'\{[^\n]*?\}[ \t\r]*\{"': ("has several JSON objects", "."),
}


def refuse_other_json(head: bytes, file: str) -> None:
    """Raises DataError for JSON that starts as no JSON Lines does. Its one line may be too long to scan."""
    text = head.removeprefix(codecs.BOM_UTF8).lstrip()
    for start, (what, jq_filter) in _OTHER_JSON.items():
        if (match := re.match(start, text)) and not _is_inside_string(match[0]):
            line = head.count(b"\n", 0, len(head) - len(text)) + 1
            raise DataError(
                f"{file}, line {line}: {_first_line(text[:EXCERPT], Dialect('jsonl'))} {what}. "
                f"{ONE_OBJECT_A_LINE} `jq -c {jq_filter}` writes them so."
            )


def _is_inside_string(text: bytes) -> bool:
    """Whether the last byte of some JSON is in a string that opened before it."""
    return re.sub(rb"\\.", b"", text[:-1]).count(b'"') % 2 == 1


def explain(fault: int, text: bytes, dialect: Dialect) -> str:
    """`text` starts with the record."""
    return f"the line {_first_line(text, dialect)} {_MESSAGES[fault]}"


def unclosed_quote(record: bytes | memoryview, opens_at: int, within: str, dialect: Dialect) -> str:
    if dialect.escape is None and re.search(re.escape(b"\\" + dialect.quote), record):
        remedy = (
            'Use escape="\\\\" if backslashes escape in this file. Otherwise close it, or use quote="none".'
        )
    else:
        remedy = f"{_OTHER_QUOTES} Otherwise close it."
    field = _first_line(bytes(record[opens_at : opens_at + EXCERPT]), dialect)
    return f"a quote opens here and is not closed{within}: {field}. {remedy}"


def setting(option: str, value: object) -> str:
    """An option as a Python argument, for a message."""
    return f"{option}={json.dumps(value, ensure_ascii=False)}"


def _first_line(text: bytes, dialect: Dialect) -> str:
    return shown(re.split(rb"[\r\n]" if dialect.cr_ends else rb"\r*\n", text, maxsplit=1)[0])

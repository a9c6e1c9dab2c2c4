"""Notices a file that PostgreSQL, MySQL or Hive wrote with backslash escapes, read without `escape`."""

import re
from collections.abc import Sequence

import msgspec

from ...batch import Spans
from ...keys.columns import shown
from ..protocols import BadInput, BadRecord
from ..text.scanner import Dialect

_ESCAPE = re.compile(rb"\\[^N]")
_NULL = re.compile(rb"\\N")
_EXCERPT = 20


class Backslashes(msgspec.Struct):
    """What one split's backslashes show."""

    #: Whether one of them is no escape that those programs write, as in C:\\Users. Then all are text.
    are_text: bool = False
    #: Whether a field is `\\N`.
    has_null: bool = False
    #: The position of the first other escape, and the text around it.
    first_escape: tuple[int, bytes] | None = None

    def add(self, records: Spans, base: int, dialect: Dialect) -> None:
        """`base` is the position of the records' buffer."""
        if self.are_text or dialect.escape is not None:
            return
        text = bytes(records.joined)
        if b"\\" not in text:
            return
        delimiter = re.escape(dialect.delimiter[:1])
        escaped = rb"[\\0bfnrtvZ\r\n%b]" % (delimiter + re.escape(dialect.quote[:1]))
        if not re.fullmatch(rb"(?:[^\\]++|\\%b|\\N(?![^\r\n%b]))*+" % (escaped, delimiter), text):
            self.are_text = True
            return
        self.has_null |= bool(_NULL.search(text))
        if not self.first_escape and (found := _ESCAPE.search(text)):
            before = re.split(
                rb"[\r\n%b]" % delimiter, text[max(0, found.start() - _EXCERPT) : found.start()]
            )
            after = re.split(rb"[\r\n%b]" % delimiter, text[found.start() : found.end() + _EXCERPT])
            self.first_escape = base + int(records.starts[0]) + found.start(), before[-1] + after[0]


def refuse_escapes(splits: Sequence[Backslashes], dialect: Dialect) -> None:
    """Raises BadInput if every backslash could be an escape, in a file with tabs or with `\\N` for null."""
    first = min((split.first_escape for split in splits if split.first_escape), default=None)
    is_export = dialect.delimiter == b"\t" or any(split.has_null for split in splits)
    if first and is_export and not any(split.are_text for split in splits):
        position, excerpt = first
        message = (
            f"the backslash in {shown(excerpt)} may be an escape, as all others in this file may. "
            'Use escape="\\\\" if backslashes escape, or escape="none" if they are ordinary.'
        )
        raise BadInput(BadRecord(message, position))

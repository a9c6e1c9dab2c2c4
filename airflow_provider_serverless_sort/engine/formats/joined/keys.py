"""The keys of a joined table. A key that text files hold is ordered as a sort of that text would order it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ...batch import Spans
from ...errors import DataError
from ...keys.dtypes import parse_dtype
from ...keys.encoding import Key, Tally, forms_of, guessed_columns
from ...keys.form_kernels import NULL
from ...keys.key_kernels import SPELLING_SEPARATOR, TEXT
from ..composing.scalars import only, repeated
from ..parquet.arrays import binary_of
from ..parquet.fields import find_field
from ..parquet.file_layout import KeyColumn
from ..parquet.keys import encode_keys
from ..parquet.marks import marked_types
from ..parquet.row_keys import RowKeys
from ..parquet.table import Table
from .parts import Rows

#: Stands for the column of a key that is inside a value which stays JSON.
NO_COLUMN = -1


@dataclass(frozen=True)
class TextKeys:
    """What the survey found of the keys. It is empty where Parquet files or `schema` settle their types."""

    inferred: tuple[Key, ...] = ()
    #: The numbers of the keys that are ordered by their spelling in the files, and not by their columns.
    by_spelling: tuple[int, ...] = ()

    def encode(self, row_keys: RowKeys, rows: Rows) -> Spans:
        arrays = [
            binary_of(_spelled(rows, number))
            if number in self.by_spelling
            else key.values(rows.typed[key.column])
            for number, key in enumerate(row_keys.keys)
        ]
        keys = encode_keys(row_keys.keys, arrays, row_keys.unique, self._spellings(row_keys.unique, rows))
        return row_keys.partitioned(keys, rows.typed)

    def _spellings(self, unique: int, rows: Rows) -> list[Spans]:
        """With these, `unique_by` notices two spellings that tie only because a type was inferred."""
        every_row = np.ones(len(rows.positions), np.bool_)
        pieces = []
        for number in guessed_columns(self.inferred[:unique]):
            texts = _spelled(rows, number)
            pieces += [repeated(SPELLING_SEPARATOR, every_row), only(texts, forms_of(texts) != NULL)]
        edge = repeated(b"\0", every_row)
        return [edge, *pieces[1:], edge] if pieces else []


def _spelled(rows: Rows, number: int) -> Spans:
    return rows.spelled.get(number) or repeated(b"", np.zeros(len(rows.positions), np.bool_))


def text_key_columns(
    table: Table, keys: Sequence[Key], tallies: Sequence[Tally], path: str, is_verbatim: bool
) -> tuple[tuple[KeyColumn, ...], TextKeys]:
    """For a table of only text files. `keys` have the readings that their `tallies` suggest."""
    schema = table.schema
    in_folders = {column for supplied in table.supplied for column in supplied.constants}
    columns = []
    inferred = []
    by_spelling = []
    for number, (key, tally) in enumerate(zip(keys, tallies, strict=True)):
        try:
            column, members = find_field(key.name, schema, path)
        except DataError:
            if not tally.keys() - {NULL}:
                raise
            column, members = NO_COLUMN, ()
        kind = pa.json_()
        if column != NO_COLUMN:
            key = replace(key, name=schema.value_field(column, members).name)
            kind = marked_types(schema)[column]
            for member in members:
                kind = kind.field(member).type
        is_string = kind == pa.string()
        if column in in_folders:
            # Its values are not all in the text, so only its column can order it.
            key = replace(key, reading=TEXT, dtype=key.dtype or parse_dtype("text"))
        elif is_verbatim or kind == pa.json_() or (key.modifiers.collates and not is_string):
            by_spelling.append(number)
        is_text_key = number in by_spelling or (is_string and key.reading > TEXT)
        columns.append(
            KeyColumn(column, key.descending, False, key if is_text_key else None, members, key.modifiers)
        )
        inferred.append(key)
    return tuple(columns), TextKeys(tuple(inferred), tuple(by_spelling))

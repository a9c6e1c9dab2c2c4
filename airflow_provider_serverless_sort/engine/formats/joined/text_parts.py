"""Makes parts of the runs of text files, with the keys and the types that the options name."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from ...errors import DataError
from ...execution import Job
from ...keys.columns import find_column, is_position, loose
from ...keys.dtypes import parse_dtype
from ...keys.encoding import Key, text_key
from ...keys.key_kernels import PINNED_TEXT
from ...keys.modifiers import KeySpec, Modifiers
from ...options import JobOptions
from ..conversion.columns import text_columns
from ..conversion.input import refuse_undecodable_header
from ..conversion.usual_spellings import usual_spellings, with_spellings
from ..text.input import TextInput
from .csv_part import CsvPart, prepared
from .json_part import JsonPart
from .known_types import KnownTypes
from .text_part import TextPart


@dataclass(frozen=True)
class Naming:
    """What the options say about columns. A position is replaced by the first file's name for it."""

    #: The sort keys. With `rejects_path`, the times of `partition_by` follow, to be checked as keys are.
    keys: tuple[Key, ...]
    dtypes: dict[str, str]
    #: The `loose` names of the only columns whose types matter. None stands for all.
    surveyed: frozenset[str] | None

    @classmethod
    def of(cls, runs: Sequence[TextInput], known: KnownTypes, options: JobOptions, is_verbatim: bool) -> Self:
        by_run = [_names(run) for run in runs]
        columns = {loose(name) for names in [*by_run, known.by_name] for name in names}
        columns |= {loose(key.name) for run in runs for key in run.table.keys}

        def named(name: str) -> str:
            return by_run[0][int(name)] if by_run and is_position(name, len(by_run[0])) else name

        dtypes = {named(name): dtype for name, dtype in options.dtypes.items()}
        pins = {loose(name): parse_dtype(dtype) for name, dtype in dtypes.items()}
        keys = []
        for spec in options.key_specs(lambda name: loose(name) in columns):
            name = named(spec.name)
            keys.append(text_key(spec._replace(name=name), name, pins.get(loose(name))))
        for field in options.partition_fields if options.rejects_path else ():
            name = named(field.column)
            if field.unit and loose(name) not in (loose(key.name) for key in keys):
                dtype = pins.get(loose(name), parse_dtype("datetime"))
                keys.append(text_key(KeySpec(name, False, Modifiers()), name, dtype))
        needed = [key.name for key in keys] + [named(field.column) for field in options.partition_fields]
        if not is_verbatim:
            needed += map(named, options.columns)
        # A dotted name may be a member of any of the columns that it starts with.
        starts = {
            ".".join(name.split(".")[: steps + 1]) for name in needed for steps in range(name.count(".") + 1)
        }
        is_all = any(map(str.isdigit, needed)) or not (options.columns or is_verbatim)
        return cls(tuple(keys), dtypes, None if is_all else frozenset(map(loose, starts)))

    def part(self, job: Job, run: TextInput, known: KnownTypes, options: JobOptions) -> TextPart:
        if run.table.dialect.format == "csv":
            return self._csv_part(job, run, known, options)
        pins = {path: parse_dtype(dtype) for path, dtype in self.dtypes.items()}
        own = _with_keys(run, self.keys or (Key("", "", reading=PINNED_TEXT),))
        return JsonPart(
            **vars(own), key_numbers=tuple(range(len(self.keys))), pins=pins, surveyed=self.surveyed
        )

    def _csv_part(self, job: Job, run: TextInput, known: KnownTypes, options: JobOptions) -> CsvPart:
        names = _names(run)
        refuse_undecodable_header(run, names)
        places = {name: _position(name, names) for name in [*self.dtypes, *(key.name for key in self.keys)]}
        dtypes = {str(places[name]): dtype for name, dtype in self.dtypes.items() if places[name] is not None}
        keys = {
            number: replace(key, column=place, name=names[place])
            for number, key in enumerate(self.keys)
            if (place := places[key.name]) is not None
        }
        by_position = {key.column: key for key in keys.values()}
        columns = []
        for at, column in enumerate(text_columns(_with_keys(run, ()).table, dtypes, options.decimal, "")):
            if key := by_position.get(at):
                # The sort checks a key that is pinned only to "number" or "datetime", and honours `invalid`.
                is_exact = bool(column.dtype and column.dtype.arrow_function)
                column = replace(column, unnamed=False, must_fit=is_exact)
                if key.modifiers.collates:
                    column = replace(column, readings=(), dtype=parse_dtype("text"))
            if self.surveyed is None or loose(column.name) in self.surveyed:
                columns.append(prepared(column, known, options.decimal))
            else:
                kind = known.type_of(column.name)
                columns.append(
                    replace(
                        column, readings=(), must_fit=False, in_schema=known.are_fixed and kind is not None
                    )
                )
        if options.rejects_path:
            columns = with_spellings(columns, usual_spellings(job, run, columns))
        own = _with_keys(run, tuple(keys.values()) or (Key(names[0], 0, reading=PINNED_TEXT),))
        return CsvPart(**vars(own), key_numbers=tuple(keys), columns=tuple(columns))


def _with_keys(run: TextInput, keys: tuple[Key, ...]) -> TextInput:
    return replace(run, table=replace(run.table, keys=keys, unique=0))


def _names(run: TextInput) -> list[str]:
    if run.table.dialect.format != "csv":
        return []
    return [column.name for column in text_columns(_with_keys(run, ()).table, {}, None, "")]


def _position(name: str, names: Sequence[str]) -> int | None:
    with contextlib.suppress(DataError):
        return find_column(name, names, "")
    return None

"""From files of any formats to one typed table."""

import copy
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from ...errors import DataError
from ...execution import Job
from ...keys.columns import loose
from ...keys.encoding import Tally
from ...keys.type_inference import Doubt, KeyChoice, choose_key_reading
from ...options import JobOptions
from ...tagged import Tagged
from ..conversion.column_types import dtype_of, parsed_type
from ..json_columns.shapes import Shape
from ..json_columns.syntax_kernels import STRING
from ..parquet.files import Supplied
from ..parquet.folder_columns import as_bytes
from ..parquet.input import ParquetInput
from ..parquet.inspection import Footers, given_schema, without_files
from ..parquet.joining import FileSchema, join_columns, matched
from ..parquet.marks import marked_types
from ..parquet.naming import key_columns
from ..parquet.schema import Schema, schema_of
from ..parquet.table import Member, Table, join_files
from ..parquet.text_keys import with_text_keys
from ..protocols import BadInput, Files, Role
from ..text.input import TextInput
from ..text.invalid_keys import rejects_invalid
from . import csv_part, json_part
from .checks import check_pinned, check_related
from .composed import Composition
from .csv_part import CsvPart
from .input import JoinedInput
from .json_part import JsonPart
from .keys import TextKeys, text_key_columns
from .known_types import KnownTypes
from .parquet_part import ParquetPart
from .parts import Part, Projection
from .surveying import choose_reading, key_tallies, survey
from .text_part import TextPart
from .text_parts import Naming

log = logging.getLogger(__name__)
#: About how many more bytes a value takes as text than in a record of Parquet.
_TEXT_OVERHEAD = 4


@dataclass(frozen=True)
class Writing:
    """The output's format, and for CSV its delimiter."""

    format: str
    delimiter: bytes | None = None


class Inspection:
    """`runs` are the files in order: Parquet footers, or text of one header."""

    def __init__(
        self,
        job: Job,
        files: Files,
        runs: Sequence[Footers | TextInput],
        writing: Writing,
        options: JobOptions,
    ) -> None:
        self._job = job
        self._files = files
        self._writing = writing
        self._options = options
        self._path = files.entries[0].path
        self._given = given_schema(job, options)
        self._footers = {number: run for number, run in enumerate(runs) if isinstance(run, Footers)}
        texts, self._edges = _laid_end_to_end(runs)
        kinds = {run.table.dialect.format for run in texts.values()}
        #: Whether only the text can tell the types of the keys.
        self._is_untyped = not self._footers and not self._given
        has_one_syntax = kinds == {"jsonl"} or kinds == {writing.format}
        self._is_verbatim = self._is_untyped and writing.format != "parquet" and has_one_syntax
        self._known = self._known_types()
        # For CSV, the survey of JSON must tell which columns are strings.
        surveys_only_keys = self._is_verbatim and kinds == {writing.format}
        self._naming = Naming.of(list(texts.values()), self._known, options, surveys_only_keys)
        self._texts = {
            number: self._naming.part(job, run, self._known, options) for number, run in texts.items()
        }
        self._json_shape = Shape()
        json_runs = (run for run in texts.values() if run.table.dialect.format == "jsonl")
        self._json_files = {source.name for run in json_runs for source in run.sources}

    def _known_types(self) -> KnownTypes:
        if self._given:
            return KnownTypes.of(self._given, are_fixed=True)
        members = (member for footers in self._footers.values() for member in footers.members)
        files = {(member.file.schema, member.file.all_null): member.file for member in members}
        if not files or len(self._footers) == len(self._edges) - 1:
            return KnownTypes({})
        columns = join_columns(list(files.values()))
        filled = {
            loose(name)
            for file in files.values()
            for column, name in enumerate(file.schema.logical.names)
            if column not in file.all_null
        }
        known = KnownTypes.of(next(iter(files.values())).schema.rebuilt(columns, {}))
        return KnownTypes({name: kind for name, kind in known.by_name.items() if loose(name) in filled})

    def input(self, tasks: int, is_preview: bool = False) -> JoinedInput:
        """Surveys any text in up to `tasks` tasks."""
        try:
            surveyed = survey(self._job, self._edges, self._texts, self._options, tasks, is_preview)
            keys = self._naming.keys
            tallies = key_tallies(len(keys), self._texts, surveyed.statistics)
            if self._is_untyped:
                choices = self._read_keys(tallies)
                keys = tuple(choice.key for choice in choices)
            else:
                choices = [self._known_reading(number, tally) for number, tally in enumerate(tallies)]
            if strict := self._strict_parts(choices):
                # The records with invalid keys are set aside, and may not decide any column's type.
                surveyed = survey(self._job, self._edges, strict, self._options, tasks, is_preview)
            self._choose_types(surveyed.statistics)
        except BadInput as bad:
            raise self._located(bad) from None

        table = self._joined_table()
        for name, dtype in self._naming.dtypes.items() if self._texts else ():
            if loose(name) not in (loose(key.name) for key in keys):
                check_pinned(name, dtype, table, self._texts.values(), self._path)
        text_keys = TextKeys()
        if self._is_untyped:
            count = len(self._options.key)
            order, text_keys = text_key_columns(
                table, keys[:count], tallies[:count], self._path, self._is_verbatim
            )
        else:
            options = copy.copy(self._options)
            options.dtypes = {} if self._texts else options.dtypes
            order = key_columns(table.schema, self._path, options, Role.INPUT)
        source = without_files(self._job, self._files, table, order, self._options, bool(self._texts))
        composition = self._composition(source)
        parts = self._parts(source, table, composition)
        if not composition:
            source = _for_parquet(source, parts)
        return JoinedInput(
            tuple(map(Tagged.of, parts)), tuple(self._edges), source, text_keys, composition, surveyed.rejects
        )

    def _located(self, bad: BadInput) -> DataError:
        position = bad.record.position
        if position is None:
            return DataError(bad.record.message)
        part = next(part for part in self._texts.values() if position in part.span)
        return DataError(f"{part.locate(self._job, position)}: {bad.record.message}")

    def _read_keys(self, tallies: Sequence[Tally]) -> list[KeyChoice]:
        """Gives the parts' keys their readings."""
        parts = list(self._texts.values())
        choices = [
            choose_reading(self._job, key, number, tallies[number], parts, self._options)
            for number, key in enumerate(self._naming.keys)
        ]
        has_invalid = any(choice.doubt for choice in choices)
        for number, part in self._texts.items():
            if own := [choices[key_number].key for key_number in part.key_numbers]:
                part = replace(part.with_key_types(own), counts_invalid=has_invalid)
                self._texts[number] = csv_part.with_key_readings(part) if isinstance(part, CsvPart) else part
        return choices

    def _known_reading(self, number: int, tally: Tally) -> KeyChoice:
        """Finds a key's invalid values, where Parquet files or `schema` decide how it is sorted."""
        key = self._naming.keys[number]
        kind = self._known.type_of(key.name)
        if kind is None and not self._given:
            return choose_reading(self._job, key, number, tally, list(self._texts.values()), self._options)
        if kind is None or self._known.are_fixed or pa.types.is_boolean(kind) or parsed_type(kind) is None:
            return KeyChoice(key)
        typed = replace(key, dtype=key.dtype or dtype_of(kind))
        return choose_key_reading(typed, tally, self._options.decimal, True, False, booleans=False)

    def _strict_parts(self, choices: Sequence[KeyChoice]) -> dict[int, TextPart]:
        """Returns parts to which an invalid key is a bad record, or none if no record is to be set aside."""
        options = self._options
        strict = {
            number
            for number, choice in enumerate(choices)
            if choice.doubt is Doubt.MISFIT
            and (number >= len(options.key) or rejects_invalid(number, options))
        }
        parts = {}
        for number, part in self._texts.items() if strict else ():
            own = tuple(at for at, key_number in enumerate(part.key_numbers) if key_number in strict)
            if own:
                part = part.with_key_types([choices[key_number].key for key_number in part.key_numbers])
            parts[number] = replace(part, strict_keys=own)
        return parts

    def _choose_types(self, statistics: Mapping[int, Sequence[bytes]]) -> None:
        """JSON takes the known types where they fit, and CSV takes those and JSON's."""
        known = self._known
        csv = {number: part for number, part in self._texts.items() if isinstance(part, CsvPart)}
        json = {number: part for number, part in self._texts.items() if isinstance(part, JsonPart)}
        if json:
            everything = [one for number in json for one in statistics[number]]
            self._json_shape = json_part.shape_of(everything, self._path)
            in_csv = {loose(name) for part in csv.values() for name in part.names}
            types = json_part.column_types(next(iter(json.values())), self._json_shape, known, in_csv)
            for number, part in json.items():
                shape = json_part.shape_of(statistics[number], self._path)
                self._texts[number] = json_part.with_types(part, shape, types)
            if not known.are_fixed:
                typed = {name: kind for name, kind in types.items() if not pa.types.is_null(kind)}
                known = KnownTypes(typed | known.by_name)
        self._texts |= csv_part.with_types(csv, statistics, known)

    def _joined_table(self) -> Table:
        files = self._files
        folders = {
            entry.path: values for entry, values in zip(files.entries, files.folder_values, strict=True)
        }
        members = []
        for number in range(len(self._edges) - 1):
            if part := self._texts.get(number):
                own = schema_of(part.own)
                members += [
                    Member(FileSchema(one.name, own), 0, folders[one.name], {}) for one in part.sources
                ]
            else:
                members += self._footers[number].members
        if not any(member.file.schema.leaves for member in members):
            members.append(Member(FileSchema(self._path, self._schema_of_nothing()), 0, {}, {}))
        if not self._given:
            check_related([member.file for member in members], self._texts.values())
        table = join_files(members, self._options, self._given)
        pairs = zip(table.supplied, members, strict=True)
        return replace(table, supplied=[self._for_absent_members(*pair, table) for pair in pairs])

    def _for_absent_members(self, supplied: Supplied, member: Member, table: Table) -> Supplied:
        """Adds the folders' values of the columns that some records of JSON have, and others lack."""
        shapes = self._json_shape.members or {}
        if not member.folder_values or member.file.path not in self._json_files:
            return supplied
        names = table.schema.logical.names
        places = zip(matched(list(member.folder_values), names), member.folder_values.values(), strict=True)
        constants = {
            place: as_bytes(value)
            for place, value in places
            if place is not None and shapes.get(names[place], Shape()).count < self._json_shape.count
        }
        return replace(supplied, constants=constants | supplied.constants)

    def _schema_of_nothing(self) -> Schema:
        """Files with no records have the columns that the options name."""
        if self._given:
            return self._given
        options = self._options
        times = [(field.column, pa.timestamp("us")) for field in options.partition_fields if field.unit]
        names = [*options.columns, *(key.name for key in self._naming.keys)]
        names += [field.column for field in options.partition_fields]
        return Schema.of_arrow(pa.schema(dict.fromkeys(names, pa.string()) | dict(times)))

    def _composition(self, source: ParquetInput) -> Composition | None:
        if self._writing.format == "parquet":
            return None
        schema = self._verbatim_schema(source.layout.schema) if self._is_verbatim else source.layout.schema
        has_names = not self._is_verbatim or any(
            isinstance(part, JsonPart) or part.table.names for part in self._texts.values()
        )
        records = Projection(schema.footer, source.columns)
        return Composition(self._writing.delimiter, records, has_names, self._is_verbatim)

    def _verbatim_schema(self, typed: Schema) -> Schema:
        """The table with the files' own columns as their text. Those of folders keep their types."""
        stored = {loose(name) for part in self._texts.values() for name in schema_of(part.own).logical.names}
        shapes = self._json_shape.members or {}

        def verbatim(name: str, kind: Any) -> Any:
            if loose(name) not in stored:
                return kind
            is_plain = name not in shapes or shapes[name].kind == STRING
            return pa.string() if self._writing.format == "csv" and is_plain else pa.json_()

        pairs = zip(typed.logical.names, marked_types(typed), strict=True)
        return Schema.of_arrow(pa.schema((name, verbatim(name, kind)) for name, kind in pairs))

    def _parts(self, source: ParquetInput, table: Table, composition: Composition | None) -> list[Part]:
        parts: list[Part] = []
        supplied = iter(table.supplied)
        for number, start in enumerate(self._edges[:-1]):
            if part := self._texts.get(number):
                parts.append(replace(part, supplied=tuple(next(supplied) for _ in part.sources)))
                continue
            footers = self._footers[number]
            own = footers.as_input(source, [next(supplied) for _ in footers.members])
            parts.append(ParquetPart(own, start, round(own.record_size) + _text_overhead(own, composition)))
        return parts


def _laid_end_to_end(runs: Sequence[Footers | TextInput]) -> tuple[dict[int, TextInput], list[int]]:
    """Returns the text runs with their sources at their positions, and the edges of all the runs."""
    texts = {}
    edges = [0]
    for number, run in enumerate(runs):
        if isinstance(run, Footers):
            edges.append(edges[-1] + sum(member.rows for member in run.members))
            continue
        shift = edges[-1] - run.sources[0].base
        texts[number] = replace(
            run, sources=tuple(replace(one, base=one.base + shift) for one in run.sources)
        )
        edges.append(texts[number].sources[-1].end)
    return texts, edges


def _text_overhead(source: ParquetInput, composition: Composition | None) -> int:
    if not composition:
        return 0
    schema = source.layout.schema
    leaves = [schema.leaves[leaf] for column in source.columns for leaf in schema.leaves_of(column)]
    named = [leaf for leaf in leaves if not composition.delimiter or not leaf.flat]
    return _TEXT_OVERHEAD * len(leaves) + sum(len(b'"":'.join(leaf.path)) for leaf in named)


def _for_parquet(source: ParquetInput, parts: Sequence[Part]) -> ParquetInput:
    """Returns the table with the first Parquet file's codec, and with a note of its text keys."""
    layout = source.layout
    codec = next((part.source.layout.codec for part in parts if isinstance(part, ParquetPart)), layout.codec)
    schema = with_text_keys(layout.schema, [key.text for key in layout.order if key.text])
    fields = [schema.logical.field(column) for column in source.columns]
    log.info("Parquet columns: %s.", ", ".join(f"{field.name} {field.type}" for field in fields))
    return replace(source, layout=replace(layout, footer=schema.footer, codec=codec))

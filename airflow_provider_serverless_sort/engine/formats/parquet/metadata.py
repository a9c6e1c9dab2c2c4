"""Keeps the key-value metadata that pandas, GeoParquet and others write true of the sorted rows."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...errors import DataError
from ...keys.columns import shown
from .joining import FileSchema
from .schema import ARROW_SCHEMA, REPETITION, Column, Schema, spelling

_PANDAS = b"pandas"
_GEO = b"geo"
#: Other programs' copies of the schema, which their readers trust over Parquet's own.
_SCHEMA_COPIES = (
    b"org.apache.spark.sql.parquet.row.metadata",
    b"parquet.avro.schema",
    b"avro.schema",
    b"iceberg.schema",
    b"huggingface",
)
_UNNAMED_INDEX = "__index_level_0__"
#: The entries of a GeoParquet column that change what its values mean.
_GEO_MEANING = {"encoding": None, "crs": "OGC:CRS84", "edges": "planar", "epoch": None}


@dataclass(frozen=True)
class RangeIndex:
    """A pandas index that is stored only as metadata: row n has `start + n * step`."""

    name: str | None
    start: int
    step: int

    @property
    def is_default(self) -> bool:
        return (self.name, self.start, self.step) == (None, 0, 1)

    def column_name(self, stored: Sequence[str]) -> str:
        """As pandas names an index that it stores beside these columns."""
        return _UNNAMED_INDEX if self.name is None or self.name in stored else self.name


def _document(schema: Schema, name: bytes) -> dict[str, Any]:
    """A JSON object from the metadata. Empty if there is none, or it is something else."""
    try:
        document = json.loads(schema.metadata.get(name, b"{}"))
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def _listed(document: dict[str, Any], name: str) -> list[Any]:
    return items if isinstance(items := document.get(name), list) else []


def range_index(schema: Schema, rows: int) -> RangeIndex | None:
    """Returns a file's range index. Like pandas, it ignores one that does not have the file's length."""
    match _listed(_document(schema, _PANDAS), "index_columns"):
        case [{"kind": "range", "start": int(start), "stop": int(stop), "step": int(step)} as index] if step:
            fits = max(abs(start), abs(stop)) < 2**62 and len(range(start, stop, step)) == rows
            name = index.get("name")
            return RangeIndex(None if name is None else str(name), start, step) if fits else None
    return None


def joined_metadata(
    files: Sequence[FileSchema], columns: Sequence[Column], indexes: dict[str, str | None], is_one_file: bool
) -> dict[bytes, bytes]:
    """Returns the first file's metadata, brought up to date for all the files' rows under these columns.

    `indexes` has the name of each range index that has become a column, by the name of that column. Raises
    DataError for geometries that cannot stand in one column.
    """
    first = files[0].schema
    metadata = dict(first.metadata)
    if _spellings(columns) != _spellings(first.columns) or _repetitions(columns) != _repetitions(
        first.columns
    ):
        for name in _SCHEMA_COPIES:
            metadata.pop(name, None)
    if any(ARROW_SCHEMA in file.schema.metadata for file in files):
        metadata.setdefault(ARROW_SCHEMA, b"")
    _update(metadata, first, _PANDAS, _joined_pandas(files, columns, indexes, is_one_file))
    _update(metadata, first, _GEO, _joined_geo(files, columns))
    return metadata


def for_some_rows(schema: Schema) -> Schema:
    """Returns the schema for a file that has only some of the rows, whose extent is not known."""
    geo = _document(schema, _GEO)
    for column in _geo_columns(geo).values():
        column.pop("bbox", None)
    metadata = dict(schema.metadata)
    _update(metadata, schema, _GEO, geo)
    return schema if metadata == schema.metadata else schema.rebuilt(schema.columns, metadata)


def _update(metadata: dict[bytes, bytes], original: Schema, name: bytes, document: dict[str, Any]) -> None:
    if document == _document(original, name):
        return
    metadata.pop(name, None)
    if document:
        metadata[name] = json.dumps(document).encode()


def _spellings(columns: Sequence[Column]) -> list[tuple[str, str]]:
    return [(column.field.name, spelling(column.field.type)) for column in columns]


def _repetitions(columns: Sequence[Column]) -> list[int]:
    return [element[REPETITION] for column in columns for element in column.elements]


def _joined_pandas(
    files: Sequence[FileSchema], columns: Sequence[Column], indexes: dict[str, str | None], is_one_file: bool
) -> dict[str, Any]:
    """A column keeps its entry, which gives its pandas dtype, from the first file that has the same type."""
    documents = [(file.schema, found) for file in files if (found := _document(file.schema, _PANDAS))]
    if not documents:
        return {}
    wanted = dict(_spellings(columns))
    entries: dict[str, Any] = {}
    labels: dict[str, Any] = {}
    index_columns = list(indexes)
    for schema, document in documents:
        own = dict(_spellings(schema.columns))
        for entry in _listed(document, "columns"):
            name = entry.get("field_name", entry.get("name")) if isinstance(entry, dict) else None
            if isinstance(name, str) and name in wanted:
                labels.setdefault(name, entry.get("name"))
                if own.get(name) == wanted[name]:
                    entries.setdefault(name, entry)
        index_columns += [name for name in _listed(document, "index_columns") if isinstance(name, str)]
    for name, label in (indexes | labels).items():
        untyped = {"pandas_type": "object", "numpy_type": "object", "metadata": None}
        entries.setdefault(name, {"name": label, "field_name": name, **untyped})
    for column in columns:
        details = entries.get(column.field.name, {}).get("metadata")
        if isinstance(details, dict) and "num_categories" in details and column.categories is not None:
            details.update(num_categories=column.categories, ordered=column.field.type.ordered)

    first = documents[0][1]
    kept: list[Any] = [name for name in dict.fromkeys(index_columns) if name in wanted]
    if is_one_file and not index_columns:
        kept = _listed(first, "index_columns")
    return first | {"index_columns": kept, "columns": list(entries.values())}


def _geo_columns(document: dict[str, Any]) -> dict[str, dict[str, Any]]:
    columns = document.get("columns")
    pairs = columns.items() if isinstance(columns, dict) else ()
    return {name: column for name, column in pairs if isinstance(column, dict)}


def _joined_geo(files: Sequence[FileSchema], columns: Sequence[Column]) -> dict[str, Any]:
    documents = [(file, _document(file.schema, _GEO)) for file in files]
    first = next((document for _, document in documents if _geo_columns(document)), None)
    if first is None:
        return documents[0][1]
    joined = {}
    for name in (column.field.name for column in columns):
        having = {
            file.path: _geo_columns(document).get(name, {})
            for file, document in documents
            if name in file.schema.logical.names
        }
        if any(having.values()):
            joined[name] = _joined_geometry(name, having, {column.field.name for column in columns})
    if not joined:
        return {}
    primary = first.get("primary_column")
    return first | {
        "primary_column": primary if str(primary) in joined else next(iter(joined)),
        "columns": joined,
    }


def _joined_geometry(name: str, having: dict[str, dict[str, Any]], names: set[str]) -> dict[str, Any]:
    """`having` is the column's entry in each file, by path. It is empty in a file that is not GeoParquet."""
    described = {path: entry for path, entry in having.items() if entry}
    first_path, first = next(iter(described.items()))
    for path, entry in described.items():
        for item, default in _GEO_MEANING.items():
            if _identifier(entry.get(item, default)) != _identifier(first.get(item, default)):
                raise DataError(
                    f"The geometries in column {shown(name)} have one {item} in {first_path} and another in "
                    f"{path}, so they cannot stand in one column. Convert one file, or sort them apart."
                )
    entries = list(having.values())
    joined = {item: value for item, value in first.items() if item in _GEO_MEANING or _agree(entries, item)}
    kinds = [_listed(entry, "geometry_types") for entry in entries]
    joined["geometry_types"] = (
        list(dict.fromkeys(str(kind) for own in kinds for kind in own)) if all(kinds) else []
    )
    if box := _union([_listed(entry, "bbox") for entry in entries]):
        joined["bbox"] = box
    match joined.get("covering"):
        case {"bbox": {"xmin": [str(covering), *_]}} if covering not in names:
            del joined["covering"]
    return joined


def _identifier(value: Any) -> Any:
    """A reference system's code, since its full description varies with the version of PROJ."""
    match value:
        case {"id": {"authority": authority, "code": code}}:
            value = f"{authority}:{code}"
    # GeoParquet always stores longitude first, so these two are the same.
    return "OGC:CRS84" if value == "EPSG:4326" else value


def _agree(entries: Sequence[dict[str, Any]], item: str) -> bool:
    return all(entry.get(item) == entries[0].get(item) for entry in entries)


def _union(boxes: Sequence[list[Any]]) -> list[float] | None:
    """None if a box is missing, or crosses the antimeridian."""
    half = len(boxes[0]) // 2
    for box in boxes:
        is_numbers = all(isinstance(edge, int | float) for edge in box)
        if len(box) != 2 * half or not box or not is_numbers or not box[0] <= box[half]:
            return None
    edges = list(zip(*boxes, strict=True))
    return [*map(min, edges[:half]), *map(max, edges[half:])]

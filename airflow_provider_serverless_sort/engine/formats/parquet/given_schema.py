"""The option `schema`: the output's columns as the user fixes them, and which files fit those."""

from collections.abc import Collection, Sequence
from typing import Any

import pyarrow as pa

from ...errors import DataError, UsageError
from ...keys.columns import loose, shown
from .joining import FileSchema, join_columns, matched
from .schema import Column, Schema, spelling


def schema_from_arrow(given: Any) -> Schema:
    try:
        arrow = pa.schema(given)
        if not arrow.names:
            raise UsageError("schema has no columns.")
        return Schema.of_arrow(arrow)
    except (pa.ArrowException, TypeError) as error:
        raise UsageError(f"schema cannot be stored in Parquet: {error}.") from None


def fitted_columns(given: Schema, files: Sequence[FileSchema], chosen: Collection[str]) -> list[Column]:
    """Returns the given columns, and then those that only the files have.

    Raises DataError if the output would need one of the latter, which it does unless the user has `chosen`
    its columns, or if a file's column has another shape than the given one.
    """
    names = given.logical.names
    others = []
    for file in files:
        own = file.schema
        places = matched(own.logical.names, names)
        for column, (name, place) in enumerate(zip(own.logical.names, places, strict=True)):
            if place is None:
                refuse_unlisted(name, file.path, chosen)
            elif column not in file.all_null and not _fits(
                own.stored_types[column], given.stored_types[place]
            ):
                raise DataError(
                    f"Column {shown(name)} is {spelling(own.logical.types[column])} in {file.path}, which "
                    f"does not fit the schema's {spelling(given.logical.types[place])}."
                )
        if unlisted := [one for one, place in zip(own.columns, places, strict=True) if place is None]:
            others.append(FileSchema(file.path, own.rebuilt(unlisted, {})))
    return [*given.columns, *join_columns(others)]


def refuse_unlisted(name: str, path: str, chosen: Collection[str]) -> None:
    if not chosen or loose(name) in map(loose, chosen):
        raise DataError(
            f"{path} has the column {shown(name)}, which the schema lacks. Add it to the schema, or leave it "
            "out with columns."
        )


def _fits(own: Any, given: Any) -> bool:
    """Whether the types have one shape. Single values are checked as they are converted."""
    if pa.types.is_null(own):
        return True
    if pa.types.is_struct(own) and pa.types.is_struct(given):
        return all(one.name in given.names and _fits(one.type, given.field(one.name).type) for one in own)
    if own.num_fields or given.num_fields:
        return own.id == given.id and _fits(own.field(0).type, given.field(0).type)
    return not pa.types.is_null(given)

"""Hive's partition folders, whose names are `column=value`."""

import re
from urllib.parse import unquote

#: The value of a partition whose column is null.
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
#: Matches the name of a partition's folder.
PARTITION = re.compile(r"(?P<name>[^=]+)=(?P<value>.*)", re.DOTALL)

#: The value of each partition column, outermost first. None stands for null.
FolderValues = dict[str, str | None]


def folder_values(path: str) -> FolderValues:
    """Returns the columns that the folders of a relative path name."""
    values: FolderValues = {}
    for folder in path.split("/")[:-1]:
        if partition := PARTITION.match(folder):
            value = partition["value"]
            values[_unescaped(partition["name"])] = None if value == NULL_PARTITION else _unescaped(value)
    return values


def _unescaped(text: str) -> str:
    return unquote(text, errors="surrogateescape")

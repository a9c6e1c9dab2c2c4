"""Text for `read_range`. Every job imports this module, so it imports PyArrow only when it is used."""

from typing import Any

from ..text.table import Table


def text_to_arrow(table: Table, records: bytes) -> Any:
    from .arrow import arrow_table

    return arrow_table(table, records)

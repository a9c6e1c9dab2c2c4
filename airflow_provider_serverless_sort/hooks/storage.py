"""A storage connection of either type."""

from airflow.sdk import BaseHook

from ..engine.errors import UsageError
from ..engine.storage import Access
from .amazon import amazon_access
from .cos import cos_access

_READERS = {"ibm_cos": cos_access, "aws": amazon_access}


def access_for(conn_id: str | None) -> Access:
    """With no connection, the `AWS_*` variables or the machine's own identity apply."""
    if not conn_id:
        return Access()
    connection = BaseHook.get_connection(conn_id)
    if connection.conn_type not in _READERS:
        raise UsageError(
            f'Connection "{conn_id}" is of type {connection.conn_type}. Use {" or ".join(_READERS)}.'
        )
    return _READERS[connection.conn_type](connection)

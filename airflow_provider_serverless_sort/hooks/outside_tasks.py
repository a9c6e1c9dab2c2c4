"""Reads a connection from a command that runs beside Airflow, and not in a task."""

import os

# Airflow 3.1 has it nowhere else.
from airflow.exceptions import AirflowNotFoundException  # type: ignore[attr-defined]

from ..engine.errors import UsageError
from .lithops import Config, LithopsHook


def lithops_config(conn_id: str) -> Config:
    """Looks where `airflow connections get` does: in variables, the secrets back end and the database."""
    # Outside a task, Airflow reads its database only in a process that says it is a server.
    os.environ.setdefault("_AIRFLOW_PROCESS_CONTEXT", "server")
    try:
        return LithopsHook(conn_id).get_conn()
    except AirflowNotFoundException as error:
        raise UsageError(
            f"{error}. Run this where Airflow's database or secrets back end can be read, or define the "
            "connection in a variable AIRFLOW_CONN_<ID>."
        ) from None
    except ImportError as error:
        if "SUPERVISOR_COMMS" not in str(error):
            raise
        # Airflow 3.1.0 would ask the supervisor of a task, and there is none.
        raise UsageError(
            f'This Airflow cannot read "{conn_id}", or its storage connection, from its database outside a '
            "task. Define each in a variable AIRFLOW_CONN_<ID>."
        ) from None

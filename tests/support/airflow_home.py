"""Real Airflow for tests: `airflow_home.run(DAGS / "terasort.py", conf=..., variables=...)`."""

import fcntl
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from airflow_provider_serverless_sort.demo.home import AirflowHome

DAGS = Path(__file__).parents[2] / "dags"


def connection(conn_id, conn_type, **fields):
    """The environment variable that defines an Airflow connection."""
    return {f"AIRFLOW_CONN_{conn_id.upper()}": json.dumps({"conn_type": conn_type, **fields})}


def copy_database(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory, worker_id):
    """A migrated database with nothing in it, made once for all of pytest's processes."""
    base = tmp_path_factory.getbasetemp()
    shared = base if worker_id == "master" else base.parent
    database = shared / "empty-airflow.db"
    with open(shared / "empty-airflow.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not database.exists():
            with AirflowHome(shared / "migration") as home:
                home.migrate()
            copy_database(home.database, database)
    return database


@pytest.fixture(scope="session")
def airflow_home(tmp_path_factory, empty_database):
    with AirflowHome(tmp_path_factory.mktemp("airflow")) as home:
        copy_database(empty_database, home.database)
        yield home

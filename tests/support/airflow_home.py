"""Real Airflow for tests: `airflow_home.run(DAGS / "terasort.py", conf=..., variables=...)`."""

import fcntl
import json
import secrets
import sqlite3
from contextlib import closing
from pathlib import Path
from textwrap import dedent, indent

import pytest

from airflow_provider_serverless_sort.demo.home import AirflowHome

DAGS = Path(__file__).parents[2] / "dags"

_DAG_FILE = """
from datetime import timedelta
from airflow.sdk import DAG, Asset, AssetAlias, task
from airflow_provider_serverless_sort.operators import *

HERE = {here!r}
with DAG({dag_id!r}, default_args={{"retry_delay": timedelta(0)}}) as dag:
"""


def connection(conn_id, conn_type, **fields):
    """The environment variable that defines an Airflow connection."""
    return {f"AIRFLOW_CONN_{conn_id.upper()}": json.dumps({"conn_type": conn_type, **fields})}


def amazon_connection(conn_id, store, **extra):
    """An Amazon connection to a test server."""
    access = store.access
    extra = {"endpoint_url": access.endpoint_url, "region_name": access.region, **extra}
    return connection(
        conn_id, "aws", login=access.access_key_id, password=access.secret_access_key, extra=extra
    )


def cos_connection(conn_id, store, **extra):
    """An IBM COS connection to a test server."""
    access = store.access
    extra = {"endpoint_url": access.endpoint_url, "ca_bundle": access.ca_bundle, **extra}
    return connection(
        conn_id, "ibm_cos", login=access.access_key_id, password=access.secret_access_key, extra=extra
    )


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


@pytest.fixture
def run_tasks(airflow_home, tmp_path):
    """Run the body of a `with DAG(...)` block. In it, `HERE` is the test's folder."""

    def run(body, **settings):
        file = tmp_path / f"dag_{secrets.token_hex(6)}.py"
        file.write_text(_DAG_FILE.format(here=str(tmp_path), dag_id=file.stem) + indent(dedent(body), "    "))
        return airflow_home.run(file, **settings)

    return run

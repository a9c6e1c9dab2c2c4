"""An Airflow home of its own, with a process that runs DAGs in it one after another."""

import os
import shutil
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, Self, TypeVar

from . import runner
from .runner import DagResult

R = TypeVar("R")


class AirflowHome:
    """Airflow reads its settings once, on import, so it lives in a child process and never in the caller."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.dags = folder / "dags"
        self.database = folder / "airflow.db"
        self.dags.mkdir(parents=True, exist_ok=True)
        #: For every Airflow process in this home. The caller's own Airflow settings are left out.
        #: Change them before the first call.
        self.variables = {
            name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")
        } | {
            "AIRFLOW_HOME": str(folder),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__LOGGING__COLORED_CONSOLE_LOG": "false",
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        }
        self._process = ProcessPoolExecutor(
            1,
            get_context("spawn"),
            initializer=runner.enter,
            initargs=(self.variables, folder / "airflow.log"),
        )

    def call(self, function: Callable[..., R], *arguments: Any) -> R:
        """Run a module-level function in the Airflow process."""
        return self._process.submit(function, *arguments).result()

    def migrate(self) -> None:
        self.call(runner.migrate)

    def run(
        self,
        dag_file: Path,
        dag_id: str | None = None,
        *,
        conf: Mapping[str, Any] | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> DagResult:
        """Run a DAG to its end as `airflow dags test` does. A failed run is a result, not an exception.

        :param dag_id: needed only when the file has several DAGs.
        :param conf: values for the DAG's params.
        :param variables: environment variables for this run alone, such as `AIRFLOW_CONN_*`.
        """
        copy = Path(shutil.copy(dag_file, self.dags))
        try:
            return self.call(runner.run_dag, copy, dag_id, dict(conf or {}), dict(variables or {}))
        finally:
            copy.unlink()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.shutdown()

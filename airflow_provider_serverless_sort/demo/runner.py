"""What runs inside an `AirflowHome`'s process. Airflow is imported only there, after `enter`."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch


@dataclass(frozen=True)
class TaskResult:
    state: str
    tries: int
    seconds: float
    xcom: dict[str, Any]
    #: The templated arguments, as the UI shows them.
    rendered: dict[str, Any]
    #: The extra of each asset event that the task sent, by the asset's URI.
    asset_events: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class DagResult:
    state: str
    #: By task id; an instance of a mapped task is `task_id[index]`.
    tasks: dict[str, TaskResult]
    #: Everything that Airflow and the tasks printed.
    log: str


def enter(variables: Mapping[str, str], log_file: Path) -> None:
    os.environ.clear()
    os.environ.update(variables)
    log = os.open(log_file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    os.dup2(log, sys.stdout.fileno())
    os.dup2(log, sys.stderr.fileno())


def migrate() -> None:
    from airflow.utils.db import initdb

    initdb()


def run_dag(file: Path, dag_id: str | None, conf: dict[str, Any], variables: dict[str, str]) -> DagResult:
    from airflow.cli.cli_parser import get_parser
    from airflow.models.dagbag import DagBag

    log_file = Path(os.environ["AIRFLOW_HOME"], "airflow.log")
    log_start = log_file.stat().st_size
    # As when a task runs, a DAG can import what lies beside it. Airflow 3.1.0's `DagBag` does not see to it.
    with patch.dict(os.environ, variables), patch.object(sys, "path", [*sys.path, str(file.parent)]):
        bag = DagBag(file)
        if bag.import_errors:
            raise ImportError("\n".join(bag.import_errors.values()))
        (dag,) = [bag.dags[dag_id]] if dag_id else bag.dags.values()
        # Early releases of Airflow 3.1 test only a DAG that is in the database already.
        reserialize = get_parser().parse_args(["dags", "reserialize"])
        reserialize.func(reserialize)
        run = dag.test(run_conf=conf)
    sys.stdout.flush()
    sys.stderr.flush()
    log = log_file.read_bytes()[log_start:].decode(errors="replace")
    return DagResult(str(run.state), _task_results(run), log)


def _task_results(run: Any) -> dict[str, TaskResult]:
    from airflow.models.asset import AssetEvent
    from airflow.models.renderedtifields import RenderedTaskInstanceFields
    from airflow.models.xcom import XComModel
    from airflow.utils.session import create_session
    from sqlalchemy import select

    results = {}
    with create_session() as session:
        sent = select(AssetEvent).filter_by(source_dag_id=run.dag_id, source_run_id=run.run_id)
        events = session.scalars(sent).all()
        for task in run.get_task_instances(session=session):
            pushed = XComModel.get_many(
                dag_ids=run.dag_id, run_id=run.run_id, task_ids=task.task_id, map_indexes=task.map_index
            )
            results[task.task_id if task.map_index < 0 else f"{task.task_id}[{task.map_index}]"] = TaskResult(
                state=str(task.state),
                tries=task.try_number,
                seconds=task.duration or 0.0,
                xcom={entry.key: entry.value for entry in session.scalars(pushed)},
                rendered=RenderedTaskInstanceFields.get_templated_fields(task, session=session) or {},
                asset_events={
                    event.uri: event.extra
                    for event in events
                    if (event.source_task_id, event.source_map_index) == (task.task_id, task.map_index)
                },
            )
    return results

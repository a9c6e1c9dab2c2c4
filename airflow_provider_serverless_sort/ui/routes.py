"""Serves a task instance's report to those who may read its XComs.

XCom holds numbers and names, never HTML: the page is drawn here, so a task cannot put a script on
Airflow's origin.
"""

import re
from typing import Any

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import requires_access_dag
from airflow.models.xcom import XComModel
from airflow.sdk.execution_time.xcom import XCom
from airflow.utils.session import create_session
from fastapi import Depends, FastAPI
from fastapi.responses import HTMLResponse

from ..engine.errors import SortError
from ..report.page import CONTENT_POLICY, page, paragraph
from ..report.sort_page import sort_page
from ..report.sort_report import XCOM_KEY, SortReport

app = FastAPI(openapi_url=None)


@app.get(
    "/report/{dag_id}/{task_id}/{map_index}/{run_id:path}",
    dependencies=[Depends(requires_access_dag("GET", DagAccessEntity.XCOM))],
)
def report(dag_id: str, task_id: str, map_index: str, run_id: str) -> HTMLResponse:
    # For a task that is not mapped, the UI leaves its placeholder in the address.
    index = int(map_index) if re.fullmatch("[0-9]{1,9}", map_index) else -1
    stored = _stored_report(dag_id, task_id, index, run_id) if run_id else None
    if stored is None:
        return _no_report(
            "A ServerlessSortOperator task has one once it succeeds, unless do_xcom_push is off."
        )
    try:
        return _respond(sort_page(SortReport.from_json(stored)), 200)
    except SortError as error:
        return _no_report(str(error))


def _stored_report(dag_id: str, task_id: str, map_index: int, run_id: str) -> Any:
    query = XComModel.get_many(
        dag_ids=dag_id, task_ids=task_id, map_indexes=map_index, run_id=run_id, key=XCOM_KEY, limit=1
    )
    with create_session() as session:
        entry = session.scalars(query).first()
        if entry is None:
            return None
        # A custom XCom back end leaves a reference in place of the value.
        return XCom.deserialize_value(entry) if isinstance(entry.value, str) else entry.value


def _no_report(reason: str) -> HTMLResponse:
    return _respond(page("No sort report", paragraph(reason)), 404)


def _respond(html: str, status: int) -> HTMLResponse:
    return HTMLResponse(
        html, status, {"Content-Security-Policy": CONTENT_POLICY, "Cache-Control": "no-store"}
    )

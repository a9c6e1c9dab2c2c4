"""The "Sort report" tab of a task instance."""

from urllib.parse import urlsplit

from airflow.configuration import conf
from airflow.plugins_manager import AirflowPlugin
from starlette.types import Receive, Scope, Send

_PREFIX = "/serverless-sort"
_ROOT = urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/")


async def _app(scope: Scope, receive: Receive, send: Send) -> None:
    """Every Airflow process loads plugins, each task included, and only the API server needs the routes."""
    from .routes import app

    await app(scope, receive, send)


class ServerlessSortPlugin(AirflowPlugin):
    name = "serverless_sort"
    fastapi_apps = [{"name": "Serverless Sort", "app": _app, "url_prefix": _PREFIX}]  # noqa: RUF012
    external_views = [  # noqa: RUF012
        {
            "name": "Sort report",
            "href": _ROOT + _PREFIX + "/report/{DAG_ID}/{TASK_ID}/{MAP_INDEX}/{RUN_ID}",
            "destination": "task_instance",
            "url_route": "sort-report",
        }
    ]

"""The engine, which needs no Airflow. Names are imported on first use, so that start-up stays short."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .dataset import Dataset as Dataset
    from .environment import Environment as Environment
    from .errors import SortError as SortError
    from .generator import teragen as teragen

_HOMES = {
    "Dataset": "dataset",
    "Environment": "environment",
    "SortError": "errors",
    "plan": "sorting.dry_run",
    "profile": "planning.profiler",
    "read_range": "sorting.ranges",
    "sort": "sorting.coordinator",
    "teragen": "generator",
    "validate": "sorting.validation",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

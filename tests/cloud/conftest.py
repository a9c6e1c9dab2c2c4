from importlib import import_module
from pathlib import Path

import pytest


@pytest.fixture
def tasks(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).with_name("tasks"))
    return import_module("cloud_tasks")

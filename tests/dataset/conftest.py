import pytest

from airflow_provider_serverless_sort.engine import Environment


@pytest.fixture
def here():
    """Runs the tasks in this process, which is quick and lets a test see their side effects."""
    return Environment(in_process=True)

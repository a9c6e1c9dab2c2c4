"""A store for a new scheme needs only `register_store`."""

from types import SimpleNamespace

import pytest

from airflow_provider_serverless_sort.engine.errors import UsageError
from airflow_provider_serverless_sort.engine.storage import (
    Access,
    is_remote,
    normalise,
    open_store,
    parent,
    paths,
    register_store,
    registry,
)


def test_a_registered_scheme_is_a_path(monkeypatch):
    with pytest.raises(UsageError, match="not supported"):
        normalise("toy://bucket/a")
    monkeypatch.setattr(registry, "_stores", {})
    register_store("toy", lambda location, access: SimpleNamespace(identity=location.root))
    try:
        path = normalise("TOY://bucket/a/b")
        assert is_remote(path)
        assert parent(parent(parent(path))) == open_store(path, Access()).identity == "toy://bucket/"
    finally:
        paths.SCHEMES.remove("toy")

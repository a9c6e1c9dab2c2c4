"""A store for a new scheme needs only `register_store`."""

from types import SimpleNamespace

import pytest

from airflow_provider_serverless_sort.engine import sort, teragen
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
from airflow_provider_serverless_sort.engine.storage.bucket import BucketStore
from tests.support.places import only_on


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


@only_on("s3")
@pytest.mark.parametrize("target", ["out.txt", "out/"])
def test_jobs_read_and_write_a_registered_scheme(place, target):
    root = place.root.replace("s3://", "toy://")
    environment = place.environment(in_process=True)
    register_store("toy", BucketStore)
    try:
        teragen(root + "in.txt", rows=100, num_workers=2, environment=environment)
        parts = sort(root + "in.txt", root + target, header=False, environment=environment).parts
    finally:
        paths.SCHEMES.remove("toy")
    files = place.contents()
    output = b"".join(files[part.removeprefix(root)] for part in parts)
    assert output.splitlines() == sorted(files["in.txt"].splitlines())

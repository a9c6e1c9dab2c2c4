import os
from pathlib import Path

import pytest

from airflow_provider_serverless_sort.engine.errors import UsageError
from airflow_provider_serverless_sort.engine.storage import basename, join, normalise, parent


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("/a/./b//c", "/a/b/c"),
        ("/a/b/", "/a/b/"),
        ("/", "/"),
        (Path("/a/b"), "/a/b"),
        ("file:///a/b%20c/", "/a/b c/"),
        ("file://localhost/a", "/a"),
        ("/a/b%20c", "/a/b%20c"),
        ("S3://bucket", "s3://bucket/"),
        ("s3://bucket/a//b/../c?d#e", "s3://bucket/a//b/../c?d#e"),
        ("cos://eu-de/bucket/a/", "cos://eu-de/bucket/a/"),
    ],
)
def test_normalise(given, expected):
    assert normalise(given) == normalise(expected) == expected


def test_relative_paths_mean_what_they_do_in_a_shell(tmp_path, monkeypatch):
    (tmp_path / "real/deep").mkdir(parents=True)
    os.symlink("real/deep", tmp_path / "link")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", "/home/x")
    assert normalise("out/") == f"{tmp_path}/out/"
    assert normalise("link/../a") == f"{tmp_path}/real/a"
    assert normalise("~/a") == "/home/x/a"


@pytest.mark.parametrize(
    "given", ["", None, 7, "a\0", "gs://b/k", "s3://", "cos://bucket", "file://a/b", Path("s3://b/k")]
)
def test_what_is_no_path_is_refused(given):
    with pytest.raises(UsageError):
        normalise(given)


def test_a_password_in_a_url_is_not_repeated():
    with pytest.raises(UsageError) as refusal:
        normalise("s3://id:se/cret@bucket/key")
    assert "cret" not in str(refusal.value)


@pytest.mark.parametrize("root", ["/", "s3://b/", "cos://r/b/"])
def test_taking_paths_apart(root):
    assert join(root, "a", "b/") == f"{root}a/b/"
    assert parent(f"{root}a/b/") == parent(f"{root}a/b") == f"{root}a/"
    assert parent(f"{root}a") == parent(root) == root
    assert basename(f"{root}a/b/") == basename(f"{root}b") == "b"

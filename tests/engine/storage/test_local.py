import errno
import os
import subprocess
import sys
import time

import pytest

from airflow_provider_serverless_sort.engine.errors import InputChanged, OutOfSpace
from tests.support.places import only_on

pytestmark = only_on("local")


def test_scratch_is_private(place):
    place.put({"a": b"1"})
    assert os.stat(place / "a").st_mode & 0o777 == 0o600


def test_an_edit_that_keeps_size_and_time_is_seen(place):
    place.put({"a": b"old"})
    entry, status = place.store.stat(place / "a"), os.stat(place / "a")
    time.sleep(0.02)
    with open(entry.path, "r+b") as file:
        file.write(b"new")
    os.utime(entry.path, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(InputChanged):
        place.store.read(entry.path, version=entry.version)


def test_short_writes_are_completed(place, monkeypatch):
    monkeypatch.setattr(os, "pwritev", lambda file, views, at: os.pwrite(file, b"".join(views)[:3], at))
    place.store.write(place / "a", [b"a", b"bc", b"defgh", b"i", b"jk"])
    assert place.contents() == {"a": b"abcdefghijk"}


def test_a_full_disk_leaves_the_earlier_file(place, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    place.put({"a": b"old"})
    monkeypatch.setattr(os, "pwritev", full)
    with pytest.raises(OutOfSpace, match="/a: No space left"):
        place.store.write(place / "a", b"new")
    assert place.contents() == {"a": b"old"}


def test_deleting_a_tree_never_follows_links(place):
    place.put({"keep/a": b"1", "job/x/b": b"1"})
    os.symlink("../keep", place / "job/link")
    place.store.delete_tree(place / "job/")
    assert os.listdir(place.root) == ["keep"]
    assert place.contents() == {"keep/a": b"1"}


def test_local_work_imports_nothing_heavy(place):
    code = (
        "import sys; from airflow_provider_serverless_sort.engine.storage import *;"
        "find_inputs(sys.argv[1], Access()); print({'numpy', 'botocore', 'urllib3'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, place.root], text=True) == "set()\n"

"""The shaped store is the yardstick of other tests, so it is checked with a plain HTTP client."""

import http.client
import os
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.shaped_store import Faults, Shape, ShapedStore, Stall


@pytest.fixture(scope="module")
def store():
    with ShapedStore() as store:
        store.put("s3://bucket/big", bytes(1_000_000))
        store.put("s3://bucket/small", b"0123456789")
        yield store


def fetch(store, key):
    connection = http.client.HTTPConnection(store.endpoint.removeprefix("http://"))
    try:
        connection.request("GET", f"/bucket/{key}")
        reply = connection.getresponse()
        reply.read()
        return reply.status
    except (http.client.IncompleteRead, ConnectionError) as error:
        return type(error).__name__
    finally:
        connection.close()


@pytest.mark.parametrize(
    ("shape", "key", "least"),
    [
        (Shape(latency=0.1), "small", 0.1),
        (Shape(worker_bandwidth=20e6), "big", 0.2),
        (Shape(total_bandwidth=20e6), "big", 0.2),
        (Shape(request_rate=20), "small", 0.15),
    ],
)
def test_each_limit_holds_across_connections(store, shape, key, least):
    store.reshape(shape)
    started = time.monotonic()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fetch, [store] * 4, [key] * 4)) == [200] * 4
    assert time.monotonic() - started >= least


def test_faults_repeat_with_their_seed(store):
    def outcomes():
        store.reshape(Shape(faults=Faults(seed=1, throttled=0.3, dropped=0.2, short=0.2)))
        return [fetch(store, "small") for _ in range(60)]

    first = outcomes()
    assert set(first) == {200, 429, 503, "RemoteDisconnected", "IncompleteRead"}
    assert outcomes() == first
    assert store.counts()["short"] == Counter(first)["IncompleteRead"]


def test_a_triggered_stall_picks_one_process_and_spares_the_starter(store):
    store.reshape(Shape(stalls=(Stall(0.01, trigger="small"),)))
    fetch(store, "small")
    script = (
        "import http.client, sys\n"
        "for key in 'big', 'small', 'big':\n"
        "    connection = http.client.HTTPConnection(sys.argv[1])\n"
        "    connection.request('GET', '/bucket/' + key)\n"
        "    connection.getresponse().read()"
    )
    command = [sys.executable, "-c", script, store.endpoint.removeprefix("http://")]
    clients = [subprocess.Popen(command) for _ in range(2)]
    assert [client.wait() for client in clients] == [0, 0]
    assert Counter(pid for _, pid, _ in store.log()) == {os.getpid(): 1} | {c.pid: 3 for c in clients}
    assert store.counts()["stalled"] == 2

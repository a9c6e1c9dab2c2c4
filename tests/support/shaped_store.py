"""An S3 endpoint on loopback with a chosen latency, bandwidth, request rate, errors and stalls.

    with ShapedStore(Shape(latency=0.02, worker_bandwidth=5e6, request_rate=500)) as store:
        store.put("s3://bucket/in.csv", data)
        sort("s3://bucket/in.csv", "s3://bucket/out.csv", key="id", environment=store.environment(workers=24))

The server is a process of its own that mostly sleeps, so two cores can serve dozens of I/O-bound workers. It
learns from Linux's /proc which process owns a connection, so the product needs no hook for it.
"""

import pickle
import random
import re
import socket
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from math import inf
from pathlib import Path
from urllib.parse import parse_qsl, unquote

from .connection_owner import ConnectionOwners
from .memory_s3 import Blob, Features, MemoryS3, Refusal, Request

#: A transfer holds a link for about this many seconds at a time, so that others get their turn.
TURN = 0.01


@dataclass(frozen=True)
class Stall:
    """Sleep before requests. Patterns are searched in a line such as "GET bucket/key bytes=0-99"."""

    seconds: float
    #: The requests that stall.
    pattern: str = ""
    #: If given, only the first `victims` processes to send a request like this stall, from that one on.
    #: The process that started the store is never among them.
    trigger: str | None = None
    victims: int = 1
    #: If given, only these processes stall.
    pids: tuple[int, ...] = ()
    #: How many requests stall in all.
    times: float = inf
    #: Whether the request still takes effect if its sender has given up or died meanwhile.
    lands: bool = False


@dataclass(frozen=True)
class Faults:
    """The share of the requests that match `pattern` which meets each fault."""

    seed: int = 0
    #: Answered with 429 or 503.
    throttled: float = 0
    #: The connection closes with no reply, before or after the request took effect.
    dropped: float = 0
    #: The reply's body ends half way.
    short: float = 0
    pattern: str = ""
    #: One bit of the request's body flips on its way.
    flipped: float = 0


@dataclass(frozen=True)
class Shape:
    """Bandwidths are bytes a second, for each direction. Requests past the rate wait their turn."""

    latency: float = 0
    worker_bandwidth: float = inf
    total_bandwidth: float = inf
    request_rate: float = inf
    #: A request that would wait longer than this for its turn is answered with 503.
    longest_queue: float = inf
    faults: Faults = Faults()
    stalls: tuple[Stall, ...] = ()
    features: Features = field(default_factory=Features)


class ShapedStore:
    """The server, as a context manager. Its own methods are neither shaped nor counted."""

    def __init__(self, shape=None):
        self.shape = shape or Shape()

    def __enter__(self):
        command = [sys.executable, "-c", f"from {__name__} import serve; serve()"]
        root = Path(__file__).parents[2]
        self.process = subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.endpoint = f"http://127.0.0.1:{self._call('port')}"
        self.reshape(self.shape)
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.communicate()

    def _call(self, name, *arguments):
        pickle.dump((name, arguments), self.process.stdin)
        self.process.stdin.flush()
        return pickle.load(self.process.stdout)

    @property
    def variables(self):
        """Environment variables that point a command at this store."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": "shaped",
            "AWS_SECRET_ACCESS_KEY": "shaped-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    @property
    def access(self):
        from airflow_provider_serverless_sort.engine.storage import Access

        return Access(
            endpoint_url=self.endpoint,
            region="us-east-1",
            access_key_id="shaped",
            secret_access_key="shaped-secret",
        )

    def environment(self, workers=None, **settings):
        """An Environment on this store, with `workers` slots on Lithops' localhost back end."""
        from airflow_provider_serverless_sort.engine.environment import Environment

        config = {"lithops": {"backend": "localhost", "storage": "localhost"}}
        if workers:
            config["localhost"] = {"worker_processes": workers}
        access = self.access
        return Environment(input_access=access, output_access=access, lithops_config=config, **settings)

    def reshape(self, shape):
        """Keep the objects, and start counts, faults and stalls afresh."""
        self.shape = shape
        self._call("reshape", shape)

    def release(self):
        """End every stall now, and let no later request stall."""
        self._call("release")

    def put(self, url, data):
        self._call("put", url.removeprefix("s3://"), bytes(data))

    def get(self, url):
        """The object's bytes, or None."""
        return self._call("get", url.removeprefix("s3://"))

    def urls(self):
        return [f"s3://{path}" for path in self._call("paths")]

    def open_uploads(self):
        return self._call("open_uploads")

    def counts(self):
        """A Counter of reads, writes, bytes_read, bytes_written, stalled, and each kind of fault.

        `landed` counts the requests that stalled with `lands` and have since been carried out or refused.
        """
        return self._call("counts")

    def log(self):
        """(time.time(), pid, line) for each request since the last `reshape`."""
        return self._call("log")


class Link:
    """A resource that serves `rate` units a second, first come, first served."""

    def __init__(self, rate):
        self.rate, self.free_at = rate, 0.0

    def reserve(self, units, now):
        self.free_at = max(self.free_at, now) + units / self.rate
        return self.free_at


class Shaper:
    """Decides when each request and byte may pass, and which requests fail."""

    def __init__(self, shape, starter):
        self.shape, self.starter = shape, starter
        self.lock = threading.Lock()
        self.random = random.Random(shape.faults.seed)
        self.requests = Link(shape.request_rate)
        self.total = defaultdict(lambda: Link(shape.total_bandwidth))
        self.each = defaultdict(lambda: Link(shape.worker_bandwidth))
        self.victims = defaultdict(set)
        self.stalled = Counter()
        self.released = threading.Event()
        self.counts = Counter()
        self.log = []

    def stall(self, pid, line):
        """The stalls that this request meets."""
        met = []
        for stall in self.shape.stalls:
            victims = self.victims[stall]
            if stall.trigger is not None:
                if pid != self.starter and len(victims) < stall.victims and re.search(stall.trigger, line):
                    victims.add(pid)
                if pid not in victims:
                    continue
            chosen = not stall.pids or pid in stall.pids
            if chosen and self.stalled[stall] < stall.times and re.search(stall.pattern, line):
                self.stalled[stall] += 1
                self.counts["stalled"] += 1
                met.append(stall)
        return met

    def fault(self, line):
        faults = self.shape.faults
        if not re.search(faults.pattern, line):
            return None
        shares = [faults.throttled / 2] * 2 + [faults.dropped / 2] * 2 + [faults.short, faults.flipped]
        kinds = [
            "throttled 429",
            "throttled 503",
            "dropped before",
            "dropped after",
            "short",
            "flipped",
            None,
        ]
        return self.random.choices(kinds, [*shares, 1 - sum(shares)])[0]

    def admit(self, pid, line):
        """Sleep through the request's stalls, queue and latency.

        Returns its fault, if any, and whether it takes effect without its sender.
        """
        with self.lock:
            self.log.append((time.time(), pid, line))
            self.counts["reads" if line.startswith(("GET", "HEAD")) else "writes"] += 1
            stalls, fault = self.stall(pid, line), self.fault(line)
        self.released.wait(sum(stall.seconds for stall in stalls))
        with self.lock:
            turn = now = time.monotonic()
            if self.requests.free_at - now > self.shape.longest_queue:
                fault = "throttled 503"
            else:
                turn = self.requests.reserve(1, now) - 1 / self.shape.request_rate
            if fault:
                self.counts[fault.split()[0]] += 1
        sleep_until(turn + self.shape.latency)
        return fault, any(stall.lands for stall in stalls)

    def paced(self, pid, direction, data):
        """Yield slices of `data` no faster than the worker's and the store's links allow."""
        step = int(
            min(max(min(self.shape.worker_bandwidth, self.shape.total_bandwidth) * TURN, 2**17), 2**24)
        )
        due = time.monotonic()
        for start in range(0, len(data), step):
            piece = data[start : start + step]
            with self.lock:
                # Going on from when the last slice was due keeps oversleeping from lowering the rate.
                since = max(due, time.monotonic() - 5 * TURN)
                links = self.each[pid, direction], self.total[direction]
                due = max(link.reserve(len(piece), since) for link in links)
                self.counts[direction] += len(piece)
            sleep_until(due)
            yield piece


def sleep_until(moment):
    time.sleep(max(0, moment - time.monotonic()))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.pid = self.server.owners.find(self.client_address[1], self.server.server_address[1])
        with suppress(ConnectionError):
            super().handle()

    def serve(self):
        shaper = self.server.shaper
        path, _, query = self.path.partition("?")
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        arguments = dict(parse_qsl(query, keep_blank_values=True))
        request = Request(self.command, unquote(path[1:]), arguments, headers, body)
        line = f"{self.command} {unquote(self.path[1:])} {headers.get('range', '')}".rstrip()
        fault, lands = shaper.admit(self.pid, line)
        if not lands:
            for _ in shaper.paced(self.pid, "bytes_written", memoryview(body)):
                self.check_connected()
            self.check_connected()
        if fault == "flipped" and body:
            middle = len(body) // 2
            request.body = body[:middle] + bytes([body[middle] ^ 1]) + body[middle + 1 :]
        if fault == "dropped before":
            raise ConnectionAbortedError
        if fault in ("throttled 429", "throttled 503"):
            reply = Refusal(int(fault[-3:]), "SlowDown").reply
        else:
            reply = self.server.s3.answer(request)
        if lands:
            shaper.counts["landed"] += 1
        if fault == "dropped after":
            raise ConnectionAbortedError
        self.send(reply, shaper, cut=fault == "short")

    do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = serve

    def check_connected(self):
        """A request whose sender has died or given up meanwhile has no effect."""
        with suppress(BlockingIOError):
            if not self.connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT):
                raise ConnectionResetError

    def send(self, reply, shaper, cut):
        self.send_response_only(reply.status)
        for name, value in {**reply.headers, "Content-Length": len(reply.body)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            body = reply.body[: len(reply.body) // 2] if cut else reply.body
            for piece in shaper.paced(self.pid, "bytes_read", body):
                self.wfile.write(piece)
        self.close_connection |= cut


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.s3 = MemoryS3()
        self.owners = ConnectionOwners()

    def reshape(self, shape):
        self.shaper = Shaper(shape, self.owners.starter.pid)
        self.s3.features = shape.features


def serve():
    """Answer a ShapedStore's calls on standard input until it closes."""
    server = Server()
    objects = server.s3.objects
    calls = {
        "port": lambda: server.server_address[1],
        "reshape": server.reshape,
        "release": lambda: server.shaper.released.set(),
        "put": lambda path, data: objects.update({path: Blob(data)}),
        "get": lambda path: objects[path].data if path in objects else None,
        "paths": lambda: sorted(objects),
        "open_uploads": lambda: list(server.s3.uploads),
        "counts": lambda: server.shaper.counts.copy(),
        "log": lambda: server.shaper.log.copy(),
    }
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            name, arguments = pickle.load(sys.stdin.buffer)
            pickle.dump(calls[name](*arguments), sys.stdout.buffer)
            sys.stdout.buffer.flush()

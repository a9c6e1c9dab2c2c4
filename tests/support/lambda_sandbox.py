"""A Lambda sandbox: AWS's own runtime client under bubblewrap, and the runtime API that it polls.

As on Lambda, the root is read-only, and there is no home folder, no shared memory, 512 MB in /tmp and a limit
of 1,024 open files. Memory is not limited.
"""

import contextlib
import json
import queue
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

from tests.support.containers import WorkerImage

_COMMAND = ["sh", "-c", "ulimit -n 1024; exec python -m awslambdaric entry_point.lambda_handler"]
_LIMITS = ["--unsetenv", "HOME", "--remount-ro", "/dev", "--remount-ro", "/"]


class Outcome(NamedTuple):
    body: bytes
    failed: bool
    log: bytes


class Sandbox(ThreadingHTTPServer):
    """It takes one call at a time, and stays warm for the next."""

    def __init__(self, image: WorkerImage, variables: dict[str, str], log: Path) -> None:
        super().__init__(("127.0.0.1", 0), _RuntimeApi)
        self.calls: queue.SimpleQueue[tuple[bytes, float] | None] = queue.SimpleQueue()
        self.answers: queue.SimpleQueue[tuple[bytes, bool]] = queue.SimpleQueue()
        self.is_alive = True
        self._log = log
        started = threading.Event()
        variables = variables | {"AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{self.server_port}"}
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        # Bubblewrap dies with the thread that started it.
        threading.Thread(target=self._live, args=[image, variables, started], daemon=True).start()
        started.wait()

    def call(self, payload: bytes, seconds: float) -> Outcome:
        logged = self._log.stat().st_size
        self.calls.put((payload, time.time() + seconds))
        try:
            body, failed = self.answers.get(timeout=seconds)
        except queue.Empty:
            self.kill()
            body, failed = _error("Sandbox.Timedout", f"Task timed out after {seconds:.2f} seconds")
        return Outcome(body, failed, self._log.read_bytes()[logged:])

    def kill(self) -> None:
        self.is_alive = False
        self._process.kill()

    def _live(self, image: WorkerImage, variables: dict[str, str], started: threading.Event) -> None:
        self._process = image.start(_COMMAND, variables, self._log, mounts={}, options=_LIMITS)
        started.set()
        code = self._process.wait()
        self.is_alive = False
        self.calls.put(None)
        self.answers.put(_error("Runtime.ExitError", f"Runtime exited with status {code}"))
        self.shutdown()
        self.server_close()


def _error(kind: str, message: str) -> tuple[bytes, bool]:
    return json.dumps({"errorType": kind, "errorMessage": message}).encode(), True


class _RuntimeApi(BaseHTTPRequestHandler):
    server: Sandbox

    def do_GET(self) -> None:
        if not (call := self.server.calls.get()):
            return
        payload, deadline = call
        with contextlib.suppress(ConnectionError):
            self.send_response(200)
            self.send_header("Lambda-Runtime-Aws-Request-Id", str(uuid.uuid4()))
            self.send_header("Lambda-Runtime-Deadline-Ms", str(int(deadline * 1000)))
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(payload)))
            self.end_headers()
            self.wfile.write(payload)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(202)
        self.send_header("Content-Length", "0")
        self.end_headers()
        self.server.answers.put((body, self.path.endswith("/error")))

    def log_message(self, *arguments) -> None:
        pass

"""An HTTPS proxy on 127.0.0.1 that answers for a cloud's hosts itself, and forwards nothing to any other."""

import contextlib
import select
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

from tests.support.minio import write_certificate


class Tunnel(NamedTuple):
    host: str
    #: Whether the client has a worker's variables.
    from_worker: bool


class Response(NamedTuple):
    status: int
    json: bytes


#: A port of 127.0.0.1 that gets the decrypted bytes, or a function that answers each request.
Route = int | Callable[[BaseHTTPRequestHandler], Response]


class Proxy(ThreadingHTTPServer):
    def __init__(self, folder: Path, hosts: list[str], route: Callable[[Tunnel], Route | None]) -> None:
        """`hosts` may start with `*.`. `route` returns None for a host that the client cannot reach."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.hosts = hosts
        self.route = route
        #: Every connection that was asked for, even if it was refused.
        self.tunnels: list[Tunnel] = []
        self.ca_bundle = write_certificate(folder / "certs", hosts)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(self.ca_bundle, folder / "certs" / "private.key")

    def variables(self, *, worker: bool = False) -> dict[str, str]:
        return {
            "HTTPS_PROXY": f"http://{'worker:worker@' if worker else ''}127.0.0.1:{self.server_port}",
            "REQUESTS_CA_BUNDLE": self.ca_bundle,
            "AWS_CA_BUNDLE": self.ca_bundle,
        }

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        threading.Thread(target=self.serve_forever, args=[0.05]).start()
        try:
            yield
        finally:
            self.shutdown()
            self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Proxy

    def handle(self) -> None:
        # Clients are killed, and go without a word.
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            super().handle()

    def do_CONNECT(self) -> None:
        self.tunnel = Tunnel(self.path.rpartition(":")[0], "Proxy-Authorization" in self.headers)
        self.server.tunnels.append(self.tunnel)
        known = any(fnmatch(self.tunnel.host, pattern) for pattern in self.server.hosts)
        self.route = self.server.route(self.tunnel) if known else None
        if not self.route:
            self.send_error(502, "No such host")
            return
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as self.request:
            if isinstance(self.route, int):
                _relay(self.request, self.route)
            else:
                self.setup()
                self.handle()
        self.close_connection = True

    def do_GET(self) -> None:
        response = self.route(self)
        self.send_response(response.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(response.json)))
        self.end_headers()
        self.wfile.write(response.json)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *arguments) -> None:
        pass


def _relay(client: ssl.SSLSocket, port: int) -> None:
    with socket.create_connection(("127.0.0.1", port)) as server:
        while True:
            for source in select.select([client, server], [], [])[0]:
                # More than one TLS record holds, so that nothing is left where `select` cannot see it.
                if not (data := source.recv(65536)):
                    return
                (server if source is client else client).sendall(data)

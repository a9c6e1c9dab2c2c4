"""The three calls of Amazon ECR's API that building an image needs, on 127.0.0.1."""

import base64
import contextlib
import json
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer


class Ecr(HTTPServer):
    def __init__(self, registry: str, password: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.registry = registry
        self.password = password
        self.repositories: list[str] = []
        self.denied: set[str] = set()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def answer(self, action: str, body: dict) -> tuple[int, dict]:
        if action in self.denied:
            return 400, {"__type": "AccessDeniedException", "message": f"Not authorized for ecr:{action}"}
        if action == "GetAuthorizationToken":
            token = base64.b64encode(f"AWS:{self.password}".encode()).decode()
            return 200, {"authorizationData": [{"authorizationToken": token}]}
        name = body.get("repositoryName") or body["repositoryNames"][0]
        repository = {"repositoryName": name, "repositoryUri": f"{self.registry}/{name}"}
        if action == "CreateRepository":
            self.repositories.append(name)
            return 200, {"repository": repository}
        if name in self.repositories:
            return 200, {"repositories": [repository]}
        return 400, {"__type": "RepositoryNotFoundException", "message": f"{name} does not exist"}


class _Handler(BaseHTTPRequestHandler):
    server: Ecr

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, answer = self.server.answer(self.headers["X-Amz-Target"].rpartition(".")[2], body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *arguments) -> None:
        pass


@contextlib.contextmanager
def ecr_server(registry: str, password: str) -> Iterator[Ecr]:
    """Its repositories are in `registry`, where the user AWS has this password."""
    with Ecr(registry, password) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()

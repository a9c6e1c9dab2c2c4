"""COS as an IAM user sees it: checks each request's bearer token, and passes it on to MinIO.

Like some stores, it cannot take a body that is sent in chunks.
"""

import contextlib
import http.client
import threading
from collections.abc import Container, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.support.minio import REGION, Minio

_PASSED_ON = ("content-md5", "content-type", "if-", "range", "x-amz-")


@contextlib.contextmanager
def cos_gateway(minio: Minio, tokens: Container[str]) -> Iterator[int]:
    """Gives its port. `tokens` holds the Authorization headers that are valid."""
    keys = Credentials(minio.access_key, minio.secret_key)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def handle(self) -> None:
            with contextlib.suppress(ConnectionError):
                super().handle()

        def do_GET(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {
                key: value for key, value in self.headers.items() if key.lower().startswith(_PASSED_ON)
            }
            request = AWSRequest(self.command, minio.endpoint + self.path, headers, body)
            # MinIO refuses a request that is not signed.
            if self.headers["Authorization"] in tokens:
                S3SigV4Auth(keys, "s3", REGION).add_auth(request)
            with contextlib.closing(http.client.HTTPConnection(urlsplit(minio.endpoint).netloc)) as store:
                store.request(self.command, self.path, body, dict(request.headers))
                response = store.getresponse()
                answer = response.read()
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name != "Transfer-Encoding":
                    self.send_header(name, value)
            if "Content-Length" not in response.headers:
                self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

        do_HEAD = do_POST = do_PUT = do_DELETE = do_GET

        def log_message(self, *arguments) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()

"""A real MinIO server on 127.0.0.1, installed on first use into the user's cache folder."""

import asyncio
import fcntl
import ipaddress
import os
import secrets
import socket
import ssl
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path

import pytest

from airflow_provider_serverless_sort.engine.storage import Access

REGION = "us-east-1"
KMS_KEY = "test-key"


@dataclass
class Minio:
    endpoint: str
    access_key: str
    secret_key: str = field(repr=False)
    ca_bundle: str | None
    pid: int

    @property
    def access(self) -> Access:
        return Access(
            endpoint_url=self.endpoint,
            region=REGION,
            access_key_id=self.access_key,
            secret_access_key=self.secret_key,
            ca_bundle=self.ca_bundle,
        )

    @property
    def variables(self) -> dict[str, str]:
        """The environment in which a process with no other settings uses this server."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
        } | ({"AWS_CA_BUNDLE": self.ca_bundle} if self.ca_bundle else {})

    @cached_property
    def client(self):
        """A plain boto3 client, to look at the server without the code under test."""
        import boto3

        session = boto3.Session(self.access_key, self.secret_key, region_name=REGION)
        return session.client("s3", endpoint_url=self.endpoint, verify=self.ca_bundle)

    def new_bucket(self) -> str:
        name = f"test-{secrets.token_hex(6)}"
        self.client.create_bucket(Bucket=name)
        return name

    def new_folder(self, scheme: str = "s3") -> str:
        """The URL of a new bucket, ending in `/`."""
        return f"s3://{self.new_bucket()}/" if scheme == "s3" else f"cos://{REGION}/{self.new_bucket()}/"

    def keys(self, bucket: str) -> list[str]:
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=bucket)
        return [item["Key"] for page in pages for item in page.get("Contents", [])]

    def open_uploads(self, bucket: str) -> list[str]:
        def keys(prefix):
            listing = self.client.list_multipart_uploads(Bucket=bucket, Prefix=prefix)
            return [item["Key"] for item in listing.get("Uploads", [])]

        # With no prefix, MinIO lists the uploads of every bucket.
        return [key for candidate in sorted(set(keys(""))) for key in keys(candidate)]


def conda_environment(package: str) -> Path:
    """The folder in which a conda-forge package is installed. Concurrent callers wait for one install."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "serverless-sort-tests"
    cache.mkdir(parents=True, exist_ok=True)
    prefix = cache / package
    with open(cache / f"{package}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".installed").exists():
            asyncio.run(_install(package, prefix))
            (prefix / ".installed").touch()
    return prefix


async def _install(package: str, prefix: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def minio_server(folder: Path | None = None, *, tls: bool = False) -> Iterator[Minio]:
    """Run a server whose data lives in a temporary folder, inside `folder` if one is given."""
    binary = conda_environment("minio-server") / "bin" / "minio"
    with tempfile.TemporaryDirectory(prefix="minio-", dir=folder) as name:
        home, address = Path(name), f"127.0.0.1:{free_port()}"
        user, password = "tester", secrets.token_hex(16)
        ca_bundle = write_certificate(home / "certs") if tls else None
        settings = {
            "HOME": name,
            "MINIO_ROOT_USER": user,
            "MINIO_ROOT_PASSWORD": password,
            "MINIO_KMS_SECRET_KEY": f"{KMS_KEY}:{secrets.token_hex(22)[:43]}=",
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
        }
        command = [
            binary,
            "server",
            "--quiet",
            "--address",
            address,
            "--certs-dir",
            home / "certs",
            home / "data",
        ]
        with open(home / "log", "wb") as log:
            process = subprocess.Popen(command, env=settings, stdout=log, stderr=log)
        try:
            server = Minio(
                f"{'https' if tls else 'http'}://{address}", user, password, ca_bundle, process.pid
            )
            _wait_until_ready(server, process, home / "log")
            yield server
        finally:
            process.kill()
            process.wait()


def _wait_until_ready(server: Minio, process: subprocess.Popen, log: Path) -> None:
    trust = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=server.ca_bundle))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), trust)
    deadline = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < deadline:
        try:
            opener.open(f"{server.endpoint}/minio/health/cluster", timeout=5).close()
            return
        except OSError:
            time.sleep(0.05)
    raise RuntimeError(f"MinIO did not start:\n{log.read_text()}")


def write_certificate(folder: Path, names: Sequence[str] = ()) -> str:
    """Write a self-signed certificate for 127.0.0.1 and `names` as MinIO expects it, and return its path."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=MinIO for tests")
    hosts = [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), *map(x509.DNSName, ["localhost", *names])]
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=7))
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    folder.mkdir()
    (folder / "private.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    (folder / "public.crt").write_bytes(certificate.public_bytes(pem))
    return str(folder / "public.crt")


@pytest.fixture(scope="session")
def minio() -> Iterator[Minio]:
    with minio_server() as server:
        yield server


@pytest.fixture(scope="session")
def minio_tls() -> Iterator[Minio]:
    with minio_server(tls=True) as server:
        yield server

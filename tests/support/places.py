"""An empty folder on each kind of store, for tests that must hold on all of them."""

import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from airflow_provider_serverless_sort.engine.environment import Environment
from airflow_provider_serverless_sort.engine.storage import Access, Store, open_store
from airflow_provider_serverless_sort.engine.storage.paths import locate

from .minio import Minio


@dataclass
class Place:
    #: Ends in `/`.
    root: str
    server: Minio | None = None

    def __truediv__(self, name: str) -> str:
        return self.root + name

    @property
    def access(self) -> Access:
        return self.server.access if self.server else Access()

    @property
    def store(self) -> Store:
        return open_store(self.root, self.access)

    def environment(self, **settings) -> Environment:
        return Environment(input_access=self.access, output_access=self.access, **settings)

    def put(self, files: dict[str, bytes]) -> None:
        self.store.each(lambda name: self.store.write(self / name, files[name]), files)

    def contents(self) -> dict[str, bytes | None]:
        """Every file, hidden or not, and every open upload (as None), seen without the code under test."""
        if not self.server:
            paths = (Path(folder, name) for folder, _, names in os.walk(self.root) for name in names)
            return {str(path.relative_to(self.root)): path.read_bytes() for path in paths}
        bucket, client = locate(self.root).bucket, self.server.client
        files = {
            key: client.get_object(Bucket=bucket, Key=key)["Body"].read() for key in self.server.keys(bucket)
        }
        return files | {f"upload of {key}": None for key in self.server.open_uploads(bucket)}


@pytest.fixture(params=["local", "s3", "cos"])
def place(request, tmp_path) -> Place:
    """Choose fewer with `pytest.mark.parametrize("place", [...], indirect=True)`."""
    if request.param == "local":
        (tmp_path / "place").mkdir()
        return Place(f"{tmp_path}/place/")
    server = request.getfixturevalue("minio")
    return Place(server.new_folder(request.param), server)


def only_on(*kinds: str):
    return pytest.mark.parametrize("place", kinds, indirect=True)

"""Where a benchmark's input and output are while it is timed: on the disk, or in a MinIO."""

import tempfile
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Place:
    source: str
    target: str
    environment: dict[str, str]
    #: Returns the output as a local path, and leaves no other copy of it.
    take_output: Callable[[], Path]


def files_of(path):
    return sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]


@contextmanager
def on_disk(source, output_name):
    with tempfile.TemporaryDirectory(prefix="output-", dir=source.parent) as folder:
        output = Path(folder, output_name)
        yield Place(str(source), str(output), {}, lambda: output)


@contextmanager
def on_minio(source, output_name):
    from tests.support.minio import minio_server

    with minio_server(source.parent) as server, on_disk(source, output_name) as disk:
        bucket = server.new_bucket()
        server.client.upload_file(disk.source, bucket, source.name)

        def take_output():
            server.client.download_file(bucket, output_name, disk.target)
            server.client.delete_object(Bucket=bucket, Key=output_name)
            return disk.take_output()

        yield Place(
            f"s3://{bucket}/{source.name}", f"s3://{bucket}/{output_name}", server.variables, take_output
        )

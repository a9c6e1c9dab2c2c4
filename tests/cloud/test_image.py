"""The real Dockerfile is built with buildah and pushed, and workers from the pulled image run a sort."""

import contextlib
import shutil
import tempfile
from pathlib import Path

import pytest

from airflow_provider_serverless_sort import engine
from tests.support.buildah import USER, PulledImage, buildah_variables, make_python_images, private_registry
from tests.support.containers import stay_on_loopback
from tests.support.kubernetes_cluster import Cluster

pytestmark = [pytest.mark.cloud, pytest.mark.timeout(1200)]


@pytest.fixture(scope="module")
def registry():
    """Its address and password. Buildah has Python's images under that address, as `python`."""
    assert shutil.which("buildah") and shutil.which("docker-registry"), "`make test-cloud` installs these."  # noqa: PT018
    with (
        tempfile.TemporaryDirectory(prefix="images-") as folder,
        private_registry(Path(folder)) as (address, password),
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in buildah_variables(Path(folder)).items():
            patch.setenv(name, value)
        make_python_images(f"{address}/python", Path(folder, "base"))
        yield address, password


@contextlib.contextmanager
def built(image, config, registry):
    address, password = registry
    environment = engine.Environment(lithops_config=config)
    result = engine.build_worker(
        image, builder="buildah", base_image=f"{address}/python", environment=environment
    )
    with contextlib.closing(PulledImage(result.reference, password)) as pulled:
        # Lambda takes this kind of manifest, and no index of several.
        assert pulled.manifest["mediaType"] == "application/vnd.docker.distribution.manifest.v2+json"
        assert pulled.config["User"] == "1000:1000"
        assert not list(pulled.root.glob("usr/local/lib/*/site-packages/*airflow*"))
        yield pulled


def assert_sorts(folder, minio, environment):
    bucket = minio.new_bucket()
    minio.client.put_object(Bucket=bucket, Key="in.csv", Body=b"k\n3\n10\n2\n")
    paths = [f"{folder}{bucket}/{name}" for name in ("in.csv", "out.parquet", "out.csv")]
    result = engine.sort(paths[0], paths[1], key="k", num_mappers=2, num_reducers=2, environment=environment)
    assert result.record.backend == environment.lithops_config["lithops"]["backend"]
    assert sorted_keys(minio, bucket) == [2, 3, 10]


def sorted_keys(minio, bucket):
    import pyarrow as pa
    import pyarrow.parquet as pq

    data = minio.client.get_object(Bucket=bucket, Key="out.parquet")["Body"].read()
    return pq.read_table(pa.BufferReader(data))["k"].to_pylist()


def test_pods_of_the_image_sort(registry, kubernetes_api, minio, tmp_path, monkeypatch):
    address, password = registry
    image = f"{address}/tests/sort-worker:1"
    login = {"docker_user": USER, "docker_password": password}
    with built(image, {"lithops": {"backend": "k8s"}, "k8s": login}, registry) as pulled:
        stay_on_loopback(monkeypatch, tmp_path)
        with contextlib.closing(Cluster(kubernetes_api, pulled, tmp_path)) as cluster:
            cluster.kubelet.registry.private[image] = (USER, password)
            assert_sorts("s3://", minio, cluster.environment(minio, runtime=image, **login))

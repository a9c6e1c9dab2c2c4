"""The real Dockerfile is built with buildah and pushed, and workers from the pulled image run a sort."""

import shutil
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_serverless_sort import engine
from tests.support.buildah import PulledImage, buildah_variables, make_python_images, private_registry
from tests.support.code_engine_api import REGION
from tests.support.ecr import ecr_server
from tests.support.lambda_api import REPOSITORY, ROLE, RUNTIME

pytestmark = [pytest.mark.cloud, pytest.mark.timeout(1200)]


@pytest.fixture(scope="module")
def image():
    """Built for Lambda. An image for another back end differs only in lacking Lambda's runtime client."""
    if not (shutil.which("buildah") and shutil.which("docker-registry")):
        pytest.fail("This needs buildah and docker-registry, which `make test-cloud` installs.")
    config = {
        "aws": {"region": "eu-west-1", "access_key_id": "key", "secret_access_key": "secret"},
        "aws_lambda": {"execution_role": ROLE},
    }
    with (
        tempfile.TemporaryDirectory(prefix="images-") as folder,
        private_registry(Path(folder)) as (address, password),
    ):
        with ecr_server(address, password) as ecr, pytest.MonkeyPatch.context() as patch:
            for name, value in buildah_variables(Path(folder)).items():
                patch.setenv(name, value)
            patch.setenv("AWS_ENDPOINT_URL_ECR", ecr.url)
            make_python_images(f"{address}/python", Path(folder, "base"))
            result = engine.build_worker(
                RUNTIME,
                backend="aws_lambda",
                builder="buildah",
                base_image=f"{address}/python",
                environment=engine.Environment(lithops_config=config),
            )
            assert ecr.repositories == [REPOSITORY]
            pulled = PulledImage(result.reference, password)
        yield pulled


# The stand-ins start their workers from these fixtures.
@pytest.fixture
def lambda_image(image):
    return image


@pytest.fixture
def kubernetes_image(image):
    return image


@pytest.fixture
def code_engine_image(image):
    pytest.importorskip("ibm_code_engine_sdk")
    return image


def assert_sorts(store, minio, environment):
    bucket = minio.new_bucket()
    minio.client.put_object(Bucket=bucket, Key="in.csv", Body=b"k\n3\n10\n2\n")
    paths = [f"{store}{bucket}/{name}" for name in ("in.csv", "out.parquet")]
    result = engine.sort(*paths, key="k", num_mappers=2, num_reducers=2, environment=environment)
    output = minio.client.get_object(Bucket=bucket, Key="out.parquet")["Body"].read()
    assert pq.read_table(pa.BufferReader(output))["k"].to_pylist() == [2, 3, 10]
    assert result.record.backend == environment.lithops_config["lithops"]["backend"]


def test_it_is_one_image_without_root_or_airflow(image):
    # Lambda takes this kind of manifest, and no index of several.
    assert image.manifest["mediaType"] == "application/vnd.docker.distribution.manifest.v2+json"
    assert image.config["User"] == "1000:1000"
    assert not list(image.root.glob("usr/local/lib/*/site-packages/*airflow*"))


def test_it_sorts_on_lambda(aws, minio):
    assert_sorts("s3://", minio, aws.environment())


def test_it_sorts_on_kubernetes(cluster, minio):
    assert_sorts("s3://", minio, cluster.environment(minio))


def test_it_sorts_on_code_engine(code_engine, minio):
    assert_sorts(f"cos://{REGION}/", minio, code_engine.environment())

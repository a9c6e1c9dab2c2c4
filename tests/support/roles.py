"""Roles on MinIO that have exactly the policies of the manual."""

import json
import re
from dataclasses import replace
from pathlib import Path

import boto3

from airflow_provider_serverless_sort.engine.storage import Access

from .minio import REGION, Minio

_PAGE = Path(__file__).parents[2] / "docs" / "permissions.md"
COORDINATOR, WORKERS = re.findall(r"```json\n(.*?)```", _PAGE.read_text(), re.S)


def role(minio: Minio, policy: str, bucket: str, lithops_bucket: str = "unused", without=()) -> Access:
    """Temporary keys with this policy for these buckets, less the actions in `without`."""
    document = json.loads(policy.replace("my-data", bucket).replace("my-lithops", lithops_bucket))
    if without:
        # Leaving them out is not enough, since on MinIO some actions imply others.
        document["Statement"].append({"Effect": "Deny", "Action": without, "Resource": ["arn:aws:s3:::*"]})
    session = boto3.Session(minio.access_key, minio.secret_key, region_name=REGION)
    keys = session.client("sts", endpoint_url=minio.endpoint).assume_role(
        RoleArn="arn:aws:iam::000000000000:role/sort", RoleSessionName="test", Policy=json.dumps(document)
    )["Credentials"]
    return replace(
        minio.access,
        access_key_id=keys["AccessKeyId"],
        secret_access_key=keys["SecretAccessKey"],
        session_token=keys["SessionToken"],
    )


def versioned_bucket(minio: Minio) -> str:
    bucket = minio.new_bucket()
    minio.client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    return bucket


def versions(minio: Minio, bucket: str) -> list[str]:
    """The key of every version and delete marker."""
    listing = minio.client.list_object_versions(Bucket=bucket)
    return sorted(item["Key"] for kind in ("Versions", "DeleteMarkers") for item in listing.get(kind, ()))

"""Removes a launch's objects from Lithops' bucket. They hold credentials."""

from typing import Any

from ..boot import lithops_internals


def delete_job_objects(executor: Any) -> bool:
    """Deletes the executor's functions, arguments and results at once. `clean` defers to another process.

    Returns False if a versioned bucket still holds old versions of them.
    """
    storage = executor.storage
    prefixes = lithops_internals.job_prefixes(executor)
    keys = [key for prefix in prefixes for key in storage.list_keys(storage.bucket, prefix)]
    if not keys:
        return True
    storage.delete_objects(storage.bucket, keys)
    if storage.backend not in lithops_internals.S3_STORAGE:
        return True
    client = storage.get_client()
    # Deleting a key once more shows whether the bucket is versioned, and takes no further permission.
    if not client.delete_object(Bucket=storage.bucket, Key=keys[0]).get("DeleteMarker"):
        return True
    try:
        return all(_delete_versions(client, storage.bucket, prefix) for prefix in prefixes)
    except client.exceptions.ClientError:
        return False


def _delete_versions(client: Any, bucket: str, prefix: str) -> bool:
    """Returns whether every version and delete marker under `prefix` is gone."""
    errors = []
    for page in list(client.get_paginator("list_object_versions").paginate(Bucket=bucket, Prefix=prefix)):
        items = [*page.get("Versions", ()), *page.get("DeleteMarkers", ())]
        if objects := [{"Key": item["Key"], "VersionId": item["VersionId"]} for item in items]:
            errors += client.delete_objects(Bucket=bucket, Delete={"Objects": objects}).get("Errors", [])
    return not errors

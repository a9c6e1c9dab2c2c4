"""The connection types and their forms, as provider info declares them. Airflow reads this at start-up."""

from typing import Any


def _field(label: str, description: str, kind: str = "string", **schema: Any) -> dict[str, Any]:
    return {"label": label, "description": description, "schema": {"type": [kind, "null"], **schema}}


COS_FORM: dict[str, Any] = {
    "connection-type": "ibm_cos",
    "hook-class-name": f"{__package__}.cos.IBMCOSHook",
    "hook-name": "IBM Cloud Object Storage",
    "ui-field-behaviour": {
        "hidden-fields": ["host", "port", "schema"],
        "relabeling": {"login": "HMAC access key id", "password": "HMAC secret access key"},
    },
    "conn-fields": {
        "api_key": _field("IAM API key", "In place of HMAC keys.", format="password"),
        "trusted_profile_id": _field(
            "Trusted profile id", "In place of any key, in a pod that is linked to it."
        ),
        "endpoint_type": _field(
            "Endpoint type",
            "By default, direct in a Code Engine job and public elsewhere.",
            enum=["public", "private", "direct"],
        ),
        "test_path": _field("Path to test", "cos://region/bucket/prefix/, where a test tries each right."),
        "encryption": _field("Server-side encryption", "Asked for on every write.", enum=["AES256"]),
        "endpoint_url": _field("Endpoint URL", "In place of the endpoint of the path's region."),
        "iam_endpoint": _field("IAM endpoint URL", "In place of the public one."),
        "ca_bundle": _field("CA bundle", "A file of certificates to trust."),
    },
}

LITHOPS_FORM: dict[str, Any] = {
    "connection-type": "lithops",
    "hook-class-name": f"{__package__}.lithops.LithopsHook",
    "hook-name": "Lithops",
    "ui-field-behaviour": {
        "hidden-fields": ["host", "port", "schema", "login"],
        "relabeling": {"password": "RabbitMQ URL (if the back end uses one)"},
    },
    "conn-fields": {
        "backend": _field(
            "Back end", "code_engine, aws_lambda, k8s or another of Lithops'. Default: localhost."
        ),
        "runtime": _field("Runtime image", "The worker image."),
        "worker_memory": _field("Worker memory (MB)", "Of each worker. A task may ask for less.", "integer"),
        "max_workers": _field("Concurrency", "The most workers that one task runs at once.", "integer"),
        "storage_conn_id": _field(
            "Storage connection",
            "The IBM COS or Amazon connection whose keys Lithops uses for its bucket and cloud.",
        ),
        "bucket": _field(
            "Lithops' bucket", "cos://region/bucket or s3://bucket, for calls and their results."
        ),
        "region": _field("Region", "Where workers run. Default: the storage connection's or the bucket's."),
        "resource_group_id": _field("Resource group id", "For Code Engine."),
        "execution_role": _field("Execution role ARN", "For AWS Lambda."),
        "config": _field(
            "Other settings", "Sections of a Lithops configuration, laid over the above.", "object"
        ),
    },
}

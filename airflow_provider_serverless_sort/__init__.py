"""An Airflow provider that sorts files of any size on serverless workers."""

__version__ = "0.1.0"


def get_provider_info() -> dict[str, object]:
    """What Airflow lists about this provider."""
    from .hooks.forms import COS_FORM, LITHOPS_FORM

    name = "Serverless Sort"
    return {
        "package-name": "airflow-provider-serverless-sort",
        "name": name,
        "description": "Sort files of any size in IBM COS, S3 or on disk, with no cluster.",
        "versions": [__version__],
        "operators": [{"integration-name": name, "python-modules": [f"{__name__}.operators"]}],
        "connection-types": [COS_FORM, LITHOPS_FORM],
    }

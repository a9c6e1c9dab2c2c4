"""An Airflow provider that sorts files of any size on serverless workers."""

__version__ = "0.1.0"

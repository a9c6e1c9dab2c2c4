"""A throw-away Airflow, for `make demo`, `make ui` and the tests."""

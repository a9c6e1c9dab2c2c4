"""Airflow connections, turned into the engine's settings."""

"""Parquet files, as an input and as an output."""

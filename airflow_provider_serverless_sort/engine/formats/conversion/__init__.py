"""CSV to Parquet. Records are sorted as text, and converted to columns as they are written."""

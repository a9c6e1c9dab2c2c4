"""Parquet: columns to keyed records and back. PyArrow codes the pages; the footers are edited here."""

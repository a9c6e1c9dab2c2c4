"""Formats and keys: bytes in, batches of keyed records out."""

"""Decides which attempt runs on which worker. Nothing here does I/O or reads a clock."""

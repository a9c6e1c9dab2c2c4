"""Compile every kernel ahead of its first use."""

from . import export

export()

"""Moves keyed records from mappers to reducers, without knowing what they mean.

Boundaries cut the key space into windows, each small enough to sort in memory; a reducer's segment is a
range of windows. A mapper writes runs: objects that hold its records grouped by window, in input order.
"""

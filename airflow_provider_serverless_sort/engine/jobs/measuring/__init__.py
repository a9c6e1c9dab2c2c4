"""Measures a store from real workers, for the model."""

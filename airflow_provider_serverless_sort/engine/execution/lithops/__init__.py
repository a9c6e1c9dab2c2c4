"""Starts and stops workers through Lithops. `boot/lithops_internals.py` holds all use of its internals."""

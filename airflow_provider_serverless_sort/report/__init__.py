"""Self-contained HTML pages about finished work."""

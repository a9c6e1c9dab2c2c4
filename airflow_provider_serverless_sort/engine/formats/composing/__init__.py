"""Arrow columns as the records of CSV and JSON Lines."""

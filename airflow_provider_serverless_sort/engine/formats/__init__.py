"""File formats. `protocols` says what the jobs ask of one, and `registry` chooses it."""

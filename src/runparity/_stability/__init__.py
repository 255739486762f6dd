"""Which parts of a failure are the same every time."""

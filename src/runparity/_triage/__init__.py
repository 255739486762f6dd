"""From a failed cell to its cause."""

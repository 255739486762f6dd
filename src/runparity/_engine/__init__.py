"""Turns cases and runners into cells."""

"""Elementwise functions on every input, or on as many as there is time for."""

"""Compares a runtime's outputs with the reference."""

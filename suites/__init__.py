"""Shared test vectors."""

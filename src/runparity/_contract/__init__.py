"""Checks an adapter against the runner contract."""

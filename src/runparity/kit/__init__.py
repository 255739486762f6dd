"""Helpers for adapters."""

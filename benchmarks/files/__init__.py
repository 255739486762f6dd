"""Verdicts on files that other people's exporters wrote."""

"""Honest variants and planted faults that measure the judge. All are model-labelled."""

"""Profiles, and the bundles of evidence that `certify` writes and `verify` checks."""

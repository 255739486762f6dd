"""Quantised operators and small models, made by each toolchain's own flow."""

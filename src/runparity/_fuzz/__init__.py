"""Generating graphs, and hunting for defects with them."""

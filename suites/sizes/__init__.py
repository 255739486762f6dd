"""Rows that are large or ragged enough to reach tiled, vectorised and threaded kernels."""

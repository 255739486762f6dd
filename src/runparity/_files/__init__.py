"""Holding a user's own file against the model that it was made from."""

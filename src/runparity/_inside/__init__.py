"""Looks inside a user's own file: pairs its tensors with the model's, and judges each layer."""

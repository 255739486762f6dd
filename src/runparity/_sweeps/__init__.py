"""Every input of an elementwise function. It knows nothing of models."""

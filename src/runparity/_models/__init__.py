"""Analyses of whole models. They know nothing of how a model was loaded."""

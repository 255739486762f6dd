"""Evaluates a MIL program from the operators' definitions."""

# Each of these registers its operators.
from . import (  # noqa: F401
    elementwise,
    images,
    indexing,
    layers,
    quantisation,
    reductions,
    shapes,
    windows,
)
from .evaluate import Simulator

__all__ = ["Simulator"]

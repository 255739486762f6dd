"""What comparing one output found."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt

from runparity._api.records import Element
from runparity._api.vocabulary import Kind

Array = npt.NDArray[Any]
SAMPLES = 5
# A stretch fits the processor's cache, and is sample enough for the statistics.
STRETCH = 2**15
# Of a large output, so many elements at a time are widened to float64.
PIECE = 2**20


@dataclass
class Finding:
    elements: int
    wrong: int = 0
    kind: Kind | None = None
    explanation: str = ""
    # The flat positions of the wrong elements.
    places: list[Array] = field(default_factory=list)
    # The worst first.
    examples: list[Element] = field(default_factory=list)
    max_abs_error: float = 0.0
    # The largest error of the wrong elements that are finite.
    max_finite_error: float = 0.0
    max_ulps: float | None = None
    # The size of a step, if the output is quantised.
    step: float = 0.0
    # Whether the elements are indices, and their errors those of the values that they point at.
    is_index: bool = False
    allowance_used: float = 0.0
    # Roots of sums of squares.
    signal: float = 0.0
    noise: float = 0.0
    # How many elements prove nothing, if a wrong answer could have passed.
    untested: int = 0
    # How many differ from PyTorch's where that is not the only right answer.
    unsure: int = 0
    # Whether only zeros, NaN and infinity are expected.
    is_blank: bool = False
    # Whether the figures leave out an answer that is NaN or infinite where PyTorch's is not.
    is_unmeasured: bool = False
    notes: list[str] = field(default_factory=list)


def count(mask: Array) -> int:
    return int(np.count_nonzero(mask))


def dot(a: Array, b: Array) -> np.float64:
    """Without BLAS, whose threads would spin on the cores of other workers."""
    product: np.float64 = np.einsum("i,i", a, b)
    return product


def sample_of(size: int) -> slice:
    """About a stretch of a flat output, from every row and column whatever the shape."""
    step = max(1, math.ceil(size / STRETCH))
    while math.gcd(step, size) > 1:
        step += 1
    return slice(None, None, step)


def position(flat: int, shape: tuple[int, ...]) -> list[int]:
    return [int(axis) for axis in np.unravel_index(flat, shape)]


def largest(scores: Array, limit: int) -> Array:
    """The positions of the highest scores, highest first, and the earlier of equals first."""
    if limit == 1:
        return np.array([scores.argmax()])
    if len(scores) <= limit:
        return np.argsort(-scores, kind="stable")
    candidates = np.flatnonzero(scores >= np.partition(scores, -limit)[-limit])
    return candidates[np.argsort(-scores[candidates], kind="stable")[:limit]]

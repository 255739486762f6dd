"""Elements near a step, which have a few right outcomes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from runparity._judge.findings import Array, count

# Fewer could all go one way by chance.
_MANY_FLIPS = 20
_NEARLY_ALL = 0.98


@dataclass
class Outcomes:
    """Arrays by outcome and element."""

    values: Array
    radii: Array

    @property
    def is_split(self) -> Array:
        is_split: Array = (self.values != self.values[0]).any(0) & np.isfinite(self.values).all(0)
        return is_split

    def nearest(self, answer: Array) -> tuple[Array, Array]:
        """For each element: the outcome whose radius the answer strains least, and that radius."""
        gaps = np.abs(answer - self.values)
        used = np.where(gaps == 0, 0.0, gaps / (self.radii + np.finfo(np.float64).tiny))
        # Exact outcomes have no radius, and would all seem equally far.
        best = np.where((used <= 1).any(0), used.argmin(0), gaps.argmin(0))[None]
        value, radius = (np.take_along_axis(a, best, 0)[0] for a in (self.values, self.radii))
        return value, radius


@dataclass
class Flips:
    """Counts the near ties that a runtime rounds otherwise than PyTorch and float64 both do."""

    up: int = 0
    down: int = 0
    towards_zero: int = 0

    def add(self, outcomes: Outcomes, actual: Array, eager: Array, exact: Array) -> None:
        chosen, radius = outcomes.nearest(actual)
        is_flip = outcomes.is_split & (np.abs(actual - chosen) <= radius)
        for reference in (eager, exact):
            is_flip &= np.abs(outcomes.nearest(reference)[0] - chosen) > 2 * radius
        self.up += count(is_flip & (chosen > exact))
        self.down += count(is_flip & (chosen < exact))
        self.towards_zero += count(is_flip & (np.abs(chosen) < np.abs(exact)))

    @property
    def bias(self) -> str:
        """Why the flips are no chance, if they are not. Rounding ties away from zero is fair."""
        total = self.up + self.down
        if total < _MANY_FLIPS or self.towards_zero <= total * (1 - _NEARLY_ALL):
            return ""
        ways = {"up": self.up, "down": self.down, "towards zero": self.towards_zero}
        way = max(ways, key=ways.__getitem__)
        if ways[way] < total * _NEARLY_ALL:
            return ""
        return f"rounding is biased: {ways[way]:,} of {total:,} differing near ties go a step {way}"

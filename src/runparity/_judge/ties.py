"""Elements near a step, which have a few right outcomes."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from runparity._judge.findings import Array, count

# Fewer could all go one way by chance.
_MANY_FLIPS = 20
_NEARLY_ALL = 0.98
# A multiplier of 16 bits flips no larger share of the ties that arise by chance.
_MULTIPLIER_FLIPS = 0.25
# Past this share of the elements, the ties are no chance, and a scale's last bit flips them all.
_CHANCE_TIES = 0.05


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
    """Counts the near ties that a runtime rounds otherwise than PyTorch and float64 both do.

    Values are measured from the zero point.
    """

    elements: int = 0
    ties: int = 0
    up: int = 0
    down: int = 0
    towards_zero: int = 0
    # Copies of one value flip together, and are one piece of evidence.
    levels: set[float] = field(default_factory=set)

    def add(self, outcomes: Outcomes, actual: Array, eager: Array, exact: Array) -> None:
        chosen, radius = outcomes.nearest(actual)
        is_tie = outcomes.is_split
        is_flip = is_tie & (np.abs(actual - chosen) <= radius)
        for reference in (eager, exact):
            is_flip &= np.abs(outcomes.nearest(reference)[0] - chosen) > 2 * radius
        self.elements += actual.size
        self.ties += count(is_tie)
        self.up += count(is_flip & (chosen > exact))
        self.down += count(is_flip & (chosen < exact))
        self.towards_zero += count(is_flip & (np.abs(chosen) < np.abs(exact)))
        self.levels.update(np.unique(chosen[is_flip])[:_MANY_FLIPS].tolist())

    @property
    def bias(self) -> str:
        """Why the flips are neither chance nor the work of a rounded scale, if they are not."""
        total = self.up + self.down
        if len(self.levels) < _MANY_FLIPS or self.towards_zero <= total * (1 - _NEARLY_ALL):
            return ""
        if self.towards_zero >= total * _NEARLY_ALL:
            if total <= self.ties * _MULTIPLIER_FLIPS or self.ties > self.elements * _CHANCE_TIES:
                return ""
            way, alike = "towards zero", self.towards_zero
        else:
            way, alike = ("up", self.up) if self.up > self.down else ("down", self.down)
        if alike < total * _NEARLY_ALL:
            return ""
        return f"rounding is biased: {alike:,} of {total:,} differing near ties go a step {way}"

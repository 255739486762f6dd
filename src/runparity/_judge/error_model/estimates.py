"""A value in float64, and how far from it an honest runtime may be."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Tensor

from runparity._judge.error_model.formats import ROUNDING, Format, widened
from runparity._judge.expected import DEVIATIONS

# An error that many elements share does not average out, so this many deviations become slack.
_SHARED = 3.0
_NEAR_SUBNORMAL = 1024.0
# Past this many, only the interval that holds them all is kept.
MOST_OUTCOMES = 8


@dataclass(frozen=True)
class History:
    """What lies behind a tensor as a whole."""

    independent: float = math.inf
    terms: int = 1
    depth: int = 0
    divisor_terms: int = 1
    # Whether a value may have been quantised to another step, or met any other edge.
    has_steps: bool = False
    has_choices: bool = False
    # Whether an integer kernel may have computed it.
    is_from_integers: bool = False
    # Whether so few biases were rounded to integers that all their errors may point one way.
    may_lean: bool = False

    @property
    def has_jumps(self) -> bool:
        return self.has_steps or self.has_choices

    @staticmethod
    def merged(histories: Iterable[History]) -> History:
        listed = [History(), *histories]
        return History(
            min(h.independent for h in listed),
            max(h.terms for h in listed),
            max(h.depth for h in listed),
            max(h.divisor_terms for h in listed),
            any(h.has_steps for h in listed),
            any(h.has_choices for h in listed),
            any(h.is_from_integers for h in listed),
            any(h.may_lean for h in listed),
        )


class Grid(NamedTuple):
    """Of a quantised tensor with fixed scales: the largest, and whether it is the only one."""

    step: float
    is_uniform: bool
    zero_point: float = 0.0


@dataclass(frozen=True)
class Ranking:
    """The keys that a tensor of indices points into along their last axis, and their radii."""

    keys: Tensor
    radius: Tensor
    axis: int | None
    distinct: bool
    first_wins: bool

    def ties(self, key: Tensor, other: Tensor, reach: Tensor) -> Tensor:
        """Whether either key may rank first. `reach` is the sum of their radii."""
        is_tied = (reach > 0) & (distance(key, other) <= reach)
        if not self.first_wins:
            is_tied |= (key == other) | (key.isnan() & other.isnan())
        return is_tied


@dataclass
class Estimate:
    """`noise` is the deviation of roundings, which add in quadrature. `slack` bounds the errors
    that may all point one way: library functions, flushed subnormals, steps near their edge.
    None stands for zero. `stored` is what PyTorch itself got.
    """

    value: Tensor
    noise: Tensor | None = None
    slack: Tensor | None = None
    history: History = field(default_factory=History)
    stored: Tensor | None = None
    # The largest addend, for a sum that a later addition may regroup.
    addends: Tensor | None = None
    ranking: Ranking | None = None
    grid: Grid | None = None
    # Where a step is open, each element must be near one of these. `slack` spans them all.
    outcomes: tuple[Estimate, ...] = ()
    # For indices with ties: yields the tensor with other right indices in their places.
    rivals: Callable[[], Iterator[Tensor]] | None = None

    @property
    def is_certain(self) -> bool:
        return self.noise is None and self.slack is None

    @property
    def radius(self) -> Tensor:
        radius = plus(times(self.noise, DEVIATIONS), self.slack)
        return torch.zeros(self.value.shape, dtype=torch.float64) if radius is None else radius

    @property
    def edge_radius(self) -> Tensor:
        """The radius at a step. A value that needed no rounding is on its edge, not near it."""
        if self.noise is None or self.stored is None:
            return self.radius
        return replace(self, noise=self.noise * (self.stored != self.value)).radius

    def map(self, move: Callable[[Tensor], Tensor]) -> Estimate:
        noise, slack = (None if t is None else move(t) for t in (self.noise, self.slack))
        moved = Estimate(move(self.value), noise, slack, self.history, grid=self.grid)
        moved.outcomes = tuple(outcome.map(move) for outcome in self.outcomes)
        if rivals := self.rivals:
            moved.rivals = lambda: map(move, rivals())
        return moved

    def blurred(self, noise: Tensor | None = None, slack: Tensor | None = None) -> Estimate:
        return replace(self, noise=hypot(self.noise, noise), slack=plus(self.slack, slack))

    def scaled(self, factor: float) -> Estimate:
        noise, slack = times(self.noise, abs(factor)), times(self.slack, abs(factor))
        return replace(self, value=self.value * factor, noise=noise, slack=slack)

    def shared(self) -> Estimate:
        return self.blurred(slack=times(self.noise, _SHARED))

    def rounded(self, form: Format, ulps: float = 0.0) -> Estimate:
        """After one rounding, or a library function that is good to `ulps`."""
        size = self.value.abs()
        noise = (size * (ROUNDING * form.unit)).clamp_(min=form.smallest / 3)
        if form.digits == torch.float64:
            noise.clamp_(min=form.smallest)
        slack = size.clamp_(min=form.smallest_normal).mul_(ulps * form.ulp) if ulps else None
        # A zero is either exact or as uncertain as the operands that cancelled.
        is_nonzero = self.value != 0
        return self.blurred(noise.mul_(is_nonzero), times(slack, is_nonzero))

    def confined(self, form: Format) -> Estimate:
        """Allow for the declared range: subnormals may vanish, and overflow leaves all open."""
        if not form.flushes and not form.may_overflow:
            return self
        size, result = self.value.abs(), self
        if form.flushes and ((size < _NEAR_SUBNORMAL * form.smallest_normal) & (size > 0)).any():
            may_vanish = size - self.radius < form.smallest_normal
            lost = size.clamp(max=form.smallest_normal)
            result = result.blurred(slack=torch.where(may_vanish, lost, 0.0))
        if form.may_overflow:
            overflows = (size > form.largest) & (size < math.inf)
            if overflows.any():
                result = result.blurred(
                    slack=torch.zeros_like(size).masked_fill(overflows, math.inf)
                )
        return result


def given(tensor: Tensor, form: Format | None) -> Estimate:
    """An input, weight or constant: exact, unless the runner declared that it holds less."""
    estimate = Estimate(widened(tensor), stored=tensor)
    if form is None or not tensor.is_floating_point():
        return estimate
    if form.narrowed:
        estimate.stored = form.rounded(tensor)
        lost = distance(tensor.to(form.digits).double(), estimate.value).nan_to_num_(posinf=0.0)
        estimate.noise = lost.mul_(0.6) if lost.any() else None
    return estimate.confined(form)


def distance(a: Tensor, b: Tensor) -> Tensor:
    """|a - b|, and 0 where it is undefined."""
    if not a.is_complex():
        a, b = a.double(), b.double()
    return (a - b).abs().nan_to_num_(nan=0.0, posinf=math.inf)


def plus(a: Tensor | None, b: Tensor | None) -> Tensor | None:
    return b if a is None else a if b is None else a + b


def hypot(a: Tensor | None, b: Tensor | None) -> Tensor | None:
    return b if a is None else a if b is None else torch.hypot(a, b)


def times(a: Tensor | None, factor: Tensor | float) -> Tensor | None:
    return None if a is None else a * factor


def add(a: Estimate, b: Estimate) -> Estimate:
    a, b = broadcast(a, b)
    return Estimate(a.value + b.value, hypot(a.noise, b.noise), plus(a.slack, b.slack))


def multiply(a: Estimate, b: Estimate) -> Estimate:
    a, b = broadcast(a, b)
    product = Estimate(a.value * b.value)
    for factor, other in ((a, b), (b, a)):
        if not factor.is_certain:
            gain = other.value.abs() if other.is_certain else other.value.abs() + other.radius / 2
            product = product.blurred(times(factor.noise, gain), times(factor.slack, gain))
    return product


def broadcast(*operands: Estimate) -> list[Estimate]:
    """Mark the errors of the operands that broadcasting repeats as shared."""
    if all(operand.noise is None for operand in operands):
        return list(operands)
    count = torch.broadcast_tensors(*(operand.value for operand in operands))[0].numel()
    return [o.shared() if o.value.numel() < count or 0 in o.value.stride() else o for o in operands]

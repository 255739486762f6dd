"""Which floating elements are acceptable, for a stretch of one output."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from runparity._base.dtypes import spell_dtype
from runparity._judge.expected import ANY_SIGN, ANY_VALUE, DEVIATIONS, Expected
from runparity._judge.findings import Array
from runparity._judge.policy import Rules
from runparity._judge.ties import Outcomes

# A limit that grows to cover eager's own error leaves this much room beyond it.
HEADROOM = 1.5


class Output:
    """One floating output and its reference, flat. A complex number is two elements."""

    def __init__(self, expected: Expected, answer: torch.Tensor, rules: Rules) -> None:
        self.expected, self.rules = expected, rules
        self.is_complex = answer.is_complex()
        self.shape = (*answer.shape, 2) if self.is_complex else tuple(answer.shape)
        name = expected.precision or spell_dtype(answer.dtype.to_real())
        self.format = torch.finfo(getattr(torch, name))
        own_format = torch.finfo(answer.dtype.to_real())
        self.largest = (own_format if expected.overflow else self.format).max
        self.limits = rules.dtypes.get(name, rules.dtypes["bfloat16"])
        self.is_derived = rules.method == "derived" and rules.scale > 0
        self.actual, self.eager = self._flat(answer), self._flat(expected.eager)
        self.exact, self.noise, self.slack, self.as_declared = (
            self._flat(tensor) if tensor is not None and self.is_derived else None
            for tensor in (expected.exact, expected.noise, expected.slack, expected.as_declared)
        )
        self.true = (
            self._flat(expected.true) if expected.true is not None and self.is_derived else None
        )
        self.unsure = None if expected.unsure is None else self._flat(expected.unsure)
        self._outcomes = [
            np.stack([self._flat(row) for row in tensor])
            for tensor in (expected.outcomes, expected.outcome_radius)
            if tensor is not None and self.is_derived
        ]

    def _flat(self, tensor: torch.Tensor) -> Array:
        if tensor.is_complex():
            tensor = torch.view_as_real(tensor.resolve_conj())
        elif self.is_complex:
            tensor = tensor.unsqueeze(-1).expand(self.shape)
        if tensor.dtype.itemsize < 4:
            tensor = tensor.float()
        return tensor.resolve_neg().numpy().reshape(-1)

    @cached_property
    def typical(self) -> float:
        sizes = np.abs(self.eager[np.isfinite(self.eager)])
        return float(np.median(sizes)) if sizes.size else 0.0

    def stretch(self, where: slice) -> Stretch:
        def part(array: Array | None, default: Array) -> Array:
            return default if array is None else array[where].astype(np.float64, copy=False)

        rules, limits = self.rules, self.limits
        eager = self.eager[where].astype(np.float64)
        zeros = np.zeros(eager.shape)
        size = np.where(np.isfinite(eager), np.abs(eager), 0.0)
        flat = rules.atol + rules.rtol * size if rules.atol or rules.rtol else zeros
        if rules.method == "plain":
            flat = flat + rules.scale * (limits.plain_atol + limits.plain_rtol * size)
        elif not self.expected.replayed:
            flat = flat + rules.scale * limits.base * (size + self.typical + self.format.tiny)
        noise, slack = part(self.noise, zeros), part(self.slack, zeros)
        if rules.scale != 1:
            noise, slack = noise * rules.scale, slack * rules.scale
        outcomes = None
        if self._outcomes:
            values, radii = (array[:, where].astype(np.float64) for array in self._outcomes)
            widening = rules.scale * max(1.0, limits.deviations / DEVIATIONS)
            outcomes = Outcomes(values, radii * widening + flat)
        return Stretch(
            output=self,
            actual=self.actual[where].astype(np.float64),
            eager=eager,
            exact=part(self.exact, eager),
            as_declared=None if self.as_declared is None else part(self.as_declared, eager),
            true=None if self.true is None else part(self.true, eager),
            noise=noise,
            slack=slack + flat,
            flat=flat,
            outcomes=outcomes,
            unsure=part(self.unsure, zeros),
        )


@dataclass
class Stretch:
    output: Output
    actual: Array
    eager: Array
    exact: Array
    as_declared: Array | None
    true: Array | None
    noise: Array
    slack: Array
    # The part of the slack that a plain tolerance or an override grants around eager.
    flat: Array
    outcomes: Outcomes | None
    unsure: Array

    def __post_init__(self) -> None:
        limits = self.output.limits
        self.allowance = limits.deviations * self.noise + self.slack
        own = np.abs(self.eager - self.exact)
        self.is_disputed = own > self.allowance
        growth = 1.0
        if self.is_disputed.any():
            # Overflow is no error of rounding, and no reason to trust float64 less elsewhere.
            misses = (own / self.allowance)[self.is_disputed & np.isfinite(own)]
            if misses.size and misses.max() <= limits.cap:
                growth = HEADROOM * misses.max()
                self.allowance = self.allowance * growth
                self.is_disputed = own > self.allowance
        self.error = np.abs(self.actual - self.exact)
        if self.outcomes is not None:
            self._hold_to_outcomes(self.outcomes, growth)
        self.used = self.error / self.allowance
        self.used[self.error == 0] = 0.0
        self.used[same(self.actual, self.eager)] = 0.0
        if not (self.used <= 1).all():
            self._try_other_answers()
        is_mirrored = np.abs(self.actual + self.exact) <= self.allowance
        may_differ = (self.unsure == ANY_VALUE) | ((self.unsure == ANY_SIGN) & is_mirrored)
        self.is_unsure = may_differ & (self.used > 1)
        if self.is_unsure.any():
            self.used[self.is_unsure] = 0.0

    def _hold_to_outcomes(self, outcomes: Outcomes, growth: float) -> None:
        nearest, radius = outcomes.nearest(self.actual)
        is_split = outcomes.is_split & ~self.is_disputed
        self.error = np.where(is_split, np.abs(self.actual - nearest), self.error)
        self.allowance = np.where(is_split, radius * growth, self.allowance)

    def _try_other_answers(self) -> None:
        output, actual = self.output, self.actual
        self.used[same(actual, self.exact)] = 0.0
        if output.exact is not None or output.noise is not None:
            limit = output.largest
            overflows = np.isinf(actual) & (np.sign(actual) * self.exact + self.allowance > limit)
            self.used[(overflows & np.isfinite(self.exact)) | self.is_open] = 0.0
        self.used[np.isnan(self.used)] = np.inf
        if self.true is not None:
            # Where PyTorch's formula loses its digits in float64 too, the right answer must pass.
            self.used[(self.used > 1) & (np.abs(actual - self.true) <= self.allowance)] = 0.0
        for other in (self.eager, self.as_declared):
            if other is not None:
                is_apart = ~(np.abs(other - self.exact) <= self.allowance) & np.isfinite(other)
                base = np.where(is_apart, output.limits.base * np.abs(other), 0.0) + self.flat
                if other is self.as_declared:
                    # A subnormal that was taken for zero may be handed on unflushed.
                    base = base + (is_apart & (other == 0)) * output.format.tiny
                error = np.abs(actual - other)
                used = np.where(same(actual, other), 0.0, error / base)
                is_nearer = used < self.used
                self.error = np.where(is_nearer, error, self.error)
                self.allowance = np.where(is_nearer & (used > 0), base, self.allowance)
                self.used = np.where(is_nearer, used, self.used)

    @property
    def is_open(self) -> Array:
        is_open: Array = self.allowance > np.maximum(self.output.largest, np.abs(self.exact))
        return is_open

    @property
    def is_special(self) -> Array:
        """Where the answer is NaN or infinite, or has to be."""
        may_be_finite = np.isfinite(self.eager) | (np.abs(self.exact) <= self.output.largest)
        return ~(np.isfinite(self.actual) & may_be_finite)


def same(a: Array, b: Array) -> Array:
    equal: Array = (a == b) | ((a != a) & (b != b))
    return equal

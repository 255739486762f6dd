"""The verdicts and figures of a sweep, from stretches of its inputs that come one at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from runparity._api.cases import Category
from runparity._api.records import Declarations, VectorResult
from runparity._api.sweep_records import BINS, SweepResult
from runparity._api.vocabulary import KINDS
from runparity._judge.compare import compare, concluded, judge
from runparity._judge.expected import Expected
from runparity._judge.findings import Array, Finding
from runparity._judge.policy import Rules
from runparity._judge.ulps import Truth, UlpMeter, bins_of, operands_at

# So many values and their float64 forms fit the processor's cache.
STRETCH = 2**16


class SweepJudge:
    def __init__(self, rules: Rules, declared: Declarations) -> None:
        self._rules, self._declared = rules, declared
        self.runtime, self.pytorch = UlpMeter(), UlpMeter()
        self._classes: dict[str, _Tally] = {}
        self._malformed: dict[str, VectorResult] = {}
        self._ranges: _Ranges | None = None

    def add(
        self,
        name: str,
        category: Category,
        operands: Sequence[Tensor],
        expected: Expected,
        outputs: Sequence[Tensor],
    ) -> None:
        """Judge and measure a stretch."""
        if self.is_well_formed(name, category, expected.eager, outputs):
            given = (expected.true, expected.exact, expected.eager)
            true = next(tensor for tensor in given if tensor is not None)
            self.measure(name, operands, true, expected.eager, outputs[0])
            self.compare(name, category, operands, expected, outputs[0])

    def is_well_formed(
        self, name: str, category: Category, like: Tensor, outputs: Sequence[Tensor]
    ) -> bool:
        """If not, that is the class's verdict."""
        if [(t.dtype, t.shape) for t in outputs] == [(like.dtype, like.shape)]:
            return True
        sides = [[Expected(like)]], [outputs]
        self._malformed[name] = judge(name, category, *sides, self._rules, self._declared)
        return False

    def measure(
        self, name: str, operands: Sequence[Tensor], true: Tensor, eager: Tensor, answer: Tensor
    ) -> None:
        truth = Truth(operands, true, eager.dtype)
        self.runtime.add(truth, answer)
        self.pytorch.add(truth, eager)
        self._classes.setdefault(name, _Tally()).inputs += len(answer)

    def compare(
        self,
        name: str,
        category: Category,
        operands: Sequence[Tensor],
        expected: Expected,
        answer: Tensor,
    ) -> None:
        """Hold values that have been measured to their allowances."""
        finding = compare(expected, answer, self._rules, category)
        for element in finding.examples:
            element.operands = operands_at(operands, element.index[0])
        tally = self._classes[name]
        tally.add(finding, expected)
        if finding.kind:
            tally.non_finite += int((expected.eager.isfinite() != answer.isfinite()).sum())
        if len(operands) == 1:
            self._ranges = self._ranges or _Ranges()
            if category != "special" and name != "subnormal":
                self._ranges.add(operands[0].float().numpy(), finding.places)

    def verdict(self, name: str, category: Category) -> VectorResult:
        if name in self._malformed:
            return self._malformed[name]
        tally = self._classes[name]
        result = VectorResult(name=name, category=category, status="pass", stage="compare")
        finding, expected = tally.whole()
        concluded(result, {(0, 0): finding}, [[expected]], self._rules, self._declared)
        # Over all exponents, the few largest values would make up the whole ratio.
        result.step = result.snr_db = None
        result.non_finite_errors = tally.non_finite if result.kind else None
        return result

    def figures(self, name: str, width: int, possible: int) -> SweepResult | None:
        if not (inputs := sum(tally.inputs for tally in self._classes.values())):
            return None
        return SweepResult(
            name=name,
            width=width,
            inputs=inputs,
            possible=possible,
            exhaustive=inputs == possible,
            runtime=self.runtime.figures(),
            pytorch=self.pytorch.figures(),
            valid=self._ranges.valid() if self._ranges else None,
            khronos_ulps=True,
        )


class _Tally:
    """One class of input. Its worst stretch gives the kind of mismatch and the examples."""

    def __init__(self) -> None:
        self.inputs = self.non_finite = 0
        self._sum = Finding(0, is_blank=True)
        self._worst: tuple[Finding, Expected] | None = None

    def add(self, finding: Finding, expected: Expected) -> None:
        total = self._sum
        for name in ("elements", "wrong", "untested", "unsure"):
            setattr(total, name, getattr(total, name) + getattr(finding, name))
        for name in ("max_abs_error", "max_finite_error", "allowance_used", "is_unmeasured"):
            setattr(total, name, max(getattr(total, name), getattr(finding, name)))
        if finding.max_ulps is not None:
            total.max_ulps = max(total.max_ulps or 0.0, finding.max_ulps)
        total.is_blank &= finding.is_blank
        if self._worst is None or _gravity(finding) > _gravity(self._worst[0]):
            self._worst = finding, expected

    def whole(self) -> tuple[Finding, Expected]:
        assert self._worst is not None
        (worst, expected), total = self._worst, self._sum
        is_untested = total.untested * 2 >= total.elements or total.elements == worst.elements
        finding = replace(
            total,
            elements=self.inputs,
            untested=total.untested * self.inputs // total.elements * is_untested,
            kind=worst.kind,
            explanation=worst.explanation,
            examples=worst.examples,
            # They count the elements of one stretch.
            notes=worst.notes * (worst.elements == self.inputs),
        )
        return finding, expected


def _gravity(finding: Finding) -> tuple[int, float]:
    return -KINDS.index(finding.kind) if finding.kind else -len(KINDS), finding.allowance_used


class _Ranges:
    """For each bin, the lowest and the highest input that misses its allowance."""

    def __init__(self) -> None:
        self._is_seen = np.zeros(BINS, bool)
        self._lowest, self._highest = np.full(BINS, math.inf), np.full(BINS, -math.inf)

    def add(self, inputs: Array, wrong: Sequence[Array]) -> None:
        self._is_seen[bins_of(inputs)[1]] = True
        for values in (inputs[places] for places in wrong):
            starts, bins = bins_of(values)
            np.minimum.at(self._lowest, bins, np.minimum.reduceat(values, starts))
            np.maximum.at(self._highest, bins, np.maximum.reduceat(values, starts))

    def valid(self) -> list[tuple[float, float]]:
        """A gap between two misses counts only if it holds a whole bin, and more than zeros."""
        found, start, clean = [], -math.inf, set()
        zeros = {BINS // 2 - 1, BINS // 2}
        for at in np.flatnonzero(self._is_seen).tolist():
            if self._lowest[at] > self._highest[at]:
                clean.add(at)
                continue
            found += [(start, float(self._lowest[at]))] * bool(clean - zeros)
            start, clean = float(self._highest[at]), set()
        return found + [(start, math.inf)] * bool(clean - zeros)

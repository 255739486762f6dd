"""Compares one floating output: each element against its allowance, then the whole."""

from __future__ import annotations

import math
from collections import Counter

import numpy as np
import torch

from runparity._api.records import Element
from runparity._judge.allowance import Output, Stretch, same
from runparity._judge.diagnosis import diagnose
from runparity._judge.evidence import Evidence
from runparity._judge.expected import Expected
from runparity._judge.findings import (
    SAMPLES,
    STRETCH,
    Array,
    Finding,
    count,
    dot,
    largest,
    position,
    sample_of,
)
from runparity._judge.policy import Rules
from runparity._judge.statistics import overall
from runparity._judge.ties import Flips
from runparity._judge.ulps import ulp

_SAME_STEP = 0.25
_NOTES = {
    "disputed": "eager and float64 disagree past the cap on {} elements: "
    "only agreement with one of them is accepted",
    "overflow": "eager overflows on {} elements that are finite in float64: either is accepted",
    "open": "{} elements prove nothing: they may overflow, lie on a pole, or be lost to rounding",
    "zeros": "{} elements are zeros of the other sign",
}


def compare_floats(expected: Expected, answer: torch.Tensor, rules: Rules) -> Finding:
    with np.errstate(all="ignore"):
        return _Comparison(Output(expected, answer, rules)).run()


class _Comparison:
    def __init__(self, output: Output) -> None:
        self.output = output
        self.finding = Finding(output.actual.size, max_ulps=0.0, step=output.expected.step)
        self.flips = Flips()
        self.counts: Counter[str] = Counter()
        self.examples: list[tuple[tuple[bool, float, float], Element]] = []
        self.worst_finite = 0.0
        sizes = np.abs(output.eager)
        self.evidence = Evidence(float(sizes.max(initial=0.0, where=np.isfinite(sizes))))

    def run(self) -> Finding:
        output, finding, size = self.output, self.finding, self.output.actual.size
        if not size:
            return finding
        for start in range(0, size, STRETCH):
            sample = output.stretch(slice(start, start + STRETCH))
            self._measure(sample)
            self._count(sample)
            self._collect(sample, start)
        if size > STRETCH:
            sample = output.stretch(sample_of(size))
        self._conclude(sample)
        self.examples.sort(key=lambda example: example[0], reverse=True)
        finding.examples = [element for _, element in self.examples[: 1 + SAMPLES]]
        finding.untested, finding.is_blank = self.evidence.untested, not self.evidence.peak
        if output.expected.is_vague and output.is_derived:
            finding.untested = finding.untested or size
        if self.counts["special"] or math.isinf(finding.max_finite_error):
            finding.max_abs_error = finding.max_ulps = finding.noise = math.inf
        for key, note in _NOTES.items():
            if self.counts[key]:
                finding.notes.append(note.format(f"{self.counts[key]} of {size}"))
        return finding

    def _measure(self, stretch: Stretch) -> None:
        finding, reference = self.finding, stretch.eager
        if stretch.is_disputed.any():
            is_nearer = np.abs(stretch.actual - stretch.exact) < np.abs(stretch.actual - reference)
            reference = np.where(stretch.is_disputed & is_nearer, stretch.exact, reference)
        error = np.abs(stretch.actual - reference)
        if not (is_finite := np.isfinite(error)).all():
            finding.is_unmeasured |= not same(stretch.actual, reference)[~is_finite].all()
            error, reference = error[is_finite], reference[is_finite]
        finding.signal = math.hypot(finding.signal, _norm(reference))
        if error.any():
            dtype = getattr(torch, self.output.format.dtype)
            ulps = (error / ulp(reference.astype(np.float64), dtype)).max()
            finding.max_ulps = max(finding.max_ulps or 0.0, float(ulps))
            finding.max_abs_error = max(finding.max_abs_error, float(error.max()))
            finding.noise = math.hypot(finding.noise, _norm(error))

    def _count(self, stretch: Stretch) -> None:
        counts, exact = self.counts, stretch.exact
        size = np.abs(exact)
        # Where PyTorch has no digit right, its value is what rounding left of a zero.
        is_zero = (stretch.eager == 0) | (size <= np.abs(stretch.eager - exact))
        self.evidence.add(size, stretch.allowance, is_zero & np.isfinite(stretch.eager))
        self.finding.unsure += count(stretch.is_unsure)
        if stretch.outcomes is not None and self.output.expected.is_quantised:
            self.flips.add(stretch.outcomes, stretch.actual, stretch.eager, exact)
        counts["open"] += count(stretch.is_open)
        if not (is_finite := np.isfinite(stretch.eager)).all():
            counts["overflow"] += count(~is_finite & (np.abs(exact) <= self.output.largest))
        counts["disputed"] += count(stretch.is_disputed & is_finite)
        if self.output.exact is None and self.output.noise is None and not exact.all():
            flipped = np.signbit(stretch.actual) != np.signbit(exact)
            counts["zeros"] += count(flipped & (exact == 0) & (stretch.actual == 0))

    def _collect(self, stretch: Stretch, start: int) -> None:
        used = stretch.used
        self.finding.allowance_used = max(self.finding.allowance_used, float(used.max()))
        wrong = np.flatnonzero(used > 1)
        if not wrong.size:
            chosen = largest(used, 1) if used.any() else wrong
            self._keep(stretch, start, chosen, is_finite_fault=False)
            return
        self.finding.wrong += wrong.size
        self.finding.places.append(start + wrong)
        is_special = stretch.is_special[wrong]
        self.counts["special"] += count(is_special)
        self._keep(stretch, start, wrong[is_special][: 1 + SAMPLES], is_finite_fault=False)
        if (finite := wrong[~is_special]).size:
            self.worst_finite = max(self.worst_finite, float(used[finite].max()))
            error = float(stretch.error[finite].max())
            self.finding.max_finite_error = max(self.finding.max_finite_error, error)
            ranks = stretch.error if np.isinf(used[finite]).all() else used
            chosen = finite[largest(ranks[finite], 1 + SAMPLES)]
            self._keep(stretch, start, chosen, is_finite_fault=True)

    def _keep(self, stretch: Stretch, start: int, chosen: Array, *, is_finite_fault: bool) -> None:
        for at in chosen:
            error = float(stretch.error[at])
            element = Element(
                index=position(start + at, self.output.shape),
                expected=float(stretch.eager[at]),
                actual=float(stretch.actual[at]),
                error=math.inf if math.isnan(error) else error,
                allowance=float(stretch.allowance[at]),
            )
            rank = (is_finite_fault, float(stretch.used[at]), element.error)
            self.examples.append((rank, element))

    def _conclude(self, sample: Stretch) -> None:
        finding = self.finding
        if self.worst_finite and finding.step:
            is_one_step = abs(finding.max_abs_error / finding.step - 1) < _SAME_STEP
            finding.kind = "precision" if is_one_step else "values"
        elif self.worst_finite:
            finding.kind, finding.explanation = diagnose(sample, self.worst_finite)
        if self.counts["special"] and finding.kind != "values":
            finding.kind, finding.explanation = "special-values", ""
            self.examples = [
                ((not rank[0], *rank[1:]), e) for rank, e in self.examples if rank[1] > 1
            ]
        if finding.kind is None and self.flips.bias:
            finding.kind, finding.explanation = "precision", self.flips.bias
            finding.allowance_used = math.inf
        elif finding.kind is None and self.output.noise is not None and finding.allowance_used:
            excess = overall(sample)
            finding.allowance_used = max(finding.allowance_used, excess.used)
            if excess.used > 1:
                finding.kind = "values" if self.output.expected.runs else "precision"
                finding.explanation = excess.explanation
        elif finding.kind is not None:
            self.examples = [example for example in self.examples if example[0][1] > 1]


def _norm(values: Array) -> float:
    squares = float(dot(values, values))
    if 1e-280 < squares < math.inf or not values.any():
        return math.sqrt(squares)
    scale = float(np.abs(values).max())
    return scale * _norm(values / scale)

"""Tests of an output as a whole, which see what no single element shows."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from runparity._judge.allowance import HEADROOM, Stretch
from runparity._judge.findings import Array, dot
from runparity._judge.policy import Limits

# How many standard errors a mean over few elements may stray.
_RMS_MARGIN = 4.0
_BIAS_MARGIN = 5.0
# Beside this many deviations of slack, an element says nothing of how it was rounded.
_DROWNED = 10.0


@dataclass
class Excess:
    """`used` is the share of its limit that a statistic takes."""

    used: float
    explanation: str


@dataclass
class _Scores:
    """Signed errors and slack in units of the noise: the runtime's, and PyTorch's own."""

    actual: Array
    references: list[Array]
    slack: Array
    signs: Array


def overall(stretch: Stretch) -> Excess:
    """The worse of the RMS error and the bias, against limits that PyTorch itself always meets."""
    if stretch.output.expected.runs:
        return _against_runs(stretch)
    answers = [a for a in (stretch.actual, stretch.eager, stretch.as_declared) if a is not None]
    actual, *references = ((answer - stretch.exact) / stretch.noise for answer in answers)
    counted = np.isfinite(actual) & ~stretch.is_disputed
    counted &= ~stretch.is_unsure
    if stretch.outcomes is not None:
        counted &= ~stretch.outcomes.is_split
    if stretch.as_declared is not None:
        counted &= np.abs(stretch.as_declared - stretch.exact) <= stretch.allowance
    if not actual[counted].any():
        return Excess(0.0, "")
    exact = stretch.exact[counted]
    scores = _Scores(
        actual[counted],
        [np.where(np.isfinite(own), own, 0.0)[counted] for own in references],
        (stretch.slack / stretch.noise)[counted],
        np.sign(exact),
    )
    count = min(exact.size, stretch.output.expected.independent or exact.size)
    limits = stretch.output.limits
    excess = _bias(scores, limits, count) or _spread(scores, limits, count)
    if excess.used > 1:
        # Equal values round alike, so they count once.
        count = min(count, np.unique(np.abs(exact)).size)
        excess = _bias(scores, limits, count) or _spread(scores, limits, count)
    return excess


def _against_runs(stretch: Stretch) -> Excess:
    """Also how many values flip, where each may."""
    errors = np.maximum(np.abs(stretch.actual - stretch.exact) - stretch.slack, 0.0)
    scores = np.where(stretch.used > 0, errors / stretch.noise, 0.0)
    output = stretch.output
    score = rms(np.minimum(np.nan_to_num(scores), output.limits.deviations))
    ratio = score / output.expected.worst_score if output.expected.worst_score else 0.0
    text = (
        f"the output as a whole errs {ratio:.3g} times as much as the worst sampled run (limit "
        f"{output.limits.rms:.3g}), although no element is beyond its own, wider allowance"
    )
    return Excess(ratio / output.limits.rms, text)


def rms(values: Array) -> float:
    return math.sqrt(dot(values, values) / values.size)


def _spread(scores: _Scores, limits: Limits, count: int) -> Excess:
    spread, *own = (
        rms(np.maximum(np.abs(z) - scores.slack, 0.0)) for z in (scores.actual, *scores.references)
    )
    limit = max(limits.rms, HEADROOM * max(own)) + _RMS_MARGIN / math.sqrt(count)
    text = f"the RMS error is {spread:.3g} times what rounding explains (limit {limit:.3g})"
    return Excess(spread / limit, text)


def _bias(scores: _Scores, limits: Limits, count: int) -> Excess | None:
    telling = scores.slack < _DROWNED
    if not (size := int(np.count_nonzero(telling))):
        return None
    chance = _BIAS_MARGIN * rms(scores.actual[telling]) / math.sqrt(min(count, size))
    allowed = limits.bias + chance + float(scores.slack[telling].sum() / size)
    ways = {("towards zero", "away from zero"): scores.signs * telling, ("down", "up"): telling}
    for way, weights in ways.items():
        bias = float(dot(scores.actual, weights)) / size
        limit = allowed + max(abs(float(dot(own, weights))) for own in scores.references) / size
        if abs(bias) > limit:
            text = f"rounding is biased {way[bias > 0]}, by {abs(bias):.2g} deviations"
            return Excess(abs(bias) / limit, f"{text} (limit {limit:.2g})")
    return None

"""Tests of an output as a whole, which see what no single element shows."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from runparity._judge.allowance import Stretch
from runparity._judge.findings import Array

# How many standard errors a mean over few elements may stray.
_RMS_MARGIN = 4.0
_BIAS_MARGIN = 5.0


@dataclass
class Excess:
    """`used` is the share of its limit that a statistic takes."""

    used: float
    explanation: str


def scores(stretch: Stretch, answer: Array) -> Array:
    """Signed errors beyond the slack, in units of the noise."""
    error = answer - stretch.exact
    beyond = np.maximum(np.abs(error) - stretch.slack, 0.0)
    result: Array = np.copysign(beyond, error) / stretch.noise
    return result


def overall(stretch: Stretch) -> Excess:
    """The worse of the RMS error and the bias, against limits that PyTorch itself always meets."""
    z = scores(stretch, stretch.actual)
    counted = np.isfinite(z) & ~stretch.is_disputed
    if stretch.as_declared is not None:
        counted &= np.abs(stretch.as_declared - stretch.exact) <= stretch.allowance
    z, exact = z[counted], stretch.exact[counted]
    if not z.any():
        return Excess(0.0, "")
    own = scores(stretch, stretch.eager)[counted]
    references = [np.where(np.isfinite(own), own, 0.0)]
    if stretch.as_declared is not None:
        references.append(scores(stretch, stretch.as_declared)[counted])
    count = min(z.size, stretch.output.expected.independent or z.size)
    excess = _excess(stretch, z, references, np.sign(exact), count)
    if excess.used > 1:
        # Equal values round alike, so they count once.
        count = min(count, np.unique(np.abs(exact)).size)
        excess = _excess(stretch, z, references, np.sign(exact), count)
    return excess


def rms(values: Array) -> float:
    return math.sqrt(values @ values / values.size)


def _excess(
    stretch: Stretch, z: Array, references: list[Array], signs: Array, count: int
) -> Excess:
    limits, spread, root = stretch.output.limits, rms(z), math.sqrt(count)
    limit = max(limits.rms, 1.5 * max(map(rms, references))) + _RMS_MARGIN / root
    text = f"the RMS error is {spread:.3g} times what rounding explains (limit {limit:.3g})"
    worst = Excess(spread / limit, text)
    for weights, ways in ((signs, ("towards zero", "away from zero")), (1.0, ("down", "up"))):
        bias = float((z * weights).sum()) / z.size
        own = max(abs(float((other * weights).sum())) for other in references) / z.size
        limit = limits.bias + own + _BIAS_MARGIN * spread / root
        if abs(bias) / limit > max(worst.used, 1):
            text = f"rounding is biased {ways[bias > 0]}, by {abs(bias):.2g} deviations"
            worst = Excess(abs(bias) / limit, f"{text} (limit {limit:.2g})")
    return worst

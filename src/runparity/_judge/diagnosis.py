"""Tells too few digits from a wrong formula, once finite elements are known to be wrong."""

from __future__ import annotations

import math

import numpy as np
import torch

from runparity._api.vocabulary import Kind
from runparity._base.dtypes import spell_dtype
from runparity._judge.allowance import Output, Stretch
from runparity._judge.findings import Array, count, dot
from runparity._judge.statistics import rms

_COARSEST_EPS = torch.finfo(torch.bfloat16).eps
_SINGLE_EPS = torch.finfo(torch.float32).eps
_HALF_EPS = 1e-4
# Up to this many allowances, an error is a few last digits whatever its pattern.
_NEAR_MISS = 8.0
_NEAR_MISS_IN_HALF = 4.0
_PATTERN_ELEMENTS = (12, 128)
_SMOOTH = 0.5
_ALIGNED = 0.7
_FEW_DIGITS = "the answer has no more digits than"


def diagnose(sample: Stretch, worst: float) -> tuple[Kind, str]:
    """`worst` is the largest share of its allowance that any element of the output takes."""
    output, is_finite = sample.output, ~sample.is_special & np.isfinite(sample.exact)
    actual, exact, used = (a[is_finite] for a in (sample.actual, sample.exact, sample.used))
    is_wrong, eps = used > 1, output.format.eps
    if output.expected.runs:
        # A model mixes its errors, so that another weight looks just like a lost digit.
        narrower = _narrower_type(actual, exact, sample.allowance[is_finite], eps)
        return ("precision", f"{_FEW_DIGITS} {narrower}") if narrower else ("values", "")
    if not is_wrong.any():
        return ("precision" if worst <= _near_miss(eps) else "values"), ""
    if not actual[is_wrong].any() and np.abs(exact[is_wrong]).max() < output.format.tiny:
        return (
            "precision",
            "only subnormal results are lost, and the runner does not declare flushing",
        )
    if narrower := _narrower_type(actual, exact, sample.allowance[is_finite], eps):
        return "precision", f"{_FEW_DIGITS} {narrower}"
    is_short = _saturates(actual[is_wrong], exact[is_wrong], output.expected.terms * eps)
    # An accumulator would not spare all the other sums.
    is_short &= count(is_wrong) > 1 or used.size < _PATTERN_ELEMENTS[0]
    if is_short or _is_inflated(actual, exact, output.expected.divisor_terms * eps):
        return "precision", "a long sum falls short, as in a half-precision accumulator"
    return _by_pattern(actual - exact, exact, used, worst, output)


def _by_pattern(
    errors: Array, exact: Array, used: Array, worst: float, output: Output
) -> tuple[Kind, str]:
    # The coarsest arithmetic is bfloat16 throughout, or a half-precision accumulator.
    eps, terms = output.format.eps, output.expected.terms
    is_half = eps > _HALF_EPS
    coarsest = max(_COARSEST_EPS / eps, math.sqrt(terms) / 6 * is_half)
    scale = np.abs(exact).max()
    digits_left = _COARSEST_EPS * max(4, math.sqrt(terms) / 2 * is_half)
    share = rms(errors / scale) / rms(exact / scale) if exact.any() else math.inf
    if worst <= _near_miss(eps) and np.abs(errors[used > 1]).max() <= 2 * eps:
        return "precision", ""  # Small results are lost, as in exp(x) - 1.
    if not share <= digits_left:
        return "values", ""
    if worst <= _near_miss(eps):
        return "precision", ""
    is_last_digit = np.abs(errors) <= eps * np.maximum(np.abs(exact), output.format.tiny)
    if is_last_digit.all() and np.sum(used > 1) >= max(_PATTERN_ELEMENTS[0], used.size / 5):
        return "precision", "many elements are rounded the other way"
    strained = np.count_nonzero(used > 0.5)
    is_everywhere = strained >= max(min(3, used.size), np.count_nonzero(used) / 5, used.size / 50)
    if worst > 2 * coarsest or rms(used) > coarsest / 2 or not is_everywhere:
        return "values", ""
    if eps < _SINGLE_EPS and share <= 2 * _SINGLE_EPS:
        return "precision", "the error is that of float32"
    if np.unique(exact[used > 0]).size < _PATTERN_ELEMENTS[0]:
        is_scattered = terms > 1 and errors.min() < 0 < errors.max()
        return ("precision" if worst <= _NEAR_MISS**2 or is_scattered else "values"), ""
    # Even truncating two factors to bfloat16 leaves a smaller error.
    is_rescaled = not is_half and share > _COARSEST_EPS and _follows(errors / scale, exact / scale)
    if is_rescaled or _is_smooth(errors[used > 0], exact[used > 0]):
        return "values", "the error follows the value, as that of another formula does"
    return "precision", "the error looks like rounding to fewer digits"


def _near_miss(eps: float) -> float:
    return _NEAR_MISS_IN_HALF if eps > _HALF_EPS else _NEAR_MISS


def _narrower_type(actual: Array, exact: Array, allowance: Array, eps: float) -> str | None:
    if not actual.any():
        return None
    for dtype in (torch.bfloat16, torch.float16, torch.float32):
        narrow = torch.finfo(dtype)
        coarser = narrow.eps / eps
        # Data that is only moved has no allowance, but is rounded on its way.
        reach = np.maximum(allowance * coarser, np.abs(exact) * narrow.eps / 2) + narrow.tiny
        used = np.abs(actual - exact) / reach
        fits = _fits(actual, dtype) and not _fits(exact, dtype)
        if coarser > 1 and fits and used.max() <= 4 and rms(used) <= 1:
            return spell_dtype(dtype)
    return None


def _fits(values: Array, dtype: torch.dtype) -> bool:
    return bool((torch.from_numpy(values).to(dtype).double().numpy() == values).all())


def _saturates(actual: Array, exact: Array, growth: float) -> bool:
    """A sum stops growing, at a power of two, once its terms are under half a unit of it."""
    shares = actual / exact
    return growth >= 1 and bool(np.mean((shares > 1 / (1 + growth)) & (shares < 1)) > 0.95)


def _is_inflated(actual: Array, exact: Array, growth: float) -> bool:
    """Whatever is divided by a sum that falls short is too large, by about one factor."""
    if growth < 1:
        return False
    errors = actual - exact
    excess = dot(errors, exact) / dot(exact, exact)
    return bool(excess < growth and excess * rms(exact) > _ALIGNED * rms(errors))


def _follows(errors: Array, exact: Array) -> bool:
    return bool(abs(dot(errors, exact)) / exact.size > _SMOOTH * rms(errors) * rms(exact))


def _is_smooth(errors: Array, exact: Array) -> bool:
    """Whether elements of like value have like errors. Rounding errors have no such pattern."""
    _, order = np.unique(exact, return_index=True)
    order = order[:: max(1, order.size // _PATTERN_ELEMENTS[1])]
    signs = np.sign(errors[order])
    return float(np.mean(signs[1:] * signs[:-1])) > _SMOOTH

"""Holds an output whose allowances are too loose against the reach of honest runs."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from runparity._judge.allowance import HEADROOM
from runparity._judge.expected import Expected
from runparity._judge.findings import Finding
from runparity._judge.policy import Rules


def errors_of(answer: Tensor, expected: Expected) -> Tensor:
    """Each element's distance from float64. An index or a truth is either the same or 1 away."""
    assert expected.exact is not None
    answer, exact = answer.double(), expected.exact.double()
    errors = (answer - exact).abs_().nan_to_num_(nan=math.inf, posinf=math.inf)
    if not _is_amount(expected):
        errors.clamp_(max=1)
    is_counted = exact.isfinite() & expected.eager.isfinite()
    if expected.unsure is not None:
        is_counted &= expected.unsure == 0
    return torch.where(is_counted, errors, 0.0)


def hold_to_reach(finding: Finding, expected: Expected, answer: Tensor, rules: Rules) -> None:
    """Fail an answer that no single element's allowance rejects, if it lies beyond all the runs."""
    if expected.reach is None or finding.kind or rules.method != "derived":
        return
    errors, limit = errors_of(answer, expected), expected.reach * HEADROOM
    if answer.is_floating_point():
        granted = rules.atol + rules.rtol * expected.eager.double().abs().nan_to_num(0.0, 0.0)
        errors, limit = (errors - granted).clamp_(min=0), limit * max(rules.scale, 1.0)
    if (error := errors.norm().item()) <= limit:
        return
    finding.kind, finding.allowance_used = "values", error / limit if limit else math.inf
    if lost := int(errors.isinf().sum()):
        finding.kind, finding.max_abs_error = "special-values", math.inf
        figures = f"{lost:,} elements are NaN or infinite, and honest runs have none"
    elif _is_amount(expected):
        root = math.sqrt(errors.numel())
        figures = f"the RMS error is {error / root:.2g}, and the limit {limit / root:.2g}"
    else:
        figures = (
            f"{error**2:,.0f} of {errors.numel():,} elements differ, and {int(limit**2):,} may"
        )
    finding.explanation = f"the output is far further from float64 than any honest run: {figures}"


def _is_amount(expected: Expected) -> bool:
    return expected.eager.is_floating_point() or bool(expected.step)

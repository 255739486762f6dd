"""Integers and booleans must be equal, except where PyTorch leaves the answer open."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import torch

from runparity._api.records import Element
from runparity._judge.evidence import Evidence
from runparity._judge.expected import Expected
from runparity._judge.findings import SAMPLES, Array, Finding, count, largest, position
from runparity._judge.statistics import rms
from runparity._judge.ties import Flips, Outcomes


def compare_integers(expected: Expected, answer: torch.Tensor) -> Finding:
    eager, actual = _flat(expected.eager), _flat(answer)
    finding = Finding(eager.size, untested=untested(expected), step=expected.step)
    finding.is_blank = bool(eager.size) and not eager.any()
    differs = actual != eager
    if not differs.any():
        return finding
    is_wrong = differs & ~_is_open(expected, answer)
    if count(is_wrong) <= expected.strays:
        is_wrong[:] = False
    if accepted := int(differs.sum() - is_wrong.sum()):
        finding.notes.append(f"{accepted} of {eager.size} elements differ within a tie or a step")
    if expected.unsure is not None:
        finding.unsure = count(is_wrong & (_flat(expected.unsure) > 0))
        is_wrong &= _flat(expected.unsure) == 0
    wrong = np.flatnonzero(is_wrong)
    if not wrong.size:
        if bias := _bias(expected, actual):
            finding.kind, finding.explanation, finding.allowance_used = "precision", bias, math.inf
        return finding
    errors = _gap(actual[wrong], eager[wrong])
    finding.wrong, finding.places, finding.kind = wrong.size, [wrong], "values"
    finding.max_abs_error = finding.max_finite_error = finding.max_ulps = float(errors.max())
    finding.signal, finding.noise = (rms(x) * math.sqrt(x.size) for x in (eager * 1.0, errors))
    finding.allowance_used = math.inf
    for rank in largest(errors, 1 + SAMPLES):
        at = wrong[rank]
        finding.examples.append(
            Element(
                index=position(at, tuple(answer.shape)),
                expected=int(eager[at]),
                actual=int(actual[at]),
                error=float(errors[rank]),
                allowance=0.0,
            )
        )
    if expected.keys is not None and expected.key_radius is not None:
        _tell_by_keys(finding, expected, expected.keys, expected.key_radius, answer)
    return finding


def _tell_by_keys(
    finding: Finding,
    expected: Expected,
    keys: torch.Tensor,
    radius: torch.Tensor,
    answer: torch.Tensor,
) -> None:
    """How far apart two indices are says nothing. How far apart their values are does."""
    axis = expected.key_axis
    lined_up = [t if axis is None else t.movedim(axis, -1) for t in (expected.eager, answer)]
    wanted, given = (t.reshape(*keys.shape[:-1], -1).long() for t in lined_up)
    if not ((given >= 0) & (given < keys.shape[-1])).all():
        return

    def in_place(values: torch.Tensor) -> torch.Tensor:
        values = values.reshape(lined_up[0].shape)
        return values if axis is None else values.movedim(-1, axis)

    gaps = in_place((keys.gather(-1, wanted).double() - keys.gather(-1, given).double()).abs())
    reach = in_place(radius.gather(-1, wanted) + radius.gather(-1, given))
    for element in finding.examples:
        at = tuple(element.index)
        element.error, element.allowance = gaps[at].item(), reach[at].item()
    finding.is_index = True
    finding.max_abs_error = gaps.nan_to_num(nan=math.inf, posinf=math.inf).max().item()
    finding.max_ulps, finding.signal, finding.noise = None, 0.0, 0.0


def _outcomes(expected: Expected) -> Outcomes | None:
    if expected.outcomes is None or expected.outcome_radius is None:
        return None
    values, radii = (
        t.numpy().reshape(len(t), -1) for t in (expected.outcomes, expected.outcome_radius)
    )
    return Outcomes(values.astype(np.float64), radii)


def _bias(expected: Expected, actual: Array) -> str:
    outcomes, flips = _outcomes(expected), Flips()
    if outcomes and expected.is_quantised and expected.exact is not None:
        answers = (actual, _flat(expected.eager), _flat(expected.exact))
        zero = expected.zero_point
        outcomes = Outcomes(outcomes.values - zero, outcomes.radii)
        with np.errstate(all="ignore"):
            flips.add(outcomes, *(answer.astype(np.float64) - zero for answer in answers))
    return flips.bias


def untested(expected: Expected) -> int:
    """How many elements prove nothing, if that is too many, and otherwise 0."""
    if expected.strays and expected.strays * 2 >= expected.eager.numel():
        return expected.eager.numel()
    if expected.slack is None or not expected.eager.numel():
        return 0
    if expected.keys is not None and expected.key_radius is not None:
        # Another index, half the axis away, stands for the wrong answers. Equal keys make it a
        # right one.
        choices = expected.keys.shape[-1]
        other = (expected.eager.long() + choices // 2) % choices
        near, equal = (
            _is_tied(replace(expected, distinct=False, first_wins=False), expected.keys, r, other)
            for r in (expected.key_radius, torch.zeros_like(expected.key_radius))
        )
        tied = count(_flat(near & ~equal))
        return tied if tied * 2 > other.numel() else 0
    size = np.abs(_flat(expected.eager).astype(np.float64))
    evidence = Evidence(float(size.max()))
    slack = _flat(expected.slack)
    if outcomes := _outcomes(expected):
        is_clear = outcomes.is_split & (np.abs(outcomes.values) > outcomes.radii).all(0)
        slack = np.where(is_clear, outcomes.radii.max(0), slack)
    evidence.add(size, slack, size == 0)
    return evidence.untested


def _flat(tensor: torch.Tensor) -> Array:
    return tensor.numpy().reshape(-1)


def _gap(a: Array, b: Array) -> Array:
    """|a - b|, which neither wraps round nor loses a difference of 1 between large values."""
    high, low = np.maximum(a, b).astype(np.uint64), np.minimum(a, b).astype(np.uint64)
    return (high - low).astype(np.float64)


def _is_open(expected: Expected, answer: torch.Tensor) -> Array:
    if expected.keys is not None and expected.key_radius is not None:
        return _flat(_is_tied(expected, expected.keys, expected.key_radius, answer))
    actual = _flat(answer)
    is_open = np.zeros(actual.shape, bool)
    if expected.exact is not None and expected.slack is not None:
        is_open |= _gap(actual, _flat(expected.exact.to(answer.dtype))) <= _flat(expected.slack)
    if outcomes := _outcomes(expected):
        is_near = (np.abs(actual - outcomes.values) <= outcomes.radii).any(0)
        is_open = np.where(outcomes.is_split, is_near, is_open)
    if expected.as_declared is not None:
        is_open |= actual == _flat(expected.as_declared)
    return is_open


def _is_tied(
    expected: Expected, keys: torch.Tensor, radius: torch.Tensor, answer: torch.Tensor
) -> torch.Tensor:
    """Whether each index points at a key that ties with the one that PyTorch chose."""
    axis = expected.key_axis
    reference = expected.eager if expected.exact is None else expected.exact
    lined_up = [t if axis is None else t.movedim(axis, -1) for t in (reference, answer)]
    wanted, given = (t.reshape(*keys.shape[:-1], -1).long() for t in lined_up)
    inside = given.clamp(0, keys.shape[-1] - 1)
    a, b = keys.gather(-1, wanted), keys.gather(-1, inside)
    reach = radius.gather(-1, wanted) + radius.gather(-1, inside)
    is_tied = (wanted == inside) | ((reach > 0) & ((a.double() - b.double()).abs() <= reach))
    if not expected.first_wins:
        is_tied |= (a == b) | (a.isnan() & b.isnan())
    if expected.distinct:
        uses = torch.zeros(keys.shape, dtype=torch.long).scatter_add(
            -1, inside, torch.ones_like(inside)
        )
        is_tied &= uses.gather(-1, inside) == 1
    is_tied = (is_tied & (inside == given)).reshape(lined_up[0].shape)
    return is_tied if axis is None else is_tied.movedim(-1, axis)

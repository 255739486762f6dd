"""Errors of sums, in any order that a kernel would choose."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from runparity._judge.error_model.calls import Call, Rule
from runparity._judge.error_model.estimates import Estimate, History
from runparity._judge.error_model.formats import Format

# Adding K like-signed terms in order errs by about this * sqrt(K) roundings of the total.
IN_ORDER = 0.3
_DRIFT_FROM_TERMS = 48
# From so many terms on, their order and their repetitions matter.
LONG = 256
_DRIFT_ELEMENTS = 2**15


def rows(x: Estimate, dims: int | Sequence[int] | None) -> Estimate:
    """Flatten the reduced axes into the last of two. No axes means all of them."""
    rank = x.value.dim()
    listed = [dims] if isinstance(dims, int) else dims or range(rank)
    axes = sorted({axis % rank for axis in listed}) if rank else []
    order = [axis for axis in range(rank) if axis not in axes] + axes
    length = math.prod(x.value.shape[axis] for axis in axes)
    return x.map(lambda channel: channel.permute(order).reshape(-1, length))


def norm(channel: Tensor) -> Tensor:
    """The root of the sum of squares along the last axis, safe for any float64."""
    scale = channel.abs().amax(-1, keepdim=True).clamp_(min=1e-300, max=1e300)
    result: Tensor = torch.linalg.vector_norm(channel / scale, dim=-1, keepdim=True) * scale
    return result


def total(x: Estimate, form: Format, scales: Sequence[float] = ()) -> Estimate:
    """The sums along the last axis, which is kept, before they are rounded to the result's type.

    `scales` has each factor that a kernel may apply to the terms first, if those are known.
    """
    count, accumulator = x.value.shape[-1], form.accumulator
    value, size = x.value.sum(-1, keepdim=True), x.value.abs().sum(-1, keepdim=True)
    noise = size * (_mixed_signs(count) * accumulator.unit)
    noise += value.abs() * (IN_ORDER * math.sqrt(count) * accumulator.unit)
    if form.is_half:
        noise += x.value.square().sum(-1, keepdim=True).sqrt_() * (half_terms(count) * form.unit)
    result = Estimate(value, noise, history=History(terms=count))
    if scales and count >= _DRIFT_ELEMENTS:
        # Over so many terms the bound is far too wide, and each row is worth measuring.
        measured = [max(drift(row * s, accumulator) for s in scales) for row in x.value]
        result.slack = size * size.new_tensor(measured)[:, None]
    else:
        if share := drift(x.value, accumulator):
            result.slack = size * share
        if (shares := repetition(x.value, accumulator)) is not None:
            result.slack = size * shares.clamp(min=share)
    if (may_overflow := (size > accumulator.largest) & (size > value.abs())).any():
        result = result.blurred(slack=torch.zeros_like(size).masked_fill_(may_overflow, math.inf))
    slack = None if x.slack is None else x.slack.sum(-1, keepdim=True)
    return result.blurred(None if x.noise is None else norm(x.noise), slack)


def half_terms(count: int) -> float:
    """Half-precision kernels may round each term, and add blocks or pairs in half precision."""
    return 0.35 * math.sqrt(math.log2(count) + 2)


def _mixed_signs(count: int) -> float:
    return min(max(0.15 * math.sqrt(count), 0.5), 6.0)


def drift(terms: Tensor, accumulator: Format) -> float:
    """The error of adding in order that chance does not explain, as a share of the terms' size.

    Repeated terms, and small ones after a large one, round the same way every time. That is
    measured on some of the rows, in both directions.
    """
    count = terms.shape[-1]
    if count < _DRIFT_FROM_TERMS:
        return 0.0
    table = terms.reshape(-1, count)
    sample = table[:: max(1, table.numel() // _DRIFT_ELEMENTS)].numpy()
    is_double = accumulator.digits == torch.float64
    narrow, wide = (np.float64, np.longdouble) if is_double else (np.float32, np.float64)
    with np.errstate(all="ignore"):
        both = np.concatenate([sample, sample[:, ::-1]]).astype(narrow)
        error = np.abs(both.cumsum(1) - both.cumsum(1, dtype=wide)).max(1)
        size = np.abs(both).sum(1, dtype=wide)
        chance = 1 + IN_ORDER * math.sqrt(count) * np.abs(both.sum(1, dtype=wide)) / size
        excess = error / size - 2 * accumulator.unit * chance
    return 2 * float(excess[np.isfinite(excess)].max(initial=0.0))


def repetition(terms: Tensor, accumulator: Format) -> Tensor | None:
    """A bound on that drift for each row of a table that is too large to be measured whole.

    A term rounds as the one before it did if the two differ by less than a unit of the sum. So it
    is in attention over a long silence.
    """
    return repeated_share(terms, accumulator.unit) if terms.numel() > _DRIFT_ELEMENTS else None


def repeated_share(terms: Tensor, unit: float) -> Tensor | None:
    """For each row, the share of its sum that is lost if each repeated term loses that unit."""
    if terms.shape[-1] < LONG:
        return None
    sizes = terms.abs()
    size = sizes.sum(-1, keepdim=True)
    units = size * unit
    lost = torch.minimum(sizes[..., 1:], units).mul_(terms.diff().abs_() < units)
    shares = (lost.sum(-1, keepdim=True) / size).nan_to_num_(0.0, 0.0)
    return shares if (shares > unit).any() else None


def _summand(call: Call) -> Estimate:
    x: Estimate = call["self"]
    source = call.results[0] if x.stored is None else x.stored
    x = replace(x, value=x.value.double())
    if call.name == "nansum":
        x.value = x.value.masked_fill(x.value.isnan(), 0.0)
    is_narrowed = torch.promote_types(source.dtype, call.results[0].dtype) != call.results[0].dtype
    return x.rounded(call.form) if is_narrowed or not source.is_floating_point() else x


def _sum(call: Call) -> list[Estimate]:
    table = rows(_summand(call), call["dim"])
    count = table.value.shape[-1]
    result = total(table, call.form, (1, 1 / count) if call.name == "mean" else (1,))
    if call.name == "mean":
        # The count's reciprocal may be rounded, and so may the sum before it is scaled.
        result = result.rounded(call.form, 0.5).scaled(1 / count)
    return [result.rounded(call.form).map(lambda channel: channel.reshape(call.results[0].shape))]


def _cumsum(call: Call) -> list[Estimate]:
    form, axis = call.form, call["dim"]
    x = _summand(call).map(lambda channel: torch.atleast_1d(channel).movedim(axis, -1))
    count = x.value.shape[-1]
    value, size = x.value.cumsum(-1), x.value.abs().cumsum(-1)
    peak = value.abs().cummax(-1).values
    steps = torch.arange(1, count + 1, dtype=torch.float64).sqrt_()
    noise = (size + peak * steps * IN_ORDER) * form.accumulator.unit
    if form.is_half:
        noise += (x.value.square().cumsum(-1).sqrt_() * half_terms(count) + peak / 2) * form.unit
    result = Estimate(value, noise, size * drift(x.value, form.accumulator), History(1, count))
    inherited = None if x.noise is None else (x.noise.log() * 2).logcumsumexp(-1).div_(2).exp_()
    result = result.blurred(inherited, None if x.slack is None else x.slack.cumsum(-1))
    shape = call.results[0].shape
    return [result.rounded(form).map(lambda channel: channel.movedim(-1, axis).reshape(shape))]


RULES: dict[str, Rule] = {**dict.fromkeys(("sum", "nansum", "mean"), _sum), "cumsum": _cumsum}

"""Errors of softmax, variance and the norms, whether a runtime fuses their steps or not."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from runparity._judge.error_model.calls import Call, Rule
from runparity._judge.error_model.estimates import Estimate, History, add, multiply, times
from runparity._judge.error_model.formats import Format
from runparity._judge.error_model.sums import IN_ORDER, norm, rows, total
from runparity._judge.expected import DEVIATIONS

# Subtracting the maximum rounds once, so fewer deviations than usual bound its error.
_LOG_ROUNDING = 0.3
# Exponents below this give zero in every format.
_VANISHED = 750.0
# A kernel may skip subtracting the maximum while that costs no more than these roundings.
_MILD_OFFSET = 16.0


def _log_errors(x: Estimate, form: Format) -> tuple[Estimate, Estimate]:
    """Along the last axis: the logarithms of the softmax, and of the sum of the exponentials."""
    logs = x.value.log_softmax(-1)
    shares, depth = logs.exp(), (-logs).clamp_(max=_VANISHED)
    offset = x.value.amax(-1, keepdim=True).abs_().clamp_(max=1 if form.is_half else _MILD_OFFSET)
    library = depth.new_tensor(form.ulp) if form.is_half else (depth + 4).mul_(form.ulp)
    own = Estimate(logs, (depth + offset).mul_(_LOG_ROUNDING * form.unit), library)
    own = own.blurred(x.noise, x.slack)
    if form.may_overflow and own.slack is not None:
        # A mask may overflow to minus infinity: its share is zero either way.
        own.slack = own.slack.masked_fill((x.value < -form.largest) & (shares == 0), 0.0)
    noise, slack = (
        (shares * e).nan_to_num_(posinf=math.inf) for e in (own.noise, own.slack) if e is not None
    )
    summed = total(Estimate(shares), form).rounded(form, 0.5)
    common = summed.blurred(norm(noise), slack.sum(-1, keepdim=True))
    # An element's own error also moves the sum, so the largest share barely feels it.
    others = (noise.square().sum(-1, keepdim=True) - noise.square()).clamp_(min=0).sqrt_()
    rest, summed = 1 - shares, summed.shared()
    each = Estimate(logs, times(own.noise, rest), times(own.slack, rest), summed.history)
    each = each.blurred(others, slack.sum(-1, keepdim=True) - slack)
    return each.blurred(summed.noise, summed.slack), common


def _softmax(call: Call) -> list[Estimate]:
    axis, form, shape = call["dim"], call.form, call.results[0].shape
    x = call["self"].map(lambda channel: torch.atleast_1d(channel).movedim(axis, -1))
    each, _ = _log_errors(x, form)
    if call.name == "_log_softmax":
        offset = x.value.amax(-1, keepdim=True).abs_().clamp_(max=_MILD_OFFSET)
        result = each.blurred(slack=offset * form.unit)
    else:
        result = _exponential(each)
        result.history = replace(result.history, divisor_terms=x.value.shape[-1])
        if call.name == "_safe_softmax":
            result.value.masked_fill_(x.value.isneginf().all(-1, keepdim=True), 0.0)
        if form.flushes:
            result = result.blurred(slack=result.value.clamp(max=form.smallest_normal))
    if form.may_overflow and result.slack is not None:
        # One logit that may be anything leaves its whole row open, unless it is a mask.
        is_mask = (x.value < -form.largest) & (x.value.amax(-1, keepdim=True) > -form.largest)
        is_open = ((x.radius > form.largest) & ~is_mask).any(-1, keepdim=True)
        result.slack = result.slack.masked_fill(is_open, math.inf)
    return [result.rounded(form).map(lambda channel: channel.movedim(-1, axis).reshape(shape))]


def _exponential(logs: Estimate) -> Estimate:
    shares, radius = logs.value.exp(), logs.radius
    result = Estimate(shares, times(logs.noise, shares), times(logs.slack, shares), logs.history)
    if not ((radius > 0.1) & (logs.value + radius > -_VANISHED)).any():
        return result
    # Wide errors are not linear: a small share may grow many times, at the others' cost.
    rise = (logs.value + radius).clamp_(max=0).exp_().sub_(shares * (1 + radius))
    rise = rise.nan_to_num_().clamp_(min=0)
    result = result.blurred(slack=rise + shares * rise.sum(-1, keepdim=True))
    noise, slack = result.noise, result.slack
    noise = None if noise is None else noise.clamp(max=1 / DEVIATIONS)
    return replace(result, noise=noise, slack=None if slack is None else slack.clamp(max=1))


def _logsumexp(call: Call) -> list[Estimate]:
    x = rows(call["self"], call["dim"])
    x.value = x.value.double()
    _, common = _log_errors(x, call.form)
    peak = x.value.amax(-1, keepdim=True)
    result = replace(common, value=x.value.logsumexp(-1, keepdim=True))
    result = result.blurred(slack=(result.value - peak).abs_() * (2 * call.form.ulp))
    return [result.rounded(call.form).map(lambda channel: channel.reshape(call.results[0].shape))]


def _moments(x: Estimate, form: Format) -> tuple[Estimate, Estimate]:
    """The mean and the uncorrected variance of each row."""
    count, unit = x.value.shape[-1], form.accumulator.unit
    mean = total(x, form).scaled(1 / count).rounded(form)
    deviations = x.value - mean.value
    gain = deviations.abs() * 2 + x.radius
    squares = Estimate(deviations.square(), times(x.noise, gain), times(x.slack, gain))
    variance = total(squares, form).scaled(1 / count)
    # E[x^2] - E[x]^2 is accepted while the offset is mild; Welford's error grows with the offset.
    offset = torch.minimum(mean.value.square(), variance.value * _MILD_OFFSET)
    noise = offset * (unit * (1 + math.sqrt(count) / 2))
    noise += mean.value.abs() * variance.value.sqrt() * unit
    return mean, variance.blurred(noise, mean.radius.square() / 4).rounded(form, 0.5)


def _power(x: Estimate, exponent: float, form: Format) -> Estimate:
    """A square root or its reciprocal."""
    value = x.value**exponent
    gain = (value / x.value).mul_(abs(exponent))
    if exponent > 0:
        gain = torch.minimum(gain.nan_to_num_(math.inf, math.inf), x.radius.rsqrt())
    result = Estimate(value, times(x.noise, gain), times(x.slack, gain), x.history)
    return result.rounded(form, 0.5 if form.is_half else 3)


def _variance(call: Call) -> list[Estimate]:
    table = rows(call["self"], call["dim"])
    mean, spread = _moments(table, call.form)
    count = table.value.shape[-1]
    freedom = count - (1 if call["correction"] is None else call["correction"])
    spread = spread.scaled(count / freedom if freedom > 0 else math.inf).rounded(call.form)
    if call.name.startswith("std"):
        spread = _power(spread, 0.5, call.form)
    # As for `mean`, the count's reciprocal may be rounded.
    return _shaped(call, spread, mean.rounded(call.form, 0.5))


def _shaped(call: Call, *estimates: Estimate) -> list[Estimate]:
    return [
        estimate.map(lambda channel, shape=result.shape: channel.reshape(shape))  # type: ignore[misc]
        for estimate, result in zip(estimates, call.results, strict=False)
        if result.numel()
    ]


def _standardised(
    call: Call, x: Estimate, mean: Estimate, variance: Estimate
) -> tuple[Estimate, Estimate]:
    form, padded = call.form, variance.value + call["eps"]
    # Half precision holds the usual epsilons as subnormals.
    coarseness = (padded * (16 * form.unit)).clamp_(max=form.smallest / 2)
    scale = _power(
        replace(variance, value=padded).rounded(form).blurred(slack=coarseness), -0.5, form
    )
    # Kernels often compute x * scale - mean * scale.
    centred = add(x, mean.scaled(-1)).blurred((x.value.abs() + mean.value.abs()) * (form.unit / 2))
    return replace(multiply(centred, scale), history=variance.history), scale


def _affine(call: Call, x: Estimate, place: Callable[[Tensor], Tensor]) -> Estimate:
    history, x = x.history, x.rounded(call.form)
    if call["weight"] is not None:
        x = multiply(x, call["weight"].map(place)).rounded(call.form)
    if call["bias"] is not None:
        bias = call["bias"].map(place)
        x = add(x, bias).blurred(bias.value.abs() * (call.form.unit / 2)).rounded(call.form)
    return replace(x, history=History(terms=history.terms, divisor_terms=history.terms))


def _by_channel(call: Call) -> Callable[[Tensor], Tensor]:
    return lambda channel: channel.reshape(-1, *[1] * (call["input"].value.dim() - 2))


def _row_norm(call: Call) -> list[Estimate]:
    shape, is_layer = call.results[0].shape, call.name == "native_layer_norm"
    count = math.prod(call["normalized_shape"]) if is_layer else shape[1:].numel() // call["group"]
    x = call["input"].map(lambda channel: channel.reshape(-1, count))
    mean, variance = _moments(x, call.form)
    result, scale = _standardised(call, x, mean, variance)
    result = result.map(lambda channel: channel.expand(x.value.shape).reshape(shape))
    place = (lambda channel: channel) if is_layer else _by_channel(call)
    return _shaped(call, _affine(call, result, place), mean, scale)


def _by_batch(x: Estimate) -> Estimate:
    return rows(x, [0, *range(2, x.value.dim())])


def running_statistics(call: Call) -> list[Estimate]:
    """The mean and the variance that batch norm leaves behind when it trains."""
    table, form, momentum = _by_batch(call["input"]), call.form, call["momentum"]
    mean, variance = _moments(table, form)
    count = table.value.shape[-1]
    batch = {"running_mean": mean, "running_var": variance.scaled(count / max(1, count - 1))}
    return [
        add(
            call[name].scaled(1 - momentum).rounded(form, 1),
            statistic.map(torch.flatten).scaled(momentum).rounded(form, 1),
        ).rounded(form)
        for name, statistic in batch.items()
        if call[name] is not None
    ]


def _batch_norm(call: Call) -> list[Estimate]:
    x, place = call["input"], _by_channel(call)
    mean, variance = call["running_mean"], call["running_var"]
    if call["training"]:
        mean, variance = _moments(_by_batch(x), call.form)
    result, scale = _standardised(call, x, mean.map(place), variance.map(place))
    result = _affine(call, result, place)
    if x.history.depth and not call["training"]:
        # Folded into the product before it, the shift is a bias, with which the long sum begins.
        shift = -place(mean.value) * scale.value
        shift *= 1 if call["weight"] is None else place(call["weight"].value)
        shift += 0 if call["bias"] is None else place(call["bias"].value)
        roundings = 2 * IN_ORDER * math.sqrt(x.history.terms)
        noise = shift.abs() * (roundings * call.form.accumulator.unit)
        result = result.blurred(noise.expand_as(result.value))
    return _shaped(call, result, mean, scale)


_BATCH_NORMS = "native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training"

RULES: dict[str, Rule] = {
    **dict.fromkeys(("_softmax", "_safe_softmax", "_log_softmax"), _softmax),
    **dict.fromkeys(("var", "std", "var_mean", "std_mean"), _variance),
    **dict.fromkeys(("native_layer_norm", "native_group_norm"), _row_norm),
    **dict.fromkeys(_BATCH_NORMS.split(), _batch_norm),
    "logsumexp": _logsumexp,
}

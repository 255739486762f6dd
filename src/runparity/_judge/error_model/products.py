"""Errors of dot products: matrix products and convolutions."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from runparity._judge.error_model.calls import Call, Rule
from runparity._judge.error_model.estimates import Estimate, History, hypot
from runparity._judge.error_model.formats import ROUNDING, Format
from runparity._judge.error_model.sums import IN_ORDER, LONG, drift, half_terms, repetition

_FACTORS = {
    "mm": ("self", "mat2"),
    "bmm": ("self", "mat2"),
    "mv": ("self", "vec"),
    "dot": ("self", "tensor"),
    "vdot": ("self", "other"),
    "addmm": ("mat1", "mat2"),
    "addmv": ("mat", "vec"),
    "baddbmm": ("batch1", "batch2"),
}
_OPEN = 1e120
_MANY_BIASES = 32
_FEW_ROWS = 64
_BLOCK_ELEMENTS = 2**17


@dataclass
class _Product:
    apply: Callable[[Tensor, Tensor], Tensor]
    a: Estimate
    b: Estimate
    bias: Estimate | None
    # The terms of a few of the sums, one sum a row.
    sample: Tensor
    gain: float = 1.0

    @cached_property
    def is_average(self) -> bool:
        weights = self.a.value
        return self.apply is torch.matmul and weights.dim() == 3 and bool(weights.min() >= 0)


def terms_of(name: str, arguments: dict[str, Any]) -> int:
    """How many a product adds up for each element."""
    if name in _FACTORS:
        return int(arguments[_FACTORS[name][0]].shape[-1])
    shape = arguments["weight"].shape
    channels = shape[0] // arguments["groups"] if arguments["transposed"] else shape[1]
    return int(channels * shape[2:].numel())


def _matrix_product(call: Call) -> list[Estimate]:
    a, b = (call[name] for name in _FACTORS[call.name])
    count = a.value.shape[-1]
    left = (a.value[0] if a.value.dim() == 3 else a.value).reshape(-1, count)
    right = (b.value[0] if b.value.dim() == 3 else b.value).reshape(count, -1).T
    sample = left[:: math.ceil(len(left) / 2), None] * right[:: math.ceil(len(right) / 2)]
    beta = call.arguments.get("beta", 1)
    bias = call["self"].scaled(beta) if "self" not in _FACTORS[call.name] and beta else None
    gain = abs(call.arguments.get("alpha", 1))
    return [_estimate(call, _Product(torch.matmul, a, b, bias, sample, gain))]


def _convolution(call: Call) -> list[Estimate]:
    x, weight = call["input"], call["weight"]

    def apply(a: Tensor, b: Tensor) -> Tensor:
        return call.with_arguments(input=a, weight=b, bias=None).run()[0]

    count = terms_of(call.name, {**call.arguments, "weight": weight.value})
    window = x.value[0].flatten()
    window = window.repeat(math.ceil(count / len(window)))[:count]
    spatial = [1] * (x.value.dim() - 2)
    bias = call["bias"] and call["bias"].map(lambda channel: channel.reshape(-1, *spatial))
    sample = window * weight.value.flatten()[:count]
    return [_estimate(call, _Product(apply, x, weight, bias, sample))]


def _estimate(call: Call, product: _Product) -> Estimate:
    form, a, b = call.form, product.a, product.b
    value, count = call.run()[0], product.sample.shape[-1]
    size = _root(product, a.value, b.value, form)
    history = History.merged(operand.history for operand in call.operands)
    inherited = _inherited(product, value, size, form, history)
    # Every sum that takes in an uncertain row shares that row's errors.
    sources = [x.value.numel() / count for x in (a, b) if x.noise is not None]
    history = History(max(1.0, min(sources, default=math.inf)), count, history.depth + 1)
    if a.grid and b.grid and product.bias is not None:
        history = replace(history, may_lean=product.bias.value.unique().numel() < _MANY_BIASES)
    own = _own_error(product, value, size, form)
    return replace(inherited.blurred(own.noise, own.slack), history=history).rounded(form)


def _inherited(
    product: _Product, value: Tensor, size: Tensor, form: Format, history: History
) -> Estimate:
    a, b, result = product.a, product.b, Estimate(value)
    for left, right in ((a.noise, b.value), (a.value, b.noise)):
        if left is not None and right is not None:
            result = result.blurred(noise=_root(product, left, right, form))
    for left, right in ((a.slack, b.value), (a.value, b.slack)):
        if left is None or right is None:
            continue
        slack = _root(product, left, right, form)
        # Slack may be one relative error of all the terms, which like signs do not average out.
        terms = value if product.bias is None else value - product.bias.value
        slack *= (terms.abs() / size).nan_to_num_().clamp_(1, math.sqrt(product.sample.shape[-1]))
        if history.has_jumps and not history.depth:
            # Inputs may be put on the edges of steps, so that many terms jump at once.
            slack = (slack * 3).fmin(product.apply(left.abs(), right.abs()) * product.gain)
        result = result.blurred(slack=slack)
    return result


def _own_error(product: _Product, value: Tensor, size: Tensor, form: Format) -> Estimate:
    count, accumulator = product.sample.shape[-1], form.accumulator
    growth, partial = math.sqrt(count), _partial_sums(product, value, form)
    if product.bias is not None:
        partial += product.bias.value.abs()
    noise = (size * (1 + growth / 2)).add_(partial, alpha=IN_ORDER * growth).mul_(accumulator.unit)
    noise += size.clamp(max=accumulator.smallest * growth / 3)
    if form.is_half:
        noise += torch.hypot(size * half_terms(count), partial * ROUNDING).mul_(form.unit)
    own = Estimate(value, noise)
    if product.bias is not None:
        bias = product.bias.shared()
        own = own.blurred(hypot(bias.noise, partial * (ROUNDING * form.unit)), bias.slack)
    if share := drift(product.sample, accumulator):
        own = own.blurred(slack=torch.maximum(size * growth, partial) * share)
    weights = product.a.value
    if product.is_average and (shares := repetition(weights, accumulator)) is not None:
        own = own.blurred(slack=(weights @ product.b.value.abs()) * shares * product.gain)
    if product.a.grid and product.b.grid:
        # An integer kernel rounds the bias to a unit of its sum, and may round that sum twice.
        unit = product.a.grid.step * product.b.grid.step * (1 if product.bias is None else 1.5)
        own = own.blurred(slack=torch.full_like(size, unit))
    if product.gain != 1:
        own = own.blurred(slack=partial * form.unit)
    if form.flushes:
        own = own.blurred(slack=(size * growth).clamp_(max=count * accumulator.smallest_normal))
    if (may_overflow := size > accumulator.largest / 2).any():
        is_open = may_overflow & (value.abs() < size * growth / 2)
        own = own.blurred(slack=torch.zeros_like(size).masked_fill_(is_open, math.inf))
    return own


def _partial_sums(product: _Product, value: Tensor, form: Format) -> Tensor:
    """Their size. Values that change slowly along a sequence can take a sum far from its end."""
    count = product.sample.shape[-1]
    if count < LONG or form.is_half or not product.is_average:
        return value.abs()
    midway = product.a.value[..., : count // 2] @ product.b.value[:, : count // 2]
    return value.abs().maximum(midway.abs_() * product.gain)


def _root(product: _Product, a: Tensor, b: Tensor, form: Format) -> Tensor:
    """The root of the sum of the squared terms."""
    scale, factors = product.gain, []
    for factor in (a, b):
        if form.digits == torch.float64:
            largest = factor.abs().nan_to_num_(posinf=0.0).max().item() or 1.0
            factor, scale = factor / largest, scale * largest
        factors.append(factor)
    left, right = _squared(factors[0]), factors[1]
    if product.apply is torch.matmul and a.dim() == b.dim() == 2 and len(a) <= _FEW_ROWS:
        # For a few tokens, the squares of a whole weight would cost far more than the product.
        blocks = right.split(max(1, _BLOCK_ELEMENTS // len(right)), 1)
        room = torch.empty_like(blocks[0])
        total = torch.cat([left @ _squared(b, room[:, : b.shape[1]]) for b in blocks], 1)
    else:
        total = product.apply(left, _squared(right))
    return total.clamp_(min=0).sqrt_().mul_(scale)


def _squared(factor: Tensor, out: Tensor | None = None) -> Tensor:
    return torch.mul(factor, factor, out=out).nan_to_num_(posinf=_OPEN)


RULES: dict[str, Rule] = {
    **dict.fromkeys(_FACTORS, _matrix_product),
    **dict.fromkeys(("convolution", "_convolution"), _convolution),
}

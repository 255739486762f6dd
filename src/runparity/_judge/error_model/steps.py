"""Operators with steps, where a value within rounding of an edge may fall on either side."""

from __future__ import annotations

import operator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from runparity._judge.error_model.calls import Call, Rule, ends, stored_as
from runparity._judge.error_model.elementwise import converted, function, number
from runparity._judge.error_model.estimates import Estimate, History, distance, plus
from runparity._judge.error_model.formats import is_inexact
from runparity._judge.error_model.outcomes import between

_CHOICE = History(has_choices=True)
_STEP = History(has_steps=True)
# Between their steps these pass the operand on, and its errors with it.
_PASSING = ("frac", "threshold", "hardshrink")
# Their results rise with the operand, from one level to the next.
_LEVELS = ("round", "floor", "ceil", "trunc", "bucketize", "searchsorted")
_SIGNS = ("sign", "sgn", "heaviside")


def step(call: Call) -> list[Estimate]:
    if call.is_certain:
        return []
    source = call.operands[0].stored
    call = call if source is None else call.with_stored_scalars(source.dtype)
    value, slack = call.run()[0], None
    uncertain = [operand for operand in call.operands if not operand.is_certain]
    for operand in uncertain:
        interval = ends(operand.value, operand.edge_radius)
        low, high = (call.run_with(operand, end)[0] for end in interval)
        slack = plus(slack, torch.maximum(distance(low, value), distance(high, value)))
    assert slack is not None
    if uncertain[1:]:
        # Two operands may have to cross together.
        for side in (0, 1):
            slack = slack.fmax(distance(call.run(partial(_end, side))[0], value))
    elif call.name in _PASSING:
        return [_passing(call["self"], value, low, high)]
    elif call.name in _LEVELS:
        return [between(value, low, high, _STEP if call.name == "round" else _CHOICE)]
    elif call.name in _SIGNS and operand is call["self"] and _has_jumps_in_place(operand, slack):
        on_edge = call.run_with(operand, operand.value.masked_fill(slack > 0, 0))[0]
        return [replace(jumped(value, slack), outcomes=tuple(map(Estimate, (low, on_edge, high))))]
    return [jumped(value, slack)]


def _has_jumps_in_place(operand: Estimate, slack: Tensor) -> bool:
    return operand.value.shape == slack.shape and bool(slack.any())


def _passing(x: Estimate, value: Tensor, low: Tensor, high: Tensor) -> Estimate:
    moves = distance(low, value), distance(high, value)
    slack = torch.maximum(*moves)
    reach = 2 * x.radius
    has_jumped = slack > reach
    other = torch.where(has_jumped, torch.where(moves[0] > moves[1], low, high), value)
    outcomes = tuple(Estimate(side, slack=reach) for side in (value, other))
    return replace(jumped(value, slack), noise=x.noise, outcomes=outcomes * bool(has_jumped.any()))


def _end(side: int, operand: Estimate) -> Tensor:
    return ends(operand.value, operand.edge_radius)[side]


def jumped(value: Tensor, slack: Tensor | None) -> Estimate:
    if slack is None or not slack.any():
        return Estimate(value)
    estimate = Estimate(value, slack=slack.double(), history=_CHOICE)
    if value.dtype == torch.bool:
        estimate.outcomes = Estimate(value), Estimate(value ^ (slack > 0))
    return estimate


def _compare(call: Call) -> list[Estimate]:
    a, b = call["self"], call["other"]
    if not isinstance(b, Estimate):
        is_float = a.stored.is_floating_point()
        constant = stored_as(b, a.stored.dtype) if is_float else b
        b = Estimate(torch.tensor(constant, dtype=torch.float64))
        if call.form.narrowed and is_float:
            lost = distance(call.form.rounded(b.value), b.value)
            b.slack = lost if lost else None
    if a.is_certain and b.is_certain:
        return []
    value = getattr(operator, call.name)(a.value, b.value)
    if a.stored is b.stored:
        return [Estimate(value)]
    radius = a.edge_radius + b.edge_radius
    gap = (a.value.double() - b.value.double()).abs()
    return [jumped(value, ((gap <= radius) & (radius > 0)) | radius.isinf())]


def truth(x: Estimate) -> Estimate:
    radius = x.edge_radius
    return jumped(x.value != 0, (x.value.double().abs() <= radius) & (radius > 0))


def _logical(call: Call) -> list[Estimate]:
    truths = {k: truth(v) for k, v in call.arguments.items() if isinstance(v, Estimate)}
    return [] if call.is_certain else step(call.with_arguments(**truths))


def _cast(call: Call) -> list[Estimate | None]:
    source, result = call["src"] or call.operands[0], call.results[0]
    if is_inexact(result.dtype):
        return [converted(source, result.dtype, call.form)]
    if source.is_certain:
        return []
    if result.dtype == torch.bool:
        return [truth(source)]
    value = source.value.to(result.dtype)
    if source.ranking and result.dtype in (torch.int32, torch.int64):
        return [replace(source, value=value)]  # They are still the indices of that ordering.
    middle = source.value.double().trunc()
    if source.history.has_steps and torch.equal(middle, source.value.double()):
        # Codes stay whole numbers when a zero point is added.
        slack = source.radius.round()
        return [Estimate(value, slack=slack if slack.any() else None)]
    low, high = (end.double().trunc() for end in ends(source.value, source.edge_radius))
    estimate = between(middle, low, high, _CHOICE)
    outcomes = tuple(replace(side, value=side.value.to(value.dtype)) for side in estimate.outcomes)
    return [replace(estimate, value=value, outcomes=outcomes)]


def _quotient(call: Call) -> tuple[Estimate, Estimate, Tensor]:
    """The dividend, the divisor and the radius of their quotient."""
    a, b = number(call, "self"), number(call, "other")
    quotient = (a.value / b.value).abs()
    rounding = quotient * call.form.ulp * (torch.fmod(a.value, b.value) != 0)
    if call.form.flushes:
        rounding = torch.where(quotient < call.form.smallest_normal, quotient, rounding)
    radius = rounding + (a.edge_radius + quotient * b.edge_radius) / b.value.abs()
    return a, b, radius.nan_to_num_(posinf=0.0)


def _divide(call: Call) -> list[Estimate]:
    mode = "floor" if call.name == "floor_divide" else call["rounding_mode"]
    if mode is None:
        return function(call)
    if not call.results[0].is_floating_point():
        return step(call)
    a, b, radius = _quotient(call)
    value = torch.div(a.value, b.value, rounding_mode=mode)
    low, high = (getattr(end, mode)() for end in ends(a.value / b.value, radius))
    low, high = (torch.where(radius > 0, end, value) for end in (low, high))
    estimate = between(value, low, high, _CHOICE)
    lost = distance(value.to(call.form.digits), value).nan_to_num_(posinf=0.0)
    return [jumped(value, plus(estimate.slack, lost)) if lost.any() else estimate]


def _remainder(call: Call) -> list[Estimate]:
    """Exact by definition. The usual a - b * floor(a / b) passes while it keeps some digits."""
    if not call.results[0].is_floating_point():
        return step(call)
    a, b, radius = _quotient(call)
    value = getattr(torch, call.name)(a.value, b.value)
    period = b.value.abs()
    turns = ((a.value - value) / b.value).abs()
    inherited = a.radius + turns * b.radius
    formula = torch.minimum(turns * period * call.form.ulp, period / 64)
    estimate = Estimate(value, slack=inherited + formula.nan_to_num_()).rounded(call.form)
    edge = torch.minimum(value.abs(), period - value.abs())
    near_edge = (edge <= radius * period) & (radius > 0) & ((radius < 1 / 64) | (inherited > 0))
    if call.form.flushes:
        near_edge |= (edge > 0) & (edge < call.form.smallest_normal)
    if not near_edge.any():
        return [estimate]
    # The other side of the edge lies a period away, with the sign that the result may have.
    sign = (b if call.name == "remainder" else a).value.sign()
    turn = torch.where(value.abs() < period / 2, period, -period) * sign
    reach = estimate.radius + period * call.form.ulp
    has_two = near_edge & (reach < period / 4) & (a.value.abs() > a.radius)
    wide = torch.where(near_edge & ~has_two, period, 0.0)
    outcomes = (
        estimate.blurred(slack=wide),
        Estimate(torch.where(has_two, value + turn, value), slack=reach + wide),
    )
    return [replace(estimate.blurred(slack=torch.where(near_edge, period, 0.0)), outcomes=outcomes)]


def _round(call: Call) -> list[Estimate]:
    if not call["decimals"] or not call.results[0].is_floating_point():
        return step(call)
    scale = 10.0 ** call["decimals"]
    x = call["self"].scaled(scale)
    x = replace(
        x.rounded(call.form), stored=x.value.to(call.form.digits) if call.is_certain else None
    )
    low, high = (end.round() for end in ends(x.value, x.edge_radius))
    levels = between(x.value.round(), low, high, _CHOICE)
    whole, *sides = (e.scaled(1 / scale).rounded(call.form, 1) for e in (levels, *levels.outcomes))
    return [replace(whole, outcomes=tuple(sides))]


def _is_special(call: Call) -> list[Estimate]:
    """Whether PyTorch overflowed is part of the meaning, unless the range was narrowed."""
    slack = call["self"].slack
    return [] if slack is None else [jumped(call.results[0].clone(), slack.isinf())]


_STEPS = "floor ceil trunc frac sign sgn signbit heaviside threshold hardshrink bucketize"
# Those with floating results that jump.
JUMPING = {*_STEPS.split(), "floor_divide", "fmod", "remainder"}

RULES: dict[str, Rule] = {
    **dict.fromkeys((*_STEPS.split(), "nextafter", "searchsorted"), step),
    **dict.fromkeys(("eq", "ne", "lt", "le", "gt", "ge"), _compare),
    **dict.fromkeys(("logical_not", "logical_and", "logical_or", "logical_xor"), _logical),
    **dict.fromkeys(("any", "all", "count_nonzero"), _logical),
    **dict.fromkeys(("isnan", "isinf", "isposinf", "isneginf"), _is_special),
    **dict.fromkeys(("_to_copy", "copy"), _cast),
    **dict.fromkeys(("div", "floor_divide"), _divide),
    **dict.fromkeys(("fmod", "remainder"), _remainder),
    "round": _round,
}

"""Errors of arithmetic and of smooth functions, element by element."""

from __future__ import annotations

import math
from dataclasses import replace

import torch
from torch import Tensor

from runparity._judge.error_model.calls import Call, Rule, ends, stored_as
from runparity._judge.error_model.estimates import (
    Estimate,
    History,
    add,
    broadcast,
    distance,
    multiply,
    plus,
    times,
)
from runparity._judge.error_model.formats import ROUNDING, Format, is_inexact
from runparity._judge.error_model.library import ACCURACY, EXACT, POLES, SPECIAL_FUNCTION, Accuracy

# Past these arguments a function has saturated, or its range reduction is simply poor.
_REDUCED_RANGE = 128.0
_SATURATED = 10.0
# An addend of this share of the other changes no sum, even in float64.
_LOST = 2.0**-55
_MASKS = ("condition", "mask")
_DIVISIONS = ("div", "reciprocal", "rsqrt")
_BY_MASK = ("where", "masked_fill")


def number(call: Call, name: str) -> Estimate:
    """An operand or constant, which a runtime may first convert to the result's type."""
    operand, form = call.arguments.get(name, 1), call.form
    if not isinstance(operand, Estimate):
        lost = abs(stored_as(operand, form.digits) - operand)
        if not form.narrowed:
            lost = min(lost, form.unit * abs(operand))
        value = torch.tensor(operand, dtype=torch.float64)
        return Estimate(value, slack=value.new_tensor(lost) if lost > 0 else None).confined(form)
    source, target = operand.value if operand.stored is None else operand.stored, call.results[0]
    operand = replace(operand, value=operand.value.double())
    if source.dtype == target.dtype:
        return operand
    error = distance(operand.value.to(form.digits), operand.value)
    error = torch.minimum(error, form.unit * operand.value.abs().nan_to_num())
    return (operand.blurred(slack=error) if error.any() else operand).confined(form)


def _product(call: Call, *names: str) -> Estimate:
    product = number(call, names[0])
    for name in names[1:]:
        if call.arguments.get(name, 1) != 1:
            product = multiply(product, number(call, name)).rounded(call.form).confined(call.form)
    return product


def _mul(call: Call) -> list[Estimate]:
    a, b = number(call, "self"), number(call, "other")
    product = multiply(a, b).rounded(call.form)
    if a.grid and b.grid:
        # An integer kernel may round twice, first to a unit of the product.
        return [product.blurred(slack=torch.full_like(product.value, a.grid.step * b.grid.step))]
    return [product]


def _add(call: Call) -> list[Estimate]:
    first, second = ("other", "self") if call.name == "rsub" else ("self", "other")
    a, b = number(call, first), _product(call, second, "alpha")
    total = add(a, b if call.name == "add" else b.scaled(-1)).rounded(call.form)
    total.addends = torch.maximum(
        *(x.value.abs() if x.addends is None else x.addends for x in (a, b))
    )
    if (earlier := plus(a.addends, b.addends)) is not None:
        total = total.blurred(total.addends.where(earlier > 0, 0.0) * (ROUNDING * call.form.unit))
    if call.arguments.get("alpha", 1) != 1:
        total = _unfused(total, b.value, call.form)
    return [_under_mask(_under_mask(total, a, b, call.form), b, a, call.form)]


def _under_mask(total: Estimate, mask: Estimate, scores: Estimate, form: Format) -> Estimate:
    """A score that is added to the lowest float may be lost to rounding, but gains no more error.

    Where even float64 loses it, the sum is exact, and a wholly masked row has equal scores.
    """
    size = mask.value.abs()
    if not (is_mask := (size > form.largest / 2) & (size <= form.largest)).any():
        return total
    reach = scores.value.abs() + 2 * scores.radius
    is_swallowed = is_mask & (mask.radius == 0) & (reach < total.radius)
    errors = total.noise, total.slack, total.addends
    noise, slack, addends = (e if e is None else e.where(~is_swallowed, 0.0) for e in errors)
    lost = reach.where(is_swallowed & (reach >= size * _LOST), 0.0)
    return replace(total, noise=noise, slack=plus(slack, lost), addends=addends)


def _unfused(result: Estimate, step: Tensor, form: Format) -> Estimate:
    """A product may overflow on its own, where a fused multiply-add stays finite."""
    overflows = (step.abs() > form.largest) & (result.value.abs() <= form.largest)
    if not overflows.any():
        return result
    return result.blurred(slack=torch.zeros_like(result.value).masked_fill_(overflows, math.inf))


def _addcmul(call: Call) -> list[Estimate]:
    term = _product(call, "tensor1", "tensor2", "value")
    return [_unfused(add(number(call, "self"), term).rounded(call.form), term.value, call.form)]


def _blend(call: Call) -> list[Estimate]:
    """Short formulas that may cancel, and that runtimes group in several ways."""
    call = _in_floats(call)
    estimate = _through(call).rounded(call.form)
    size = call["self"].value.abs() + estimate.value.abs()
    if call.name == "lerp":
        weight = number(call, "weight").value.abs()
        size = (call["self"].value.abs() + call["end"].value.abs()) * (1 + weight)
    elif call.name != "addcdiv":
        size = size.clamp(max=_SATURATED) + 1
    return [estimate.blurred(size * call.form.unit, size * call.form.unit)]


def function(call: Call) -> list[Estimate]:
    form, accuracy = call.form, _accuracy(call)
    call = _in_floats(call)
    x = call.operands[0]
    x.slack = x.blurred(slack=error_of_argument(accuracy, x.value, form)).slack
    estimate = _beside_poles(_through(call), call).rounded(form, accuracy.result[form.is_half])
    if call.name in _DIVISIONS and isinstance(divisor := call[POLES[call.name]], Estimate):
        estimate.history = History(divisor_terms=divisor.history.terms)
    if form.flushes and accuracy is not EXACT:
        # A step inside the function may be a little smaller than its result.
        size = estimate.value.abs()
        estimate = estimate.blurred(slack=size.masked_fill_(size > 8 * form.smallest_normal, 0.0))
    if call.name in ("sigmoid", "silu"):
        # Where exp(-x) overflows, the usual formula gives zero. So does a flushed sigmoid.
        least = form.smallest_normal if form.flushes else 1 / form.largest
        vanishes = x.value < math.log(least)
        estimate = estimate.blurred(slack=estimate.value.abs() * vanishes)
    return [estimate.blurred(slack=_absolute_error(call, accuracy, estimate.value))]


def _beside_poles(estimate: Estimate, call: Call) -> Estimate:
    """Where only rounding keeps an operand off a pole, the result is finite and may be anything."""
    if estimate.slack is None or estimate.value.isfinite().all():
        return estimate
    own = call.results[0]
    is_beside = estimate.slack.isinf() & ~estimate.value.isfinite() & own.isfinite()
    return replace(estimate, value=torch.where(is_beside, own, estimate.value))


def _glu(call: Call) -> list[Estimate]:
    axis = call.arguments.get("dim", -1)
    x = call["self"].map(lambda channel: channel.chunk(2, axis)[0])
    gate = call["self"].map(lambda channel: channel.chunk(2, axis)[1])
    sigmoid = Call(
        torch.ops.aten.sigmoid.default, "sigmoid", {"self": gate}, call.results, call.form
    )
    return [multiply(x, function(sigmoid)[0].confined(call.form)).rounded(call.form)]


def exact(call: Call) -> list[Estimate | None]:
    """Continuous operators that round nothing, such as relu, clamp and where."""
    if call.is_certain:
        return []
    estimate = _through(_in_floats(call).with_stored_scalars(call.results[0].dtype))
    if call.form.flushes and call.results[0].is_floating_point() and call.name not in _BY_MASK:
        # A comparison that takes a subnormal for zero may hand it on unflushed.
        normal = call.form.smallest_normal
        for size in (operand.value.abs() for operand in call.operands):
            if (may_win := (size > 0) & (size < normal) & (estimate.value.abs() < normal)).any():
                estimate = estimate.blurred(slack=torch.where(may_win, size, 0.0))
    return [estimate]


def _clamp(call: Call) -> list[Estimate | None]:
    """relu6(x + 3) is fused into hardsigmoid or hardswish, which round x / 6 before they add."""
    x, bounds = call["self"], [call[name] for name in ("min", "max", "min_val", "max_val")]
    is_relu6 = [bound for bound in bounds if isinstance(bound, int | float)] == [0, 6]
    if is_relu6 and x.addends is not None and (x.addends >= 3).all():
        ulps = ACCURACY["hardsigmoid"].argument[call.form.is_half]
        call = call.with_arguments(self=x.blurred(slack=x.addends * (ulps * call.form.ulp)))
    return exact(call)


def _nan_to_num(call: Call) -> list[Estimate | None]:
    if call.is_certain or not call.results[0].is_floating_point():
        return exact(call)
    limit = torch.finfo(call.results[0].dtype).max
    limits = {k: v for k, v in (("posinf", limit), ("neginf", -limit)) if call[k] is None}
    x = call["self"]
    overflowed = replace(x, value=torch.where(x.stored.isinf(), x.stored, x.value))
    return exact(call.with_arguments(self=overflowed, **limits))


def _accuracy(call: Call) -> Accuracy:
    if call.name == "pow" and call["exponent"] == 2:
        return EXACT
    if call.name == "div":
        divisor = number(call, "other")
        if divisor.is_certain and (torch.frexp(divisor.value).mantissa.abs() == 0.5).all():
            return EXACT
    return ACCURACY.get(call.name, SPECIAL_FUNCTION)


def _absolute_error(call: Call, accuracy: Accuracy, value: Tensor) -> Tensor | None:
    form = call.form
    if call.name == "pow" and accuracy is not EXACT:
        # TOSA builds it from exp(y * log(x)).
        size = value.abs()
        return size * size.log().abs() * (form.ulp * (0.5 if form.is_half else 2))
    return absolute_error(accuracy, call.operands[0].value, value, form)


def error_of_argument(accuracy: Accuracy, x: Tensor, form: Format) -> Tensor | None:
    ulps = accuracy.argument[form.is_half]
    return x.abs().clamp_(max=_REDUCED_RANGE).mul_(ulps * form.ulp) if ulps else None


def error_of_gate(x: Tensor, error: float) -> Tensor:
    """Of the argument times a function that errs by so much."""
    return x.abs().clamp(max=_SATURATED) * error


def absolute_error(accuracy: Accuracy, x: Tensor, value: Tensor, form: Format) -> Tensor | None:
    """What a function may lose besides its ULPs of the result."""
    if ulps := accuracy.of_argument[form.is_half]:
        return error_of_gate(x, ulps * form.ulp)
    if ulps := accuracy.of_one[form.is_half]:
        # It must not swallow a small result, nor excuse a tensor in which all are small.
        size = value.abs().nan_to_num_(posinf=0.0)
        return (size / 4).clamp_(max=ulps * form.ulp * min(1.0, 8 * size.mean().item()))
    return None


def _in_floats(call: Call) -> Call:
    if not is_inexact(call.results[0].dtype):
        return call
    names = [k for k, v in call.arguments.items() if isinstance(v, Estimate) and k not in _MASKS]
    return call.with_arguments(**{name: number(call, name) for name in names})


def _through(call: Call) -> Estimate:
    """Carry each operand's errors through by trying the ends of its interval."""
    value = call.run()[0]
    estimate = Estimate(value)
    for operand, shared in zip(call.operands, broadcast(*call.operands), strict=True):
        if operand.is_certain or not is_inexact(operand.value.dtype):
            continue
        radius = shared.radius
        low, high = (call.run_with(operand, end)[0] for end in ends(operand.value, radius))
        move = torch.fmax((low - value).abs(), (high - value).abs())
        if (is_open := _is_unbounded(call, operand, radius, move)).any():
            estimate = estimate.blurred(
                slack=torch.zeros_like(move).masked_fill_(is_open, math.inf)
            )
        gain = (move / radius).nan_to_num_(posinf=0.0)
        noise, slack = (times(part, gain) for part in (shared.noise, shared.slack))
        if slack is not None:
            slack = torch.where(radius.isinf(), move, slack).nan_to_num_(posinf=math.inf)
        estimate = estimate.blurred(noise, slack)
    return estimate.blurred(slack=call.jumps([value])[0])


def _is_unbounded(call: Call, operand: Estimate, radius: Tensor, move: Tensor) -> Tensor:
    is_open: Tensor = move.isinf() | (move.isnan() & radius.isinf())
    if call.name in ("sin", "cos", "tan"):
        return is_open | (radius > 1)
    exponent = call["exponent"]
    pole = (
        "self" if isinstance(exponent, int | float) and exponent < 0 else POLES.get(call.name, "")
    )
    if call[pole] is operand:
        is_open |= (radius >= operand.value.abs()) & (radius > 0)
    return is_open


def converted(source: Estimate, dtype: torch.dtype, form: Format) -> Estimate | None:
    """A cast to a floating type. Of an exact value it has one right answer."""
    origin = dtype if source.stored is None else source.stored.dtype
    if source.is_certain:
        if dtype.itemsize >= 4 or origin.is_complex:
            return None
        # PyTorch goes through float32, which rounds twice.
        value = source.value.double()
        is_twice = (value.float() != value) & value.isfinite()
        return Estimate(value).rounded(form) if is_twice.any() else None
    value = source.value if dtype.is_complex else source.value.real.double()
    result = Estimate(
        value.to(torch.complex128) if dtype.is_complex else value, source.noise, source.slack
    )
    keeps_all = is_inexact(origin) and torch.promote_types(origin, dtype) == dtype
    return result if keeps_all else result.rounded(form)


RULES: dict[str, Rule] = {
    **dict.fromkeys(ACCURACY, function),
    **dict.fromkeys(("add", "sub", "rsub"), _add),
    **dict.fromkeys(("lerp", "addcdiv", "logaddexp", "logaddexp2"), _blend),
    **dict.fromkeys(("abs", "neg", "relu", "where", "masked_fill", "copysign"), exact),
    **dict.fromkeys(("clamp_min", "clamp_max", "maximum", "minimum", "fmax", "fmin"), exact),
    **dict.fromkeys(("clamp", "hardtanh"), _clamp),
    "mul": _mul,
    "glu": _glu,
    "addcmul": _addcmul,
    "nan_to_num": _nan_to_num,
}
EXACT_OPERATORS = {name for name, rule in RULES.items() if rule in (exact, _clamp, _nan_to_num)}

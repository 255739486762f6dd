"""Errors of the `quantized_decomposed` operators. torchao's reach the rules as plain ATen calls."""

from __future__ import annotations

import math
from dataclasses import replace

import torch
from torch import Tensor

from runparity._judge.error_model.calls import Call, Rule
from runparity._judge.error_model.estimates import Estimate, Grid, History, distance, multiply
from runparity._judge.error_model.outcomes import between

NAMESPACE = "quantized_decomposed"
# Kernels multiply by a rounded reciprocal, and may add the zero point before they round.
_SCALING_ULPS = 1.5
# Integer kernels requantise with multipliers of 16 bits or more. In steps, and relative.
_FIXED_POINT = (2.0**-10, 2.0**-15)
_NEAREST_TIE = 2.0**-7
_RANGE_ULPS = 2


def scales_of(name: str, arguments: dict[str, object]) -> object:
    return arguments["scale" if name.endswith("per_tensor") else "scales"]


def is_quantiser(name: str) -> bool:
    return name == "round" or name.startswith(("quantize_per", "fake_quantize_", "_fake_quantize_"))


def step_of(name: str, arguments: dict[str, object], data: Tensor) -> Tensor | float:
    """Of a quantiser, in a shape that broadcasts to the data's."""
    if name == "round":
        return 1.0
    scales = torch.as_tensor(arguments.get("scale", arguments.get("scales")))
    return scales.reshape(()) if scales.numel() == 1 else spread(name, arguments, scales, data)


def spread(name: str, arguments: dict[str, object], parameter: Tensor, data: Tensor) -> Tensor:
    """Scales or zero points, in a shape that broadcasts to the data's."""
    axis = arguments.get("axis")
    if name.endswith("per_tensor"):
        return parameter.reshape(())
    if isinstance(axis, int):
        return parameter.reshape(-1, *[1] * (data.dim() - 1 - axis % data.dim()))
    if name.endswith("per_token"):
        return parameter
    return parameter.flatten().repeat_interleave(data.numel() // parameter.numel()).view(data.shape)


def _parameters(call: Call) -> tuple[Estimate, Estimate]:
    data = call["input"].value
    zero = call["zero_point"] or call["zero_points"] or 0

    def placed(parameter: object) -> Estimate:
        if not isinstance(parameter, Estimate):
            return Estimate(torch.tensor(parameter, dtype=torch.float64))
        return parameter.map(lambda part: spread(call.name, call.arguments, part.double(), data))

    return placed(scales_of(call.name, call.arguments)), placed(zero)


def _quantise(call: Call) -> list[Estimate]:
    x, (scale, zero) = call["input"], _parameters(call)
    steps = x.value / scale.value
    size = steps.abs().nan_to_num_(posinf=0.0)
    reach = (x.edge_radius + size * scale.radius) / scale.value
    reach += (size + zero.value.abs()) * (_SCALING_ULPS * call.form.ulp)
    if x.history.is_from_integers:
        reach += (size * _FIXED_POINT[1] + _FIXED_POINT[0]).clamp_(max=_NEAREST_TIE)
    # No integer stands for NaN.
    reach = torch.where(steps.isnan() | reach.isnan(), math.inf, reach)
    steps = steps.nan_to_num().clamp_(-(2.0**40), 2.0**40)
    least, most = (_number(call[name]) for name in ("quant_min", "quant_max"))

    def code(side: int) -> Tensor:
        shifted = steps + side * reach if side else steps
        found: Tensor = shifted.round() + zero.value + side * zero.radius
        return found.clamp_(least, most).to(call.results[0].dtype)

    estimate = between(code(0), code(-1), code(1), History(has_steps=True))
    return [replace(estimate, grid=Grid(1.0, True, zero.value.double().mean().item()))]


def _dequantise(call: Call) -> list[Estimate]:
    codes, (scale, zero) = call["input"], _parameters(call)
    levels = Estimate(codes.value.double() - zero.value, slack=codes.slack)
    result = multiply(levels.blurred(slack=zero.slack), scale)
    # A kernel holds the scale in the result's type.
    result = result.rounded(call.form, 0.5)
    grid = Grid(scale.value.max().item(), scale.value.numel() == 1) if scale.is_certain else None
    return [replace(result, history=History(is_from_integers=True), grid=grid)]


def _choose(call: Call) -> list[Estimate]:
    """Whatever the formula, the scale follows the range, and the zero point its two ends."""
    x = call["input"]
    data = x.value.float()
    peak = data.abs().amax(-1, keepdim=True) if "per_token" in call.name else data.abs().max()
    radius = x.radius.amax(-1, keepdim=True) if "per_token" in call.name else x.radius.max()
    share = (2 * radius / peak).nan_to_num_().clamp_(max=1.0) + _RANGE_ULPS * call.form.ulp
    scale, zero = call.run_with(x, data)
    tilted = (call.run_with(x, (data + side * share * data.abs()).float()) for side in (-1, 1))
    moves = torch.maximum(*(distance(other, zero) for _, other in tilted))
    history = History(has_steps=bool(moves.any()))
    return [
        Estimate(scale.double(), slack=scale.double() * share),
        Estimate(
            zero.double() if zero.is_floating_point() else zero,
            slack=moves if moves.any() else None,
            history=history,
        ),
    ]


def _number(value: int | Estimate) -> float:
    return value.value.item() if isinstance(value, Estimate) else value


_LAYOUTS = ("per_tensor", "per_channel", "per_token", "per_channel_group")
_CHOICES = ("", "_symmetric", "_per_token", "_per_token_asymmetric")

RULES: dict[str, Rule] = {
    **{f"quantize_{layout}": _quantise for layout in _LAYOUTS},
    **{f"dequantize_{layout}": _dequantise for layout in _LAYOUTS},
    **{f"choose_qparams{kind}": _choose for kind in _CHOICES},
}

"""Errors of the operators that have no formula here, found by nudging their inputs."""

from __future__ import annotations

import math
from dataclasses import replace

import torch
from torch import Tensor

from runparity._judge.error_model.calls import Call, NoFloat64Form, Refusal, Rule
from runparity._judge.error_model.estimates import Estimate, History, distance, hypot, times
from runparity._judge.error_model.formats import is_inexact
from runparity._judge.error_model.sums import IN_ORDER, norm

_PROBES = 6
# Nudges are scaled up to at least this, so that float64's own rounding does not drown them.
_SMALLEST_NUDGE = 2.0**-40
# Stable algorithms for these bound the error of the whole result, not of each element.
_NORMWISE = (
    "linalg_",
    "_linalg_",
    "_fft_",
    "cholesky",
    "triangular_solve",
    "lu_",
    "ormqr",
    "geqrf",
    "binary_cross_entropy",
)
_BICUBIC = 2
_NORMS = ("linalg_vector_norm", "linalg_cross")


def probe(call: Call) -> list[Estimate | None]:
    """A stable kernel gives nearly the exact answer to nearly the given inputs."""
    form, values = call.form, call.run()
    count = max(1, sum(x.value.numel() for x in call.operands) // max(1, values[0].numel()))
    growth = IN_ORDER * math.sqrt(count) * form.accumulator.unit
    nudge = form.unit * (1 if form.is_half else 2) + growth
    estimates: list[Estimate | None] = []
    parts = zip(
        call.results, values, _responses(call, values, nudge), call.jumps(values), strict=True
    )
    for result, value, noise, jump in parts:
        if not is_inexact(result.dtype) or not value.numel():
            estimates.append(None)
            continue
        if call.name.startswith(_NORMWISE) and call.name not in _NORMS:
            noise = torch.hypot(noise, norm(noise.flatten()).squeeze() / math.sqrt(noise.numel()))
        estimate = Estimate(value, noise, jump, History(terms=count))
        estimate = estimate.blurred(value.abs() * (form.unit / 2 + growth))
        estimates.append(estimate.rounded(form, 0.5 if form.is_half else 4))
    return estimates


def _responses(call: Call, values: list[Tensor], nudge: float) -> list[Tensor]:
    gain, generator = max(1.0, _SMALLEST_NUDGE / nudge), torch.Generator().manual_seed(0)
    widths = {}
    for x in call.operands:
        if is_inexact(x.value.dtype):
            width = hypot(hypot(x.value.abs() * nudge, x.noise), times(x.slack, 1 / 2))
            widths[id(x)] = times(width, gain * math.sqrt(12))

    def nudged(x: Estimate) -> Tensor:
        if (width := widths.get(id(x))) is None:
            return x.value
        draw = torch.rand(x.value.shape, generator=generator, dtype=x.value.dtype)
        return x.value + (draw - (0.5 + 0.5j if draw.is_complex() else 0.5)) * width.nan_to_num(
            posinf=0.0
        )

    try:
        runs = [call.run(nudged) for _ in range(_PROBES)]
    except Refusal as refusal:
        raise NoFloat64Form("the inputs lie on the edge of its domain") from refusal
    responses = []
    for i, value in enumerate(values):
        moves = torch.stack([distance(run[i], value) for run in runs], -1)
        responses.append(norm(moves).squeeze(-1) / (gain * math.sqrt(_PROBES)))
    if any(x.slack is not None and x.slack.isinf().any() for x in call.operands):
        return [torch.full_like(response, math.inf) for response in responses]
    return responses


def _interpolate(call: Call) -> list[Estimate | None]:
    """Source coordinates are rounded too, which shifts weight between neighbours."""
    x, (estimate,) = call.operands[0].value, probe(call)
    if estimate is None:
        return []
    axes = tuple(range(2, x.dim()))
    peak = x.abs().nan_to_num_(posinf=0.0).amax(axes, keepdim=True)
    shift = (max(x.shape[2:]) + 4) * call.form.accumulator.ulp
    is_cubic = "cubic" in call.name or call["interpolation_mode"] == _BICUBIC
    return [estimate.blurred(peak * call.form.unit * (2 if is_cubic else 0.2), peak * shift)]


def _grid_sample(call: Call) -> list[Estimate | None]:
    grid, form = call["grid"], call.form
    # Coordinates on a coarse binary lattice are scaled without rounding, given enough digits.
    sizes = torch.tensor(call["input"].value.shape[:1:-1])
    scaled = (grid.value + 1) * (sizes - 1 if call["align_corners"] else sizes)
    is_rounded = (grid.value * 64).frac() != 0
    for step in (grid.value + 1, scaled, scaled - 1):
        is_rounded |= step.to(form.digits) != step
    reach = grid.edge_radius + (grid.value.abs() + 1) * is_rounded * (2 * form.ulp)
    call = call.with_arguments(grid=grid.value)
    (estimate,) = _interpolate(call)
    if estimate is None:
        return []
    for axis in torch.eye(grid.value.shape[-1], dtype=torch.float64):
        ends = (call.with_arguments(grid=grid.value + s * axis * reach).run()[0] for s in (-1, 1))
        estimate = estimate.blurred(
            slack=torch.maximum(*(distance(e, estimate.value) for e in ends))
        )
    return [estimate]


def _sequence(call: Call) -> list[Estimate]:
    """Ranges and windows: any element may be off by a rounding of the largest."""
    stored = call.results[0]
    if not stored.is_floating_point() or (call.name == "arange" and not (stored * 8).frac().any()):
        return []
    value = call.with_arguments(dtype=torch.float64).run()[0]
    if call.name == "logspace":
        return [Estimate(value).rounded(call.form, 16 + 4 * value.abs().log().abs().max().item())]
    slack = value.abs().max() * call.form.ulp * (1 if call.form.is_half else 2)
    return [replace(Estimate(value), slack=slack).rounded(call.form)]


_INTERPOLATIONS = """
    upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d
    _upsample_bilinear2d_aa _upsample_bicubic2d_aa
"""
_SEQUENCES = """
    arange range linspace logspace hann_window hamming_window blackman_window bartlett_window
    kaiser_window
"""

RULES: dict[str, Rule] = {
    **dict.fromkeys(_INTERPOLATIONS.split(), _interpolate),
    **dict.fromkeys(("grid_sampler_2d", "grid_sampler_3d"), _grid_sample),
    **dict.fromkeys(_SEQUENCES.split(), _sequence),
}

"""Norms, means and softmax, spelled out as compilers recognise them."""

import torch
from torch import Tensor

from ._operands import gain, given, held
from ._rows import Family

family = Family("normalisation")
Axes = int | tuple[int, ...]


def mean(x: Tensor, axes: Axes) -> Tensor:
    return x.mean(axes, keepdim=True)


def centred_norm(x: Tensor, axes: Axes, second: Axes | None = None) -> Tensor:
    """As it is written for the Neural Engine. `second` are the variance's axes, if others."""
    centred = x - mean(x, axes)
    return centred * (mean(centred * centred, axes if second is None else second) + 1e-5).rsqrt()


def divided_norm(x: Tensor, axes: Axes, second: Axes | None = None, power: float = 0.5) -> Tensor:
    centre = mean(x, axes)
    variance = mean((x - centre).square(), axes if second is None else second)
    return (x - centre) / (variance + 1e-5) ** power


def summed_norm(x: Tensor, g: Tensor, e: Tensor, share: float, second: float) -> Tensor:
    """From the sums of the values and of their squares, each times a number."""
    squares = x * x
    centre = x.sum((2, 3), keepdim=True) * share
    square = centre * centre
    scale = (squares.sum((2, 3), keepdim=True) * second - square + 1e-5).rsqrt() * g
    return x * scale + (e - centre * scale)


row = family.aiming_at("fuse_layernorm_or_instancenorm")
row("channel_norm", lambda x: centred_norm(x, 1), "unequal")
row("channel_norm_shifted_then_scaled", lambda x, c, d: (centred_norm(x, 1) + c) * d, "unequal")
row("channel_norm_scaled_then_shifted", lambda x, c, d: centred_norm(x, 1) * c + d)
row("channel_norm_gain_along_width", lambda x, g, e: (centred_norm(x, 1) + e) * g)
row("channel_norm_other_variance", lambda x: centred_norm(x, 1, 2))
row("channel_norm_of_signal", lambda s, c: (centred_norm(s, 1) + c) * c, c=gain("C1"))
row("spelled_layer_norm", lambda s, g, e: divided_norm(s, -1) * g + e, "unequal", g=gain("W"))
row("layer_norm_other_variance", lambda s, g, e: divided_norm(s, -1, 1) * g + e)
row("layer_norm_other_power", lambda s, g, e: divided_norm(s, -1, power=0.4) * g + e)
row("layer_norm_gain_by_row", lambda s, g, e: divided_norm(s, -1) * g + e, g=gain("C1"))
row("spelled_instance_norm", lambda x, c, d: divided_norm(x, (2, 3)) * c + d, "unequal")
row("instance_norm_gain_along_width", lambda x, g, e: divided_norm(x, (2, 3)) * g + e)
row("instance_norm_channels_at_the_end", lambda x, g, e: divided_norm(x, (1, 2)) * g + e)
row("instance_norm_from_sums", lambda x, c, d: summed_norm(x, c, d, 1 / 16, 1 / 16))
row("instance_norm_from_other_sums", lambda x, c, d: summed_norm(x, c, d, 1 / 32, 1 / 8))
row("spelled_rms_norm", lambda s, g: s * (mean(s**2, -1) + 1e-6).rsqrt() * g, "given")
row("rms_norm_other_axis", lambda s, g: s * (mean(s**2, 1) + 1e-6).rsqrt() * g)

row = family.aiming_at("fuse_elementwise_to_batchnorm")
row("scale_and_shift", lambda x, c, d, tap: tap(x * c) + d, "unequal exposed reused")
row("scale_and_shift_along_width", lambda x, g, e: x * g + e)
row("scale_and_one_shift", lambda x, c, d: x * c + d, d=held("111"))
row("scale_and_shift_one_channel", lambda x, c, d: x * c + d, x=given("N1HW"))
row("shift_and_scale", lambda x, c, d: (x + d) * c)
INTEGER = held("1C11", 2, 9, torch.int32)
row(
    "scale_and_shift_integers",
    lambda x, c, d: x * c + d,
    x=given("NCHW", -9, 9, torch.int32),
    c=INTEGER,
    d=INTEGER,
)

row = family.aiming_at("fuse_reduce_mean")
row("sum_over_count", lambda x, tap: tap(x.sum(-1)) / 4, "exposed reused")
row("sum_over_other_count", lambda x: x.sum((1, 2)) / 15)
row("count_over_sum", lambda x: 4 / x.sum(-1), x=given("NCHW", 1, 3))
row(
    "long_sum_over_one_less",
    lambda m: m.flatten().repeat(7).sum(0, True) / 1791,
    m=given("NCHW", 1, 3),
)
row("sum_times_wider_constant", lambda m: m.sum(-1) * torch.full((1, 1, 1), 0.25))
row("sum_times_constant_row", lambda m: m.sum(-1, keepdim=True) * torch.full((3,), 0.25))
row("mean_of_means", lambda x: x.mean(1).mean(-1), "unequal")


def softmax(x: Tensor, top: Tensor, axis: int = -1) -> Tensor:
    powers = (x - top).exp()
    return powers / powers.sum(axis, keepdim=True)


row = family.aiming_at(
    "iree-global-opt-raise-special-ops iree-dispatch-creation-form-dispatch-regions FuseOps"
)
row("spelled_softmax", lambda s: softmax(s, s.amax(-1, keepdim=True)), "unequal")
row("softmax_summed_otherwise", lambda s: softmax(s, s.amax(-1, keepdim=True), 1))
row("softmax_shifted_otherwise", lambda s: softmax(s, s.amax(1, keepdim=True)))
row("softmax_shifted_across", lambda m: softmax(m, m.amax(-1)))
row("softmax_divided_across", lambda m: (y := (m - m.amax(-1, True)).exp()) / y.sum(-1))
row("softmax_by_reciprocal", lambda s, tap: (y := tap(s.exp())) * y.sum(-1, True) ** -1, "exposed")
row("log_of_softmax", lambda s: s.softmax(1).log())
row("two_reductions_across", lambda m: m.sum(0, keepdim=True) * m.amax(1, keepdim=True), "unequal")
row("reduction_of_reduction_broadcast", lambda x: (x - mean(x, 1)).sum((0, 3)), "unequal")
row("reduction_added_across", lambda m: m + m.sum(1))
row("variance_from_moments", lambda s: mean(s * s, -1) - mean(s, -1) ** 2)
row("argmax_with_its_value", lambda m: torch.gather(m, 1, m.argmax(1, keepdim=True)))
row("cumsum_then_sum", lambda s: s.cumsum(1).sum(-1))

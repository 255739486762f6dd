"""What is folded into a convolution's weights, or into its padding."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ._operands import gain, given, held
from ._rows import Family, Function, conv

family = Family("convolution")

# Each with the axes of its weight.
KINDS: dict[str, tuple[Function, str]] = {
    "conv": (conv, "CC33"),
    "grouped": (lambda x, w, b: F.conv2d(x, w, b, 1, 1, 1, 2), "Cc33"),
    "depthwise": (lambda x, w, b: F.conv2d(x, w, b, 1, 1, 1, x.shape[1]), "C133"),
    "transposed": (lambda x, w, b: F.conv_transpose2d(x, w, b, 1, 1), "CC33"),
    "grouped_transposed": (lambda x, w, b: F.conv_transpose2d(x, w, b, 1, 1, 0, 2), "Cc33"),
}


def norm(x: Tensor, mean: Tensor, var: Tensor, g: Tensor | None, e: Tensor | None) -> Tensor:
    return F.batch_norm(x, mean, var, g, e)


scale = family.aiming_at("fuse_conv_scale divide_to_multiply FuseOps")
bias = family.aiming_at("fuse_conv_bias iree-global-opt-detach-elementwise-from-named-ops")
batch = family.aiming_at("fuse_conv_batchnorm FuseBatchNormPass DecomposeBatchNorm")
SHIFT = held("C")


def _of_each_kind(name: str, run: Function, axes: str) -> None:
    w = held(axes, -0.3, 0.3)
    scale(f"{name}_times_channels", lambda x, w, b, c: run(x, w, b) * c, "unequal", w=w)
    bias(f"{name}_plus_channels", lambda x, w, b, c: run(x, w, b) + c, w=w)
    bias(f"{name}_unbiased_plus_number", lambda x, w: run(x, w, None) + 1.5, w=w)
    batch(
        f"{name}_batch_norm",
        lambda x, w, b, mean, var, g, e: norm(run(x, w, b), mean, var, g, e),
        "unequal",
        w=w,
        e=SHIFT,
    )


for kind, (function, weight_axes) in KINDS.items():
    _of_each_kind(kind, function, weight_axes)

for along, axes in {"width": "W", "height": "H1", "batch": "N111", "all": "NCHW"}.items():
    scale(f"conv_times_{along}", lambda x, w, c: conv(x, w) * c, c=gain(axes))
    bias(f"conv_plus_{along}", lambda x, w, b, c: conv(x, w, b) + c, c=gain(axes))

scale("conv_times_number", lambda x, w, b, tap: tap(conv(x, w, b)) * -1.5, "exposed reused")
scale("channels_times_conv", lambda x, w, c: c * conv(x, w), "given", c=gain("C11"))
scale("conv_over_channels", lambda x, w, b, c: conv(x, w, b) / c)
scale("channels_over_conv", lambda x, w, b, c: c / conv(x, w, b), "unequal")
scale("number_over_conv", lambda x, w, b: 2 / conv(x, w, b), b=held("C", 8, 9))
scale("conv_given_bias_times_channels", lambda x, w, b, c: conv(x, w, b) * c, b=given("C"))
scale("conv1d_times_channels", lambda s, w, c: F.conv1d(s, w) * c, w=held("CC3"), c=gain("C1"))
scale("conv1d_times_width", lambda s, w, c: F.conv1d(s, w) * c, w=held("CC1"), c=gain("1W"))
scale(
    "conv3d_times_channels",
    lambda x, w, c: F.conv3d(x, w) * c,
    x=given("1C3HW"),
    w=held("CC122"),
    c=gain("C111"),
)
scale("shared_weight_two_scales", lambda x, y, w, c, d: (conv(x, w) * c, conv(y, w) * d))
scale("conv_squared", lambda x, w: (y := conv(x, w)) * y)

bias("conv_minus_channels", lambda x, w, b, c, tap: tap(conv(x, w, b)) - c, "exposed reused")
bias("channels_minus_conv", lambda x, w, b, c: c - conv(x, w, b))
bias("number_minus_conv", lambda x, w, b: 2 - conv(x, w, b))
bias("conv_minus_shared_constant", lambda x, y, w, b, c: (conv(x, w, b) - c, y * c))
bias("two_convs_minus_one_constant", lambda x, w, v, c: (conv(x, w) - c, conv(x, v) - c))
bias("conv_given_bias_plus_channels", lambda x, w, b, c: conv(x, w, b) + c, b=given("C"))
bias("conv_plus_wider_constant", lambda x, w, c: conv(x, w) + c, c=gain("11C11"))
bias("conv_plus_higher_axis", lambda x, w, b, c: conv(x, w, b) + c, c=gain("C1111"))
bias(
    "one_channel_conv_plus_channels",
    lambda x, w, b, c: conv(x, w, b) + c,
    w=held("1C33"),
    b=held("1"),
)
bias("conv_residual", lambda x, w, b: conv(x, w, b) + x, "channels_last unequal")
bias(
    "conv_permuted_plus_last", lambda x, w, b, c: conv(x, w, b).permute(0, 2, 3, 1) + c, c=gain("C")
)
bias(
    "last_minus_conv_permuted",
    lambda x, w, b, c: c - conv(x, w, b).permute(0, 2, 3, 1),
    c=gain("C"),
)
bias("conv_permuted_plus_second", lambda x, w, c: conv(x, w).permute(0, 2, 3, 1) + c)
bias("conv_permuted_plus_lower_rank", lambda x, w, e: conv(x, w).transpose(2, 3) + e)
bias(
    "conv_given_weight_permuted_plus",
    lambda x, w, c: conv(x, w).permute(0, 2, 3, 1) + c,
    w=given("CC11"),
    c=gain("C"),
)

batch(
    "unbiased_conv_batch_norm",
    lambda x, w, mean, var, g, b, tap: norm(tap(conv(x, w)), mean, var, g, b),
    "exposed reused given channels_last",
)
batch(
    "conv_plain_batch_norm", lambda x, w, b, mean, var: norm(conv(x, w, b), mean, var, None, None)
)
batch(
    "conv_batch_norm_wide_epsilon",
    lambda x, w, mean, var, g, b: F.batch_norm(conv(x, w), mean, var, g, b, eps=0.5),
)
batch(
    "conv_given_bias_batch_norm",
    lambda x, w, b, mean, var, g, e: norm(conv(x, w, b), mean, var, g, e),
    b=given("C"),
    e=SHIFT,
)
batch(
    "shared_conv_two_batch_norms",
    lambda x, y, w, mean, var, g, b: (
        norm(conv(x, w), mean, var, g, b) + norm(conv(y, w), b, g, var, mean)
    ),
)
batch(
    "conv_batch_norm_twice",
    lambda x, w, mean, var, g, b: norm(norm(conv(x, w), mean, var, g, b), b, g, var, mean),
)
batch(
    "conv_relu_batch_norm",
    lambda x, w, mean, var, g, b: norm(conv(x, w).relu(), mean, var, g, b),
)
batch(
    "batch_norm_twice", lambda x, mean, var, g, b: norm(norm(x, mean, var, g, b), b, g, var, mean)
)
batch("batch_norm_conv", lambda x, w, mean, var, g, b: conv(norm(x, mean, var, g, b), w))
batch(
    "batch_norms_with_one_gain",
    lambda x, y, mean, var, g, b, e: norm(x, mean, var, g, b) + norm(y, e, var, g, mean),
    e=SHIFT,
)
batch(
    "conv1d_batch_norm",
    lambda s, w, mean, var, g, b: norm(F.conv1d(s, w), mean, var, g, b),
    "unequal",
    w=held("CC3"),
)
batch(
    "linear_batch_norm",
    lambda m, l, e, mean, var, g, b: norm(F.linear(m, l, e), mean, var, g, b),
)
batch(
    "linear_batch_norm_other_axis",
    lambda s, l, e, mean, var, g, b: norm(F.linear(s, l, e), mean, var, g, b),
    "unequal",
)

row = family.aiming_at("fuse_pad_conv merge_consecutive_paddings")
row("zero_pad_conv", lambda x, w, tap: F.conv2d(tap(F.pad(x, (1, 2, 0, 1))), w), "exposed unequal")
row("value_pad_conv", lambda x, w: F.conv2d(F.pad(x, (1, 1, 1, 1), value=2), w))
row("reflect_pad_conv", lambda x, w: F.conv2d(F.pad(x, (1, 1, 1, 1), "reflect"), w))
row("crop_conv", lambda x, w: conv(F.pad(x, (-1, 1, 1, -1)), w))
row("channel_pad_conv", lambda x, w: conv(F.pad(x, (0, 0, 0, 0, 1, 0)), w), w=held("C533"))
row("pad_max_pool", lambda x: F.max_pool2d(F.pad(x, (1, 1, 1, 1)), 2), x=given("NCHW", -3, -1))
row("pad_average_pool", lambda x: F.avg_pool2d(F.pad(x, (1, 1, 1, 1)), 3, 1, 1, False, False))
row("pad_permute_conv", lambda x, w: conv(F.pad(x, (0, 0, 1, 2, 2, 1)).permute(0, 3, 1, 2), w))
row("pad_width_swap_conv", lambda x, w: conv(F.pad(x, (1, 2)).transpose(2, 3), w))

row = family.aiming_at("compose_conv1d Conv1dUnsqueezePass")
row("conv1d_as_conv2d", lambda s, w: F.conv2d(s.unsqueeze(2), w).squeeze(2), w=held("CC13"))
row(
    "conv1d_as_padded_conv2d",
    lambda s, w: F.conv2d(s.unsqueeze(2), w, None, (3, 1), (1, 1)).squeeze(2),
    w=held("CC13"),
)
row("conv1d_shared_weight", lambda s, w: F.conv1d(F.conv1d(s, w), w), w=held("CC2"))
row("conv1d_weight_read_again", lambda s, w: (F.conv1d(s, w), s[:, :, :2] + w), w=held("CC2"))
row("conv1d_relu_softmax", lambda s, w: F.conv1d(s, w).relu().softmax(1), "unequal", w=held("CC2"))
row("transposed_conv1d_sum", lambda s, w: F.conv_transpose1d(s, w).sum(1), w=held("CC2"))

row = family.aiming_at("iree-global-opt-convert-strided-contraction-to-contraction")
POINT = held("CC11")
row("strided_pointwise_conv", lambda x, w: F.conv2d(x, w, None, 2).relu(), "unequal", w=POINT)
row("sliced_strided_pointwise_conv", lambda x, w: F.conv2d(x[:, :, 1:], w, None, (2, 3)), w=POINT)
row("conv_over_whole_image", lambda x, w: F.conv2d(x, w).flatten(1) * 2, "unequal", w=held("CCHW"))
row("conv_of_weight_product", lambda x, w, c: conv(x, w * c), "given")
row("conv_of_flipped_weight", lambda x, w: conv(x, torch.flip(w, (2, 3)).transpose(0, 1)))

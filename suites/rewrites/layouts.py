"""A convolution leaves its result in another layout, and wants its input in one."""

import torch
import torch.nn.functional as F

from ._operands import gain, given, held
from ._rows import Family, Function, conv

row = Family("layouts", "ChannelsLastTaggedReshapePass RemoveRedundantCopyPass")

# These give an image with the same channels, so they can come before a convolution too.
IMAGE_TO_IMAGE: dict[str, Function] = {
    "sigmoid": torch.sigmoid,
    "gelu": F.gelu,
    "clamp": lambda x: x.clamp(-0.5, 1),
    "softmax": lambda x: x.softmax(-1),
    "softmax_channels": lambda x: x.softmax(1),
    "log_softmax": lambda x: x.log_softmax(-1),
    "cumsum": lambda x: x.cumsum(2),
    "sort": lambda x: x.sort(-1).values,
    "flip": lambda x: x.flip(1),
    "roll": lambda x: x.roll(1, 3),
    "tril": torch.tril,
    "permute": lambda x: x.permute(0, 1, 3, 2),
    "reshape": lambda x: x.reshape(x.shape[0], x.shape[1], 2, -1),
    "slice": lambda x: x[:, :, 1:, :3],
    "strided_slice": lambda x: x[:, :, ::2, 1::2],
    "index_select": lambda x: x.index_select(2, torch.arange(3)),
    "cat_height": lambda x: torch.cat([x, x.sigmoid()], 2),
    "cat_last": lambda x: torch.cat([x, x.sigmoid()], -1),
    "cat_of_seven": lambda x: torch.cat([x[:, :, :, i % 3 : i % 3 + 1] for i in range(7)], -1),
    "repeat": lambda x: x.repeat(1, 1, 2, 1),
    "pad": lambda x: F.pad(x, (1, 0, 0, 2), value=0.5),
    "replicate_pad": lambda x: F.pad(x, (1, 0, 0, 2), "replicate"),
    "max_pool": lambda x: F.max_pool2d(x, (2, 1)),
    "average_pool": lambda x: F.avg_pool2d(x, (1, 2)),
    "global_pool": lambda x: F.adaptive_avg_pool2d(x, 1),
    "mean_width": lambda x: x.mean(-1, keepdim=True),
    "sum_height": lambda x: x.sum(2, keepdim=True),
    "amax_height": lambda x: x.amax(2, keepdim=True),
    "max_height": lambda x: x.max(2, keepdim=True).values,
    "bilinear": lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"),
    "nearest": lambda x: F.interpolate(x, scale_factor=2),
    "layer_norm": lambda x: F.layer_norm(x, x.shape[-1:]),
    "group_norm": lambda x: F.group_norm(x, 2),
    "normalize": lambda x: F.normalize(x, dim=1),
    "matmul": lambda x: x @ x.mT,
    "where": lambda x: torch.where(x > 0.25, x, 0.5),
    "clone": lambda x: x.clone(),
    "to_channels_last": lambda x: x.to(memory_format=torch.channels_last),
    "to_double_and_back": lambda x: x.double().float(),
    "broadcast_mean": lambda x: x - x.mean((2, 3), keepdim=True),
}
IMAGE_TO_OTHER: dict[str, Function] = {
    "flatten": lambda x: x.flatten(1),
    "unsqueeze": lambda x: x.unsqueeze(2),
    "select": lambda x: x[:, 1],
    "slice_channels": lambda x: x[:, 1:3],
    "split": lambda x: x.split(2, 1),
    "unbind": lambda x: x.unbind(-1),
    "stack": lambda x: torch.stack([x, x.relu()], 1),
    "cat_channels": lambda x: torch.cat([x, x.sigmoid()], 1),
    "cat_negative_channels": lambda x: torch.cat([x, x.sigmoid()], -3),
    "permute_to_last": lambda x: x.permute(0, 2, 3, 1),
    "permute_negative": lambda x: x.permute(0, -2, -1, 1),
    "pad_channels": lambda x: F.pad(x, (0, 0, 0, 0, 1, 2)),
    "mean_image": lambda x: x.mean((2, 3)),
    "mean_channels": lambda x: x.mean(1, keepdim=True),
    "amax_channels": lambda x: x.amax(1, keepdim=True),
    "argmax_channels": lambda x: x.argmax(1),
    "pixel_shuffle": lambda x: F.pixel_shuffle(x[:, :4], 2),
    "glu": lambda x: F.glu(x, 1),
    "expand": lambda x: x[:, :1].expand(-1, 3, -1, -1) + 1,
    "attention": lambda x: F.scaled_dot_product_attention(x, x, x),
}
_UNEQUAL_TOO = ("softmax", "slice", "cat_last", "pad", "permute", "max_height", "matmul")
# XNNPACK computes these in its own layout too.
OTHER_SOURCES: dict[str, Function] = {
    "max_pool": lambda x: F.max_pool2d(x, 3, 1, 1),
    "bilinear": lambda x: F.interpolate(x, x.shape[2:], mode="bilinear", align_corners=True),
}


def _after(name: str, function: Function) -> None:
    vary = "unequal" * (name in _UNEQUAL_TOO)
    row(f"conv_then_{name}", lambda x, w: function(conv(x, w)), vary)


def _before(name: str, function: Function) -> None:
    row(f"{name}_then_conv", lambda x, w: conv(function(x), w))


def _between(first: str, second: str) -> None:
    row(f"{first}_then_{second}", lambda x: IMAGE_TO_IMAGE[second](OTHER_SOURCES[first](x)))


for kind, operator in (IMAGE_TO_IMAGE | IMAGE_TO_OTHER).items():
    _after(kind, operator)
for kind, operator in IMAGE_TO_IMAGE.items():
    _before(kind, operator)
for source in OTHER_SOURCES:
    for kind in ("softmax", "slice", "pad", "cat_last"):
        _between(source, kind)

row("conv_then_linear", lambda x, w, l, e: F.linear(conv(x, w), l, e), "unequal")
row("linear_then_conv", lambda x, w, l: conv(F.linear(x, l), w), "unequal")
row("conv_then_prelu", lambda x, w, g: F.prelu(conv(x, w), g), "unequal")
row("conv_then_shared_prelu", lambda x, w, g: F.prelu(conv(x, w), g), g=gain("1"))
row("conv_plus_input", lambda x, y, w: conv(x, w) + y, "channels_last")
row("conv_times_input_row", lambda x, m, w: conv(x, w) * m, "unequal")
row("conv_times_input_signal", lambda x, s, w: conv(x, w) * s, s=given("CHW"))
row("conv_plus_input_column", lambda x, y, w: conv(x, w) + y, "unequal", y=given("11H1"))
row("conv_maximum_constant", lambda x, w, c: torch.maximum(conv(x, w), c), c=held("11HW"))
row("conv_cat_input", lambda x, y, w: torch.cat([conv(x, w), y], 2), "channels_last")
row("conv_cat_constant", lambda x, w, c: torch.cat([c, conv(x, w)], 3), c=held("NCH2"))
row("conv_of_constant", lambda x, w, c: conv(c, w) + x, c=held("NCHW"))
row("constant_in_two_layouts", lambda x, y, w, c: (conv(x, w) * c, y * c), c=held("1CHW"))
row("constant_in_two_layouts_reversed", lambda x, y, w, c: conv(y * c, w) * c, c=held("1CHW"))
row("weight_also_added", lambda x, w: conv(x, w)[:, :, :3, :3] + w)
row("input_in_two_layouts", lambda x, w: (conv(x, w), x.softmax(-1)), "channels_last")
row("conv_in_two_layouts", lambda x, w, v: (conv(y := conv(x, w), v), y.flatten(2)))
row("conv_relu_softmax", lambda x, w: conv(x, w).relu().softmax(-1))
row("conv_made_contiguous", lambda x, w: conv(x, w).contiguous().view(4, -1), "channels_last")
row("conv_of_permuted_input", lambda x, w: conv(x.permute(0, 3, 1, 2), w), "channels_last")
row("conv_of_permuted_then_back", lambda x, w: conv(x.permute(0, 3, 1, 2), w).permute(0, 2, 3, 1))
row("conv_of_one_pixel", lambda x, w: conv(x, w).softmax(1), "channels_last", x=given("NC11"))
row(
    "conv_of_one_channel",
    lambda x, w: conv(x, w) + x,
    "channels_last",
    x=given("N1HW"),
    w=held("C133"),
)
row("conv_of_one_row", lambda x, w: conv(x, w) * 2, "channels_last", x=given("1C1W"))
row("mixed_layouts_added", lambda x, y: x.to(memory_format=torch.channels_last) + y)
row("mixed_layouts_joined", lambda x, y: torch.cat([x.to(memory_format=torch.channels_last), y], 1))
row(
    "layout_there_and_back",
    lambda x: x.to(memory_format=torch.channels_last).sin().contiguous().view(4, -1),
)
row("permuted_then_elementwise", lambda x, y: x.permute(0, 3, 1, 2).exp() * y)
row("permuted_then_layer_norm", lambda x: F.layer_norm(x.permute(0, 3, 1, 2), (4,)))
row("permuted_then_pad", lambda x: F.pad(x.permute(0, 3, 1, 2), (1, 0)))
row(
    "scatter_into_channels_last",
    lambda x, y, i: x.to(memory_format=torch.channels_last).scatter(2, i, y),
    y=given("NC1W"),
    i=given("NC1W", 0, 3, torch.int64),
)
row("permuted_then_clone", lambda x: x.permute(0, 3, 1, 2).clone() + 1)

"""Transposes, reshapes, slices, joins and padding that cancel or merge."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ._operands import given, held
from ._rows import Family, Function

family = Family("movement")

row = family.aiming_at(
    "reduce_transposes merge_consecutive_transposes iree-global-opt-propagate-linalg-transpose"
)
BETWEEN: dict[str, Function] = {
    "relu": torch.relu,
    "softmax": lambda x: x.softmax(-1),
    "mean": lambda x: x.mean(1, keepdim=True),
    "amax": lambda x: x.amax((-1, 1), keepdim=True),
    "cumsum": lambda x: x.cumsum(1),
    "pad": lambda x: F.pad(x, (1, 0, 0, 2)),
    "reflect_pad": lambda x: F.pad(x, (1, 0, 0, 2), "reflect"),
    "cat": lambda x: torch.cat([x, x.relu()], -1),
    "split": lambda x: x.split(2, 1)[1],
    "slice": lambda x: x[:, 1:, ::2],
}


def there_and_back(x: Tensor, function: Function) -> Tensor:
    result: Tensor = function(x.permute(0, 2, 3, 1))
    return result.permute(0, 3, 1, 2)


def _between(name: str, function: Function) -> None:
    vary = "unequal" * (name in ("mean", "pad", "cat"))
    row(f"transposed_{name}_and_back", lambda x: there_and_back(x, function), vary)


for kind, operator in BETWEEN.items():
    _between(kind, operator)
row("transposed_plus_row_and_back", lambda x, e: there_and_back(x, lambda t: t + e), "given")
row("transposed_plus_matrix_and_back", lambda x, l: there_and_back(x, lambda t: t - l), "given")
row("transposed_plus_input_and_back", lambda x, y: there_and_back(x, lambda t: t * y))
row("transposed_power_and_back", lambda x, g: there_and_back(x.abs() + 1, lambda t: t**g), "given")
row("transposed_as_exponent_and_back", lambda x, g: there_and_back(x, lambda t: g**t))
row("transposed_prelu_and_back", lambda x, g: there_and_back(x, lambda t: F.prelu(t, g)))
row("transposed_where_and_back", lambda x, mask: there_and_back(x, lambda t: t.where(mask, 2)))
row("transposed_constant_read_twice", lambda x, y, l: (there_and_back(x, lambda t: t + l), y + l))
row(
    "transposed_cat_constant_and_back",
    lambda x, c: there_and_back(x, lambda t: torch.cat([t, c], 1)),
    c=held("N2HW"),
)
row("transposed_plus_higher_rank", lambda m, s: (m.T + s).mT)
row("lower_rank_transposed_plus_transposed", lambda m, s: (m.T + s.mT).mT)
row("two_transposes_added", lambda x, y: (x.permute(0, 2, 3, 1) + y.permute(0, 3, 1, 2)).mT)
row("transposes_that_cancel", lambda x, tap: tap(x.mT.sigmoid()).mT, "exposed reused")
row("same_transpose_twice", lambda x: x.permute(0, 2, 3, 1).sin().permute(0, 2, 3, 1), "unequal")
row(
    "transposes_in_a_row",
    lambda x, tap: tap(x.permute(1, 3, 0, 2)).permute(-1, 0, 2, 1) * 2,
    "exposed",
)
row("transpose_plus_itself", lambda m: m + m.T)
row("transpose_then_sum", lambda x: x.permute(2, 0, 3, 1).sum((0, 2)), "unequal")
row("transpose_then_select", lambda x: x.permute(3, 1, 0, 2)[1].mT + 1, "unequal")
row("transpose_then_unit_slice", lambda x: x.permute(2, 3, 0, 1)[:, 1:2, :, 2] * 2, "unequal")
row("transpose_then_unflatten", lambda s: s.mT.unflatten(1, (2, -1)).exp(), "unequal")
row("flatten_then_transpose", lambda x: x.exp().flatten(2).permute(2, 0, 1), "unequal")
row("broadcast_then_transpose", lambda m, s: (s * m[0]).permute(2, 0, 1), "unequal")

row = family.aiming_at(
    "merge_consecutive_reshapes fuse_squeeze_expand_dims expand_high_rank_reshape_and_transpose "
    "RewriteDataflowReshape iree-dispatch-creation-bubble-up-expand-shapes "
    "iree-dispatch-creation-sink-reshapes iree-dispatch-creation-fold-unit-extent-dims"
)
row("reshapes_in_a_row", lambda x, tap: tap(x.view(8, -1)).view(2, 16, -1) + 1, "exposed")
row("reshape_around_transpose", lambda x: x.view(16, -1).T.reshape(x.shape) + x)
row("reshape_around_broadcast", lambda x, e: (x.view(-1, 4, 1) * e).view(32, -1))
row("reshape_then_reduce", lambda x: (x * 2).view(8, 2, -1).amax(1))
row("reduce_then_reshape", lambda x: x.sum(1).view(2, -1, 2).exp(), "unequal")
row("squeeze_and_back", lambda x: x.squeeze(1).unsqueeze(1) + 1, x=given("N1HW"))
row("squeeze_and_elsewhere", lambda x: x.squeeze(1).unsqueeze(2) + x, x=given("N1HW"))
row("squeeze_of_longer_axis", lambda x: x.squeeze(1).unsqueeze(0) * 2)
row("unit_axes_transposed", lambda x: x.permute(2, 3, 0, 1).sin() + 1, x=given("1C1W"))
row("square_transposed_as_reshape", lambda m: m.sin().T.contiguous().view(2, 8).cos())
row("flip_as_reshape", lambda s: s.sin().flip(0).cos())
row(
    "six_axes_permuted",
    lambda x: x.view(4, 4, 2, 2, 2, 2).permute(0, 2, 4, 1, 3, 5).reshape(16, -1),
)
row(
    "seven_axes_permuted",
    lambda x: x.view(2, 2, 4, 2, 2, 2, 2).permute(6, 4, 2, 0, 5, 1, 3).reshape(16, -1),
)
row(
    "six_axes_negative_order",
    lambda x: x.view(4, 4, 2, 2, 2, 2).permute(0, -2, -1, 1, 2, 3).reshape(16, -1),
)
row("number_expanded", lambda m: (m.sum() * 2).unsqueeze(0) + (m.sum() - 1))
row("number_expanded_and_read", lambda m: ((y := 2 - m.amax()).unsqueeze(0), y * 3))

row = family.aiming_at(
    "replace_stack_reshape detect_concat_interleave concat_to_pixel_shuffle fuse_stack_split "
    "DecomposeConcatenate iree-global-opt-decompose-concat"
)
row("stack_then_flatten_after", lambda m, n, tap: tap(torch.stack([m, n], 1)).view(4, 8), "exposed")
row("stack_then_flatten_before", lambda m, n: torch.stack([m, n], 1).view(8, 4))
row("stack_last_then_flatten", lambda m, n: torch.stack([m, n], -1).flatten(-2), "unequal")
row("stack_first_then_other_shape", lambda m, n: torch.stack([m, n]).view(4, 8))
row("stack_of_three_then_flatten", lambda m, n: torch.stack([m, n, m], 2).view(4, 12))
row(
    "channel_shuffle",
    lambda x, y: torch.cat([x, y], 1).view(4, 2, 4, 4, 4).transpose(1, 2).flatten(1, 2),
)
row(
    "channel_shuffle_by_four",
    lambda x, y: torch.cat([x, y], 1).view(4, 4, 2, 4, 4).transpose(1, 2).flatten(1, 2),
)


def interleaved(a: Tensor, b: Tensor, axis: int) -> Tensor:
    return torch.stack([a, b], axis + 1).flatten(axis, axis + 1)


row(
    "spelled_pixel_shuffle",
    lambda x, y, z: interleaved(interleaved(x, y, 2), interleaved(z, -x, 2), 3),
)
row("stack_then_unbind", lambda m, n: [t.sin() for t in torch.stack([m, n], 1).unbind(1)])
row(
    "stack_then_split_squeeze",
    lambda m, n: [t.squeeze(1) * 2 for t in torch.stack([m, n], 1).split(1, 1)],
)
row(
    "stack_then_unbind_elsewhere",
    lambda m, n: [t * 2 for t in torch.stack([m, n, m, -n]).unbind(1)],
)
row("cat_then_split_elsewhere", lambda m, n: [t * 2 for t in torch.cat([m, n], 1).split([3, 5], 1)])
row("split_then_cat_reversed", lambda s: torch.cat(s.chunk(2, 1)[::-1], 1), "unequal")
row("split_then_cat_elsewhere", lambda s: torch.cat(s.chunk(2, 1), 2))
row("cat_then_slice_across", lambda m, n: torch.cat([m.exp(), n], 1)[:, 3:6])
row("cat_of_cats", lambda m, n: torch.cat([torch.cat([m, n], 0), torch.cat([n, -m], 0)], 1))
row("cat_of_eleven", lambda m: torch.cat([m * k for k in range(1, 12)], -1))
row("cat_with_empty", lambda m, n: torch.cat([m[:, :0], n, m[:, 4:]], 1) + 1)
row("cat_of_one", lambda m: torch.cat([m.exp()]) + m)
row("cat_of_constants", lambda m, l, k: torch.cat([l[:, 1:3], k[:, ::2]], 1) + m)
row("cat_then_reduce", lambda s: torch.cat([s, s.sin()], 1).amax(1), "unequal")
row("cat_inner_then_transpose", lambda x, y: torch.cat([x, y.mT], 2).permute(2, 0, 3, 1))

row = family.aiming_at("iree-global-opt-raise-special-ops torch-recompose-complex-ops")
row("rotate_half", lambda s, tap: torch.cat([tap(-s[..., 2:]), s[..., :2]], -1), "exposed")
row("negate_first_half", lambda s: torch.cat([-s[..., :2], s[..., 2:]], -1))
row("rotate_same_half", lambda s: torch.cat([-s[..., 2:], s[..., 2:]], -1))
row("rotate_interleaved", lambda s: torch.cat([-s[..., 1::2], s[..., ::2]], -1))
row("rotate_other_sign", lambda s: torch.cat([s[..., 2:], -s[..., :2]], -1))
row("rotate_rows", lambda s: torch.cat([-s[:, 2:], s[:, :2]], 1))
row("rotate_unequal_parts", lambda s: torch.cat([-s[..., 1:], s[..., :1]], -1))
row("slice_put_into_constant", lambda m: torch.full((6, 4), 2.0).slice_scatter(m, 0, 1, 5))
row("strided_slice_put_into_zeros", lambda m: torch.zeros(8, 4).slice_scatter(m, 0, 1, 8, 2))
row(
    "slice_put_twice",
    lambda m, n: (m * 2).slice_scatter(n[:2], 0, 0, 2).slice_scatter(n[2:], 0, 1, 3),
)
row(
    "gather_by_arange",
    lambda m: m[torch.arange(4), torch.arange(4)] + m[:, torch.arange(3, -1, -1)],
)
row("gather_of_result", lambda m, i: m.exp()[i] * 2)
row("gather_of_gather", lambda m, i: m[i][:, i])
row("uneven_chunks", lambda s: [t.sum(-1) for t in s.chunk(3, -1)], s=given("NC7"))
row("uneven_tensor_split", lambda s: [t.sum(-1) for t in s.tensor_split(3, -1)], s=given("NC7"))
row("meshgrid_xy", lambda m: torch.mul(*torch.meshgrid(m[0], m[1, :3], indexing="xy")))

row = family.aiming_at("use_reflection_padding merge_consecutive_paddings noop_elimination")
row("spelled_reflection", lambda x: torch.cat([x[..., 1:2], x, x[..., 2:3]], -1))
row("spelled_replication", lambda x: torch.cat([x[..., :1], x, x[..., 3:]], -1))
row("reflection_of_rows", lambda x: torch.cat([x[:, :, 1:2], x, x[:, :, -2:-1]], 2), "unequal")
row("reflection_along_another_axis", lambda x: torch.cat([x[:, 1:2], x, x[:, 2:3]], 1))
row("pad_pad", lambda x, tap: F.pad(tap(F.pad(x, (1, 0))), (0, 1, 2, 0)), "exposed")
row("pad_pad_other_value", lambda m: F.pad(F.pad(m, (1, 1), value=1), (1, 1), value=2))
row(
    "reflect_pad_twice", lambda x: F.pad(F.pad(x, (1, 0, 0, 0), "reflect"), (2, 0, 0, 0), "reflect")
)
row(
    "reflect_pad_each_side",
    lambda x: F.pad(F.pad(x, (3, 0, 0, 0), "reflect"), (0, 5, 0, 0), "reflect"),
)
row("crop_then_pad", lambda m: F.pad(F.pad(m, (-1, 0)), (1, 0)) + 1)
row("pad_that_shifts", lambda m: F.pad(m, (1, -1)) * 2)
row("pad_then_slice_back", lambda m: F.pad(m, (2, 0))[:, :4] * 2)
row("slice_of_slice", lambda x: x[:, 1:, :, ::2][:, ::2, -3:-1, 1:] * 2, "unequal")
row("flip_of_same_shape", lambda m: m.flip(1).flip(0).flip(1) * 2)
row("roll_and_back_elsewhere", lambda m: m.roll(1, 0).roll(-1, 1) * 2)
row("resize_to_same_size", lambda x: F.interpolate(x, scale_factor=1.1, mode="bilinear") * 2)
row("expand_then_slice", lambda m: m[:, None].expand(4, 3, 4)[1:, 1:].sum(1))
row("repeat_then_view", lambda m: m.repeat(2, 1).view(4, 8) * 2)

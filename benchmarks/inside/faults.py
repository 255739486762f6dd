"""Faults that are planted in a copy of a model, before it is exported and quantised.

A fault is a function in one of SETS. It changes the module that it is given and returns True, or
returns False if that module is not of its kind. Put new ones into a further set.
"""

import torch
from torch import nn


def _weight(module):
    weight = getattr(module, "weight", None)
    return (
        weight
        if isinstance(weight, torch.Tensor) and not isinstance(module, nn.Embedding)
        else None
    )


def _has_matrix(module):
    return _weight(module) is not None and module.weight.dim() > 1


def _by_output(module):
    """Its weights, with the output channels first. GPT-2 stores them last."""
    return module.weight.T if type(module).__name__ == "Conv1D" else module.weight


def other_weights(module):
    if _has_matrix(module):
        flat = module.weight.flatten()
        module.weight.copy_(flat[torch.randperm(len(flat))].view_as(module.weight))
    return _has_matrix(module)


def stale_weights(module):
    """As from another checkpoint: each is off by about 30%."""
    if _has_matrix(module):
        module.weight.mul_(1 + 0.3 * torch.randn_like(module.weight))
    return _has_matrix(module)


def wrong_scale(module):
    if _weight(module) is not None:
        module.weight.mul_(1.2 if torch.rand(()) < 0.5 else 0.8)
    return _weight(module) is not None


def missing_bias(module):
    has_bias = isinstance(getattr(module, "bias", None), torch.Tensor) and bool(module.bias.any())
    if has_bias:
        module.bias.zero_()
    return has_bias


def flipped_kernel(module):
    has_kernel = isinstance(module, nn.Conv2d) and module.kernel_size != (1, 1)
    if has_kernel:
        module.weight.copy_(module.weight.transpose(2, 3).clone())
    return has_kernel


def swapped_channels(module):
    """The two that have the largest weights."""
    if _has_matrix(module):
        weight = _by_output(module)
        pair = weight.flatten(1).norm(dim=1).topk(2).indices
        weight[pair] = weight[pair.flip(0)]
    return _has_matrix(module)


def other_activation(module):
    kind = type(module).__name__
    if is_activation := "ELU" in kind.upper():
        module.forward = nn.functional.hardswish if "ReLU" in kind else nn.functional.relu
    return is_activation


def transposed_weights(module):
    is_square = _has_matrix(module) and module.weight.shape[0] == module.weight.shape[1]
    if is_square:
        module.weight.copy_(module.weight.transpose(0, 1).clone())
    return is_square


def lost_tail(module):
    """As when a kernel skips the last, partial block of a sum."""
    is_long = _has_matrix(module) and _by_output(module).shape[1] >= 32
    if is_long:
        _by_output(module)[:, -(_by_output(module).shape[1] // 8) :] = 0
    return is_long


def reflected_padding(module):
    is_padded = isinstance(module, nn.Conv2d) and module.padding != (0, 0)
    if is_padded:
        module.padding_mode = "reflect"
    return is_padded


def stale_statistics(module):
    has_them = isinstance(getattr(module, "running_var", None), torch.Tensor)
    if has_them:
        module.running_var.mul_((0.5 * torch.randn_like(module.running_var)).exp())
    return has_them


def shifted_bias(module):
    """Each channel gets its neighbour's."""
    has_bias = isinstance(getattr(module, "bias", None), torch.Tensor)
    if has_bias:
        module.bias.copy_(module.bias.roll(1))
    return has_bias


def missing_activation(module):
    if is_activation := "ELU" in type(module).__name__.upper():
        module.forward = torch.clone
    return is_activation


def _after(module, change):
    if _weight(module) is not None:
        module.register_forward_hook(lambda _, __, result: change(result))
    return _weight(module) is not None


def clamped_result(module):
    return _after(module, lambda result: result.clamp(-0.8, 0.8))


def shifted_result(module):
    return _after(module, lambda result: result + 0.4)


def scaled_result(module):
    return _after(module, lambda result: result * 0.7)


def rolled_input(module):
    if _has_matrix(module):
        module.register_forward_pre_hook(lambda _, given: given[0].roll(1, -1))
    return _has_matrix(module)


def neighbours_scales(module):
    """Each output channel is dequantised with the scale of the one before it."""
    if _has_matrix(module):
        weight = _by_output(module)
        scales = weight.abs().amax(tuple(range(1, weight.dim())), keepdim=True).clamp(min=1e-8)
        weight.mul_(scales.roll(1, 0) / scales)
    return _has_matrix(module)


def wrong_zero_point(module):
    """The weights' zero point is off by 4 of 255 steps."""
    if _has_matrix(module):
        module.weight.add_(4 * (module.weight.max() - module.weight.min()) / 255)
    return _has_matrix(module)


def wrapped_weights(module):
    """The largest 1% are cast to int8 without a clamp, and wrap around."""
    if _has_matrix(module):
        weight = module.weight
        limit = weight.abs().flatten().kthvalue(int(0.99 * weight.numel())).values
        weight.copy_((weight + limit) % (2 * limit) - limit)
    return _has_matrix(module)


def swapped_nibbles(module):
    """As when 4-bit weights are unpacked with the high half of each byte first."""
    is_even = _has_matrix(module) and _by_output(module).shape[1] % 2 == 0
    if is_even:
        weight = _by_output(module)
        weight.copy_(weight[:, torch.arange(weight.shape[1]) ^ 1])
    return is_even


def doubled_bias(module):
    """It is fused into the layer, and the sum after the layer stays."""
    bias = getattr(module, "bias", None)
    has_bias = isinstance(bias, torch.Tensor) and bool(bias.abs().mean() > 0.02)
    if has_bias:
        bias.mul_(2)
    return has_bias


def gain_plus_one(module):
    """A norm's gain is read as Gemma stores it, as the difference from one."""
    if is_norm := _weight(module) is not None and module.weight.dim() == 1:
        module.weight.add_(1)
    return is_norm


def same_padding(module):
    """TensorFlow's SAME, which with a stride of 2 pads less before than after."""
    is_strided = isinstance(module, nn.Conv2d) and module.stride == (2, 2) and module.padding[0] > 0
    if is_strided:
        sides = (module.padding[0] - 1, module.padding[0]) * 2
        module.padding = (0, 0)
        module.register_forward_pre_hook(lambda _, given: nn.functional.pad(given[0], sides))
    return is_strided


def other_pooling(module):
    """The mean for the largest, or the largest for the mean."""
    if isinstance(module, nn.MaxPool2d):
        module.forward = nn.AvgPool2d(module.kernel_size, module.stride, module.padding).forward
    elif isinstance(module, nn.AdaptiveAvgPool2d):
        module.forward = lambda x: x.amax((2, 3), keepdim=True)
    return isinstance(module, nn.MaxPool2d | nn.AdaptiveAvgPool2d)


def offset_lookup(module):
    """Each index finds the next row, as with RoBERTa's offset of positions."""
    if is_table := isinstance(module, nn.Embedding):
        module.weight.copy_(module.weight.roll(-1, 0))
    return is_table


def unscaled_attention(module):
    """The scores are not divided by the root of the head's size."""
    is_scaled = isinstance(getattr(module, "scaling", None), float) and module.scaling != 1
    if is_scaled:
        module.scaling = 1.0
    return is_scaled


def unwritten_edge(module):
    """A tiled kernel leaves the last row of pixels, or the last token, at zero."""

    def change(result):
        if result.dim() < 3:
            return result
        rows = result.shape[-2]
        return result * (torch.arange(rows) < rows - 1).to(result.dtype)[:, None]

    is_head = isinstance(module, nn.Linear) and module.out_features == 1000  # It has only one row.
    return _has_matrix(module) and not is_head and _after(module, change)


# The pairing was developed on the first set. The third has steps that only the file takes.
# The fourth is by a second author, who had not seen the code.
SETS = [
    [
        other_weights,
        stale_weights,
        wrong_scale,
        missing_bias,
        flipped_kernel,
        swapped_channels,
        other_activation,
    ],
    [
        transposed_weights,
        lost_tail,
        reflected_padding,
        stale_statistics,
        shifted_bias,
        missing_activation,
    ],
    [clamped_result, shifted_result, scaled_result, rolled_input],
    [
        neighbours_scales,
        wrong_zero_point,
        wrapped_weights,
        swapped_nibbles,
        doubled_bias,
        gain_plus_one,
        same_padding,
        other_pooling,
        offset_lookup,
        unscaled_attention,
        unwritten_edge,
    ],
]

"""Pairs of quantise and dequantise, which compilers cancel, merge or move."""

import torch
import torch.nn.functional as F
from torch import Tensor

from runparity.kit.torch_internals import register_quantised_operators

from ._operands import held
from ._rows import Family, conv

row = Family(
    "quantised",
    "dequantize_quantize_pair_elimination distributive_quantized_binary_op_scale_normalization "
    "int_op_canonicalization nullify_redundant_quantization_zero_point dequantize_to_constexpr "
    "merge_affine_dequantize_with_consecutive_ops InsertPadQDQPass",
)
KERNEL, MATRIX = held("CC33", -127, 127, torch.int8), held("WW", -127, 127, torch.int8)
register_quantised_operators()
operators = torch.ops.quantized_decomposed


def dq(codes: Tensor, scale: float, zero: int = 0, low: int = -128, high: int = 127) -> Tensor:
    result: Tensor = operators.dequantize_per_tensor(codes, scale, zero, low, high, torch.int8)
    return result


def codes_of(x: Tensor, scale: float, zero: int = 0, low: int = -128, high: int = 127) -> Tensor:
    result: Tensor = operators.quantize_per_tensor(x, scale, zero, low, high, torch.int8)
    return result


def qdq(x: Tensor, scale: float = 0.03, zero: int = 0, low: int = -128, high: int = 127) -> Tensor:
    return dq(codes_of(x, scale, zero, low, high), scale, zero, low, high)


def weight(codes: Tensor) -> Tensor:
    return dq(codes, 0.002, 0, -127)


def by_channel(codes: Tensor, scales: Tensor, axis: int) -> Tensor:
    zeros = torch.zeros(4, dtype=torch.int64)
    result: Tensor = operators.dequantize_per_channel(
        codes, scales, zeros, axis, -127, 127, torch.int8
    )
    return result


row("requantised_alike", lambda m, tap: qdq(tap(qdq(m))), "exposed")
row("requantised_coarser", lambda m: qdq(qdq(m), 0.13))
row("requantised_finer", lambda m: qdq(qdq(m, 0.13), 0.0173))
row("requantised_other_zero", lambda m: qdq(qdq(m), zero=90))
row("requantised_narrower_range", lambda m: qdq(qdq(m), low=-20, high=20))
row("requantised_after_clone", lambda m: qdq(qdq(m).clone(), 0.13))
row("dequantised_by_other_scale", lambda m: dq(codes_of(m, 0.03), 0.05, 7) * 2)
row("quantised_two_ways", lambda m: qdq(m) - qdq(m, 0.13, 9))
row("quantised_reshape_other_scale", lambda m: qdq(qdq(m).view(2, 8), 0.13, 5))
row("quantised_permute_other_scale", lambda m: qdq(qdq(m).T, 0.13, 5))
row("quantised_slice_other_scale", lambda m: qdq(qdq(m)[1:], 0.13, 5))
row("quantised_add", lambda m, n, tap: qdq(tap(qdq(m) + qdq(n, 0.047, 11)), 0.071), "exposed")
row("quantised_sub", lambda m, n: qdq(qdq(m) - qdq(n, 0.047, 11), 0.071, -5))
row("quantised_add_to_itself", lambda m: qdq((y := qdq(m)) + y, 0.071))
row("quantised_plus_float", lambda m, n: qdq(qdq(m) + n, 0.071))
row("quantised_add_operand_reused", lambda m, n: (qdq((y := qdq(m)) + qdq(n, 0.047), 0.071), y * 2))
row("quantised_add_hardtanh", lambda m, n: qdq(F.hardtanh(qdq(m) + qdq(n, 0.047)), 0.071, 20))
row("quantised_cat_other_scales", lambda m, n: qdq(torch.cat([qdq(m), qdq(n, 0.047, 11)]), 0.071))
row("quantised_cat_of_six", lambda m, n: qdq(torch.cat([qdq(m), qdq(n)] * 3)))
row("quantised_pad", lambda x: qdq(F.pad(qdq(x, zero=20), (1, 1)), zero=20))
row("quantised_pad_with_value", lambda x: qdq(F.pad(qdq(x, zero=20), (1, 1), value=0.9), zero=20))
row("quantised_pool_other_scale", lambda x: qdq(F.max_pool2d(qdq(x), 2), 0.071, -30))
row(
    "quantised_pad_conv",
    lambda x, w: qdq(F.conv2d(F.pad(qdq(x, zero=20), (1, 1)), weight(w)), 0.07),
    w=KERNEL,
)
row(
    "quantised_conv_relu",
    lambda x, w: qdq(conv(qdq(x), weight(w)).relu(), 0.07, -50),
    "channels_last",
    w=KERNEL,
)
row("quantised_conv_softmax", lambda x, w: qdq(conv(qdq(x), weight(w)), 0.07).softmax(-1), w=KERNEL)
row(
    "quantised_conv_and_its_input",
    lambda x, w: (qdq(conv(y := qdq(x), weight(w)), 0.07), qdq(y.flatten(1))),
    w=KERNEL,
)
row("quantised_conv_to_float", lambda x, w: conv(qdq(x), weight(w)), w=KERNEL)
row(
    "quantised_linear_shared_weight",
    lambda m, l: qdq(F.linear(qdq(F.linear(qdq(m), y := weight(l))), y)),
    l=MATRIX,
)
row("quantised_weight_transposed", lambda m, l, g: m @ by_channel(l, g / 64, 0).T, l=MATRIX)
row(
    "quantised_weight_by_column",
    lambda m, l, g: qdq(F.linear(qdq(m), by_channel(l, g, 1)), 3.7),
    l=MATRIX,
    g=held("W", 0.2, 0.4),
)
row("quantised_weight_reshaped", lambda m, l: m.view(2, 8) * weight(l).view(2, 8), l=MATRIX)

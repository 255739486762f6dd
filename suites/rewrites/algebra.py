"""Identities that compilers apply: neutral operands, casts, common terms and constants."""

import math

import torch
from torch import Tensor

from ._operands import gain, given, held
from ._rows import Family

family = Family("algebra")
WHOLE = given("HW", -9, 9, torch.int32)

row = family.aiming_at("noop_elimination RemoveNoopPass canonicalize")
row("plus_zero", lambda m: (m + 0).sin())
row("zero_minus", lambda m: (0 - m).sin())
row("times_one", lambda m: (m * 1).sin())
row("one_over", lambda m: (torch.ones(4) / m).sin(), m=given("HW", 1, 3))
row("one_to_the_power", lambda m: torch.ones(4) ** m + m)
row("power_of_one", lambda m: (m**1).sin())
row("power_of_zero", lambda m: m**0 + m)
row("floor_divided_by_one", lambda m: (m // 1).sin())
row("truncated_by_one", lambda m: torch.div(m, 1, rounding_mode="trunc").sin())
row("plus_wider_zeros", lambda m: (m + torch.zeros(3, 1, 1)).sum(0))
row("times_wider_ones", lambda m: (m * torch.ones(3, 4, 4)).cumsum(0))
row("integers_times_float_one", lambda m: (m * 1.0) / 2, m=WHOLE)
row("integers_plus_float_zeros", lambda m: (m + torch.zeros(4)) * 0.5, m=WHOLE)
row("plus_zeros_with_alpha", lambda m: torch.add(torch.zeros(4, 4), m, alpha=3))
row("zeros_minus", lambda m: (torch.zeros(4, 4) - m).exp())
row("minus_itself_transposed", lambda m: m - m.T)
row("negated_twice", lambda m, n: -(-m - n))
row("abs_of_negated", lambda m: (-m).abs() - -m.abs())
row("times_then_over", lambda m: m * 3 / 7)
row("over_then_over", lambda m, e: e / (m / e), m=given("HW", 1, 3), e=gain("W"))
row("over_reciprocal", lambda m, n: m / n.reciprocal(), n=given("HW", 1, 3))
row("integer_times_then_over", lambda m: m * 3 // 2 * 2 // 3, m=WHOLE)
row("integer_over_then_times", lambda m: torch.div(m, 4, rounding_mode="trunc") * 4, m=WHOLE)
row("integer_remainders", lambda m: (m * 2 + 1) % 4 % 3, m=given("HW", 0, 40, torch.int32))
row("bytes_wrap_then_widen", lambda m: (m + m).int() // 2, m=given("HW", 100, 255, torch.uint8))
row("floor_then_round", lambda m: (m * 3).floor().round() + (m * 3).round().ceil())
row("maximum_of_minimum", lambda m, n: torch.maximum(torch.minimum(m, n), n - 1))
row("comparison_negated", lambda m, n: ~(m < n) ^ (n >= m.T))

row = family.aiming_at("select_optimization")


def diagonal() -> Tensor:
    return torch.arange(4)[:, None] >= torch.arange(4)


row("where_constant_infinity", lambda m: m.where(diagonal(), -math.inf).softmax(-1))
row("where_constant_infinity_first", lambda m: torch.where(diagonal(), math.inf, m).amin(0).tanh())
row("where_hides_nan", lambda m: (m + diagonal() * 8 - 4).log().where(diagonal(), -math.inf).exp())
row("where_always", lambda m, n: torch.where(torch.ones(4, 4) > 0, m, n) * 2)
row("where_never", lambda m, n: torch.where(torch.ones(4) < 0, m, n) * 2)
row("where_always_wider", lambda m, n: torch.where(torch.ones(3, 1, 1) > 0, m, n).sum(0))
row("where_always_narrower_value", lambda m, n: torch.where(torch.ones(4) > 0, m[0], n) * 2)
row("where_same_both_ways", lambda m, mask: torch.where(mask, m[0], m[0]).sum(0))
row("where_of_where", lambda m, n, mask: m.where(mask, n).where(~mask.T, -n))
row("where_as_maximum", lambda m, n: torch.where(m > n, n, m))
row("masked_fill_twice", lambda m, mask: m.masked_fill(mask, 2).masked_fill(mask.T, -3))

row = family.aiming_at("cast_optimization")
row("through_integers", lambda m: (m * 3).int().float() + m)
row("through_booleans", lambda m: m.relu().bool().float() + m)
row("through_half", lambda m: (m.half().float() - m) * 4096)
row("through_bytes", lambda m: m.to(torch.int8).int() + 1, m=given("HW", -999, 999, torch.int32))
row("through_unsigned_bytes", lambda m: m.to(torch.uint8).int() + 1, m=WHOLE)
row("through_integers_to_booleans", lambda m: m.int().bool())
row("through_booleans_to_integers", lambda m: m.bool().int() + m, m=WHOLE)
row("through_floats", lambda m: m.float().int() - m, m=given("HW", 2**24, 2**25, torch.int32))
row("through_double", lambda m: (m.double() * 2).float())
row("booleans_summed_as_floats", lambda m: (m > 0).float().sum(0) / 4)

row = family.aiming_at("remove_redundant_ops const_deduplication cse")
row("same_term_twice", lambda m, n: (m * n).sin() + (m * n).cos())
row("operands_swapped", lambda m, n: (m - n).relu() + (n - m) * 3)
row("same_operator_other_axis", lambda m: m.softmax(0) - m.softmax(1))
row("same_operator_other_number", lambda m: ((m * 1.0001) - (m * 1.0002)) * 1024)
row("same_operator_other_keepdim", lambda m: m.sum(1) - m.sum(1, keepdim=True))
row("same_operator_other_mode", lambda m: m / 0.3 - torch.div(m, 0.3, rounding_mode="floor"))
row("same_numbers_other_shape", lambda m, e: (m + e.view(4, 1)) * (m + e.view(1, 4)))
row("same_sort_other_order", lambda m: m.sort(1).values - m.sort(1, descending=True).values)
row("signed_zeros_as_factors", lambda m: (1 / (m * 0.0)).tanh() - (1 / (m * -0.0)).tanh())
TINY = held("NCHW", -1e-13, 1e-13)
row("tiny_constants", lambda x, c, d: (x * c, x * d), c=TINY, d=TINY)
row(
    "tiny_constants_that_begin_alike",
    lambda x, c: (x * torch.cat([c[:2], c[2:]]), x * torch.cat([c[:2], -c[2:]])),
    c=TINY,
)

row = family.aiming_at(
    "const_elimination divide_to_multiply FoldConstant ConstPropPass "
    "iree-util-hoist-into-globals iree-consteval-jit-globals"
)
row("constant_chain", lambda m, l, k: m + (l.T @ k).tanh().cumsum(0))
row("constant_returned", lambda m, l: (m * 2, l.T * 2))
row(
    "constant_sliced_and_reshaped", lambda m, c: m + c[1, :, ::2, 1:3].reshape(4, 4), c=held("NCHW")
)
row("constant_broadcast", lambda m, e: m * e[:, None].expand(4, 4).exp())
row("constant_mask", lambda m, l: m.masked_fill(l > 0, 0.5))
row("constant_indices", lambda m, l: m[l.argmax(1)] * 2)
row("constant_cast", lambda m, l: m + (l * 4).int())
row("constant_half", lambda m, l: m + l.half().exp())
row("range_arithmetic", lambda m: m * (torch.arange(-3, 5, 2) // 2) + torch.arange(4) % 3)
row("range_as_frequencies", lambda m: m * (100 ** -(torch.arange(0, 8, 2) / 8)).cos())
row("over_huge_constant", lambda m: m * 1e37 / 3e38)
row("over_integer_constant", lambda m, l: m / l, l=held("WW", 1, 9, torch.int32))
row(
    "filled_then_compared", lambda m: m * (torch.full((4,), 2.5) > 2) + (torch.full((4,), -3) <= -3)
)
row("filled_then_divided", lambda m: m + torch.div(torch.full((4,), -7), 2, rounding_mode="floor"))
row(
    "filled_then_rounded",
    lambda m: m + torch.full((4,), 2.5).round() * torch.full((4,), -0.5).floor(),
)
row("filled_then_cast", lambda m: m + torch.full((4,), -2.7).int() + torch.full((4,), 0.5).bool())
row("filled_then_subtracted", lambda m: m + torch.rsub(torch.full((4,), 2.0), 5, alpha=3))
row("literal_sliced", lambda m: m + torch.tensor([[1.0, 2, 3, 4], [5, 6, 7, 8]]).T[:, 1])
row("literal_strided_slice", lambda m: m + torch.tensor([1.0, 2, 3, 4, 5, 6, 7, 8])[1::2])
row(
    "literal_joined_inside",
    lambda m: (
        m[:2] + torch.cat([torch.tensor([[1.0, 2], [3, 4]]), torch.tensor([[5.0, 6], [7, 8]])], 1)
    ),
)
row("literal_picked", lambda m: m + torch.tensor([1.0, 2, 3, 4]).index_select(0, torch.tensor([2])))

"""Matrix products with their biases, transposes, casts and neighbours."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ._operands import gain, given, held
from ._rows import Family, Function

family = Family("products")

row = family.aiming_at("fuse_matmul_weight_bias")
row("matmul_plus_bias", lambda m, l, e, tap: tap(m @ l) + e, "unequal exposed reused")
row("matmul_minus_bias", lambda m, l, e: m @ l - e)
row("bias_minus_matmul", lambda m, l, e: e - m @ l, "unequal")
row("weight_on_the_left_plus_bias", lambda m, l, e: l @ m + e, "unequal", l=held("HH"))
row("weight_on_the_left_plus_column", lambda m, l, e: l @ m + e, e=held("H1"))
row("matmul_plus_column", lambda m, l, e: m @ l + e, e=held("H1"))
row("matmul_plus_wider_bias", lambda m, l, e: m @ l + e, e=held("11W"))
row("matmul_transposed_weight_plus_bias", lambda m, l, e: m @ l.T + e)
row("batched_matmul_plus_bias", lambda s, l, e: s @ l + e, "unequal")
row("vector_matmul_plus_bias", lambda m, l, e: m @ l + e, m=given("W"))
row("matmul_shared_weight_two_biases", lambda m, n, l, e, b: (m @ l + e, n @ l - b))

row = family.aiming_at("fuse_linear_bias expand_dynamic_linear ConvertToLinearPass")
row("linear_plus_bias", lambda m, l, e, b, tap: tap(F.linear(m, l, e)) + b, "exposed reused given")
row("bias_minus_linear", lambda m, l, e, b: b - F.linear(m, l, e))
row("linear_plus_column", lambda m, l, e: F.linear(m, l) + e, e=held("H1"))
row("linear_plus_wider_bias", lambda m, l, e: F.linear(m, l) + e, e=held("111W"))
row("linear_plus_input", lambda m, n, l: F.linear(m, l) + n)
row("linear_plus_own_input", lambda m, l: F.linear(m, l) + m)
row("linear_given_bias", lambda s, l, e: F.linear(s, l, e).relu(), e=given("W"))
row("linear_times_gain", lambda m, l, e, g: F.linear(m, l, e) * g)
row("linear_linear", lambda s, l, k, e: F.linear(F.linear(s, l, e), k), "unequal")
row("linear_tied_weight", lambda m, l: F.linear(F.linear(m, l).tanh(), l.T))
row("linear_then_view", lambda m, l: F.linear(m, l).view(4, 2, 2).sum(1))
row("view_then_linear", lambda x, l: F.linear(x.view(16, 4, 4), l).view(x.shape))
row("addmm_transposed_weight", lambda m, l, e: torch.addmm(e, m, l.T), "unequal")
row("addmm_matrix_bias", lambda m, l, k: torch.addmm(k, m, l.T))
row("addmm_column_bias", lambda m, l, e: torch.addmm(e, m, l), e=held("H1"))
row("mm_unpermuted_weight", lambda m, l: torch.mm(m, l.permute(0, 1)))
row("mm_twice_transposed_weight", lambda m, l: torch.mm(m, l.T.T))
row("mm_weight_in_both_forms", lambda m, l: torch.mm(m, l) + F.linear(m, l))
row("mm_weight_also_added", lambda m, l: torch.mm(m, l) + l)
row("embedding_tied_to_linear", lambda i, l: F.linear(F.embedding(i, l), l))

row = family.aiming_at(
    "fuse_transpose_matmul iree-global-opt-propagate-linalg-transpose "
    "iree-global-opt-raise-special-ops RemoveNoopExpandCopyPass"
)
row("matmul_transposed_right", lambda x, y, tap: x @ tap(y.mT), "unequal exposed")
row("matmul_transposed_left", lambda x, y: x.mT @ y, "unequal")
row("matmul_transposed_both", lambda m, n: (m.T @ n.T).T)
row("matmul_with_own_transpose", lambda m: m @ m.T + m.T @ m)
row("matmul_batch_axes_swapped", lambda x, y: x.transpose(0, 1) @ y)
row("matmul_batch_and_row_swapped", lambda s, l: s.transpose(0, 1) @ l, "given")
row("matmul_all_axes_reversed", lambda x, y: x @ y.permute(3, 2, 1, 0))
row("matmul_then_permute", lambda x, y: (x @ y).permute(0, 2, 3, 1) + x)
row("matmul_transposed_vector", lambda m, n: m.T @ n, n=given("H"))
row("matmul_broadcast_batch", lambda x, y: x @ y.mT, "unequal", y=given("1CHW"))
row("matmul_of_expanded", lambda x, m: x @ m.expand(4, 4, 4, 4))
row("matmul_of_slices", lambda x, y: x[:, :, 1:, ::2] @ y[:, :, 1:3])
row("matmul_of_widened_halves", lambda m, n: m.half().float() @ n.half().float())
BYTES, UNSIGNED = given("HW", -128, 127, torch.int8), given("HW", 0, 255, torch.uint8)
row("matmul_of_widened_bytes", lambda m, n: m.int() @ n.int(), m=BYTES, n=BYTES)
row("matmul_of_widened_unsigned", lambda m, n: m.int() @ n.int(), m=UNSIGNED, n=BYTES)
row("matmul_of_widened_mask", lambda mask, m: mask.float() @ m)

row = family.aiming_at("FuseOps iree-dispatch-creation-form-dispatch-regions")
row("three_products_of_one_input", lambda m, l, k: (m @ l) * (m @ k) + m @ l.T, "given")
row("matmul_then_row_sum", lambda m, l: (y := m @ l) - y.sum(-1, keepdim=True), "unequal")
row("matmul_plus_own_transpose", lambda m, l: (y := m @ l) + y.T)
row("matmul_then_broadcast", lambda m, l, s: (m @ l) * s)
row("matmul_then_slice", lambda m, l: (m @ l)[1:, ::2].exp())
row("matmul_of_sum_of_weights", lambda m, l, k: m @ (l + k))
row("spelled_matmul", lambda m, n: (m[:, :, None] * n[None]).sum(1))
row("outer_product_reduced", lambda m, n: (m[:, None, :] * n[None]).amax(2))
row("one_hot_matmul", lambda i, l: F.one_hot(i, 4).float() @ l)
row("matmul_of_one_hot_on_the_right", lambda i, l: l @ F.one_hot(i, 4).float().T)


def attend(q: Tensor, k: Tensor, v: Tensor, scale: float, dim: int = -1) -> Tensor:
    return (q @ k.mT * scale).softmax(dim) @ v


row = family.aiming_at("ConvertToSDPAPass iree-global-opt-propagate-linalg-transpose")
attention: Function = F.scaled_dot_product_attention
row("spelled_attention", lambda x, y, z: attend(x, y, z, 0.5), "unequal")
row("attention_other_axis", lambda x, y, z: attend(x, y, z, 0.5, -2))
row("attention_negative_scale", lambda x, y, z: attend(x, y, z, -0.5))
row("attention_with_mask", lambda x, y, z, m: attention(x, y, z, m, scale=0.3))
row("attention_with_constant_mask", lambda x, y, z, l: attention(x, y, z, l))
row("attention_heads_moved", lambda x, y: attention(*[x.transpose(1, 2)] * 2, y.mT).transpose(1, 2))
row(
    "attention_then_heads_merged",
    lambda x, y: attention(x, y, y).transpose(1, 2).flatten(2),
    "unequal",
)
row(
    "attention_keys_shared_by_heads",
    lambda x, y: attention(x, *[y.expand_as(x)] * 2),
    y=given("N1HW"),
)
row(
    "attention_masked_by_infinity",
    lambda x, y: (x @ y.mT).masked_fill(torch.ones(4, 4).triu(1) > 0, -math.inf).softmax(-1) @ y,
)
row("attention_scaled_by_constant", lambda x, y, e: (x @ y.mT / e).softmax(-1) @ y, e=gain("W"))

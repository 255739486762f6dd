"""Activations that are fused into the operator before them, or recognised from their parts."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ._operands import gain, given, held
from ._rows import Family, Function, conv

family = Family("activations")
ROOT_2, TANH_SCALE = math.sqrt(2), math.sqrt(2 / math.pi)

row = family.aiming_at("FuseActivationPass merge_consecutive_relus FuseOps")
CLAMPS: dict[str, Function] = {
    "relu": torch.relu,
    "relu_relu": lambda x: x.relu().relu(),
    "relu_hardtanh": lambda x: F.hardtanh(x.relu()),
    "hardtanh_relu": lambda x: F.hardtanh(x).relu(),
    "narrow_then_wide_clamp": lambda x: F.hardtanh(F.hardtanh(x, -0.5, 0.5), -2, 2),
    "clamps_apart": lambda x: x.clamp(max=-0.5).clamp(min=0.25) + x,
}


def _after_each_operator(name: str, clamp: Function) -> None:
    vary = "exposed reused" * (name == "relu")
    row(f"conv_{name}", lambda x, w, b, tap: clamp(tap(conv(x, w, b))), vary)
    row(f"linear_{name}", lambda m, l, e, tap: clamp(tap(F.linear(m, l, e))), vary)
    row(f"add_{name}", lambda m, n, tap: clamp(tap(m + n)), vary)


for kind, function in CLAMPS.items():
    _after_each_operator(kind, function)
row("sub_relu6", lambda m, n: F.relu6(m * 3 - n))
row("mul_hardtanh_one_bound", lambda m, n: torch.ops.aten.hardtanh(m * n, -0.25))
row("div_relu", lambda m, e: (m / e).relu(), e=gain("W"))
row("add_alpha_relu", lambda m, n: torch.add(m, n, alpha=-2).relu())
row("matmul_relu", lambda m, l: (m @ l).relu(), "given")
row("transposed_conv_relu", lambda x, w: F.conv_transpose2d(x, w).relu())
row("conv1d_hardtanh", lambda s, w: F.hardtanh(F.conv1d(s, w)), w=held("CC3"))
row("pool_relu", lambda x: F.avg_pool2d(x, 2).relu())
row("add_clone_relu", lambda m, n: ((y := m + n).clone().relu(), y))
row("add_relu_add", lambda m, n: ((m + n).relu() - n).relu())


def gelu(x: Tensor, root: float = ROOT_2, one: float = 1, half: float = 0.5) -> Tensor:
    return x * half * (one + torch.erf(x / root))


def tanh_gelu(
    x: Tensor, cubic: float = 0.044715, scale: float = TANH_SCALE, power: float = 3
) -> Tensor:
    return 0.5 * x * (1 + torch.tanh(scale * (x + cubic * x**power)))


row = family.aiming_at("fuse_gelu_exact")
row("spelled_gelu", lambda x: gelu(x))
row("gelu_nearly_root_2", lambda x: gelu(x, root=1.4135))
row("gelu_nearly_one", lambda x: gelu(x, one=1.0008))
row("gelu_nearly_half", lambda x: gelu(x, half=0.5008))
row("gelu_halved_last", lambda x, tap: x * (1 + tap(torch.erf(x / ROOT_2))) * 0.5, "exposed reused")
row("gelu_of_two_inputs", lambda x, y: y * 0.5 * (1 + torch.erf(x / ROOT_2)))
row("gelu_minus", lambda x: x * 0.5 * (1 - torch.erf(x / ROOT_2)))
row("gelu_half_shared", lambda x: (h := x * 0.5) * (1 + torch.erf(x / ROOT_2)) + h)

row = family.aiming_at("fuse_gelu_tanh_approximation")
row("spelled_tanh_gelu", lambda x: tanh_gelu(x))
row("tanh_gelu_nearly_cubic", lambda x: tanh_gelu(x, cubic=0.044))
row("tanh_gelu_nearly_scale", lambda x: tanh_gelu(x, scale=0.797))
row("tanh_gelu_square", lambda x: tanh_gelu(x, power=2))
row(
    "tanh_gelu_of_two_inputs",
    lambda x, y: 0.5 * x * (1 + torch.tanh(TANH_SCALE * (y + 0.044715 * x**3))),
)

row = family.aiming_at("fuse_leaky_relu")
row("spelled_leaky_relu", lambda x, tap: torch.maximum(x, tap(x * 0.2)), "exposed reused")
row("leaky_relu_steep", lambda x: torch.maximum(x * 1.5, x))
row("leaky_relu_just_over_one", lambda x: torch.maximum(x * 1.0008, x))
row("leaky_relu_just_below_zero", lambda x: torch.maximum(x * -0.0008, x))
row("leaky_relu_by_minimum", lambda x: torch.minimum(x, x * 0.2))
row("leaky_relu_of_two_inputs", lambda x, y: torch.maximum(x, y * 0.2))
row("leaky_relu_by_channel", lambda x, c: torch.maximum(x, x * c), c=held("1C11", 0.1, 0.9))
row("leaky_relu_wider_slope", lambda m, c: torch.maximum(m, m * c), c=held("111", 0.1, 0.9))

row = family.aiming_at("fuse_prelu prelu_to_lrelu")
row("spelled_prelu", lambda x, c: x.relu() + (x * -1).relu() * c, "unequal given")
row("prelu_along_width", lambda x, e: x.relu() + (x * -1).relu() * e)
row("prelu_nearly_negated", lambda x, c: x.relu() + (x * -1.0008).relu() * c)
row("prelu_of_two_inputs", lambda x, y, c: y.relu() + (x * -1).relu() * c)
row("prelu_after_permute", lambda x, e: (y := x.permute(0, 2, 3, 1)).relu() + (y * -1).relu() * e)
row("prelu_equal_slopes", lambda x: F.prelu(x, torch.full((4,), 0.25)))

row = family.aiming_at("fuse_activation_silu fuse_pow2_sqrt")
row("spelled_silu", lambda x, tap: x * tap(x.sigmoid()), "exposed reused")
row("silu_of_two_inputs", lambda x, y: y * x.sigmoid())
row("sigmoid_squared", lambda x: (y := x.sigmoid()) * y)
row("root_of_square", lambda x: (x**2).sqrt())
row("square_of_root", lambda x: x.sqrt() ** 2, x=given("NCHW", 0.1, 4))
row("root_of_product", lambda x: (x * x).sqrt())
row("root_of_fourth_power", lambda x: (x**4).sqrt())
row("power_of_power", lambda x: (x**2) ** 0.5)
row("log_of_exp", lambda x: x.exp().log() + 1)
row("spelled_hardswish", lambda x: x * F.relu6(x + 3) / 6)
row("hardswish_other_bound", lambda x: x * (x + 3).clamp(0, 5) / 6)

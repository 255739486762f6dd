"""Activation functions. Several need a float64 formula without PyTorch's cancellation."""

import math
from functools import partial
from typing import Any

import mpmath as mp
import torch
import torch.nn.functional as F
from torch import Tensor

from ._rows import of_one_float

row = partial(of_one_float, "activations")
SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805
SOFTPLUS_THRESHOLD = 20


def sigmoid(x: Any) -> Any:
    return 1 / (1 + mp.exp(-x))


def elu(x: Any, alpha: float = 1.0) -> Any:
    return x if x > 0 else alpha * mp.expm1(x)


def softplus(x: Any) -> Any:
    return mp.log1p(mp.exp(x))


def hardsigmoid(x: Any) -> Any:
    return mp.mpf(min(max(x + 3, 0), 6)) / 6


def twice_gelu_angle(x: Any) -> Any:
    """(1 + tanh(a)) / 2 is sigmoid(2a)."""
    return math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)


def tanhshrink(x: Tensor) -> Tensor:
    square = x * x
    series = x * square * (1 / 3 - square * (2 / 15 - square * (17 / 315 - square * 62 / 2835)))
    return torch.where(x.abs() < 2**-5, series, x - x.tanh())


row("relu", torch.relu)
row("relu6", F.relu6)
row("hardtanh", F.hardtanh)
row("hardshrink", F.hardshrink)
row("threshold", lambda x: F.threshold(x, 0.5, -7.0))
row("clamp", lambda x: x.clamp(-2, 3))

row("leaky_relu", F.leaky_relu, lambda x: x if x > 0 else 0.01 * x)
row("softshrink", F.softshrink, lambda x: mp.sign(x) * max(abs(x) - 0.5, 0))
row("hardsigmoid", F.hardsigmoid, hardsigmoid)
row("hardswish", F.hardswish, lambda x: x * hardsigmoid(x))
row("softsign", F.softsign, lambda x: x / (1 + abs(x)))
row("tanhshrink", F.tanhshrink, lambda x: x - mp.tanh(x), in_float64=tanhshrink)

row("elu", F.elu, elu)
row("selu", F.selu, lambda x: SELU_SCALE * elu(x, SELU_ALPHA))
row("celu", lambda x: F.celu(x, 2.0), lambda x: 2 * elu(x / 2))
row("sigmoid", torch.sigmoid, sigmoid)
row("silu", F.silu, lambda x: x * sigmoid(x))
row("mish", F.mish, lambda x: x * mp.tanh(softplus(x)))
row("softplus", F.softplus, lambda x: x if x > SOFTPLUS_THRESHOLD else softplus(x))
row("log_sigmoid", F.logsigmoid, lambda x: -softplus(-x))
row(
    "gelu",
    F.gelu,
    lambda x: x * mp.erfc(-x / mp.sqrt(2)) / 2,
    in_float64=lambda x: x * torch.erfc(-x / math.sqrt(2)) / 2,
)
row(
    "gelu_tanh",
    lambda x: F.gelu(x, approximate="tanh"),
    lambda x: x * sigmoid(twice_gelu_angle(x)),
    in_float64=lambda x: x * torch.sigmoid(twice_gelu_angle(x)),
)

"""Mathematical functions of one operand, with their definitions in mpmath."""

import math
from functools import partial

import mpmath as mp
import torch
from torch import Tensor

from ._rows import of_one_float

row = partial(of_one_float, "unary")
POSITIVE, UNIT = (0, math.inf), (-1, 1)


def logit(x: Tensor) -> Tensor:
    """Near 1/2 the quotient's rounding would be most of its logarithm."""
    return torch.where(x > 0.25, 2 * torch.atanh(2 * x - 1), torch.logit(x))


def sinc(x: Tensor) -> Tensor:
    """pi * x is rounded, so the nearest whole number is taken away first."""
    whole = x.round()
    sine = torch.sin(math.pi * (x - whole)) * (1 - 2 * (whole % 2))
    return torch.where(x == 0, 1.0, sine / (math.pi * x))


for name in ("abs", "neg", "sign", "ceil", "floor", "round", "trunc", "frac", "nan_to_num"):
    row(name, getattr(torch, name))
for name in ("isnan", "isinf", "isfinite", "logical_not"):
    row(name, getattr(torch, name))

row("square", torch.square, lambda x: x * x)
row("reciprocal", torch.reciprocal, lambda x: 1 / x)
row("sqrt", torch.sqrt, mp.sqrt, domain=POSITIVE)
row("rsqrt", torch.rsqrt, lambda x: 1 / mp.sqrt(x), domain=POSITIVE)
row("exp", torch.exp, mp.exp)
row("exp2", torch.exp2, lambda x: 2**x)
row("expm1", torch.expm1, mp.expm1)
row("log", torch.log, mp.log, domain=POSITIVE)
row("log2", torch.log2, lambda x: mp.log(x, 2), domain=POSITIVE)
row("log10", torch.log10, mp.log10, domain=POSITIVE)
row("log1p", torch.log1p, mp.log1p, domain=(-1, math.inf))
row("logit", torch.logit, lambda x: mp.log(x / (1 - x)), in_float64=logit, domain=(0, 1))
row("erf", torch.erf, mp.erf)
row("erfc", torch.erfc, mp.erfc)
row("erfinv", torch.erfinv, mp.erfinv, domain=UNIT)

for name in ("sin", "cos", "tan", "atan", "sinh", "cosh", "tanh", "asinh"):
    row(name, getattr(torch, name), getattr(mp, name))
for name in ("asin", "acos", "atanh"):
    row(name, getattr(torch, name), getattr(mp, name), domain=UNIT)
row("acosh", torch.acosh, mp.acosh, domain=(1, math.inf))
row("sinc", torch.sinc, mp.sincpi, in_float64=sinc)

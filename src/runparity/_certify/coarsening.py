"""Drops the digits of a sweep's references that no verdict or printed figure needs."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from runparity._judge.expected import Expected

_FLOAT64_DIGITS = 52
# Beyond those of the dtype. They give errors to a hundredth of a ULP.
_EXTRA_DIGITS = 8
# These move an allowance by less than 1%.
_ALLOWANCE_DIGITS = 6


def coarsened(expected: Expected) -> Expected:
    dtype = expected.eager.dtype
    if not dtype.is_floating_point:
        return expected
    digits = round(-math.log2(torch.finfo(dtype).eps)) + _EXTRA_DIGITS
    return replace(
        expected,
        true=_to_odd(expected.true, digits),
        exact=_to_odd(expected.exact, digits),
        noise=_to_nearest(expected.noise, _ALLOWANCE_DIGITS),
        slack=_to_nearest(expected.slack, _ALLOWANCE_DIGITS),
    )


def _to_odd(values: Tensor | None, digits: int) -> Tensor | None:
    """An inexact value never lands on a tie, so it still rounds as the whole one does."""
    if values is None:
        return None
    bits, step = values.double().view(torch.int64), 1 << (_FLOAT64_DIGITS - digits)
    kept = bits & -step
    return torch.where(kept == bits, kept, kept | step).view(torch.float64)


def _to_nearest(values: Tensor | None, digits: int) -> Tensor | None:
    if values is None:
        return None
    bits, step = values.double().view(torch.int64), 1 << (_FLOAT64_DIGITS - digits)
    return ((bits + step // 2) & -step).view(torch.float64)

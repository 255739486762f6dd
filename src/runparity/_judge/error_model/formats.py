"""The arithmetic that an honest runtime may use for one operator."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

# The deviation of one rounding to nearest, in units of the largest relative error it can make.
ROUNDING = 0.5


@dataclass(frozen=True)
class Format:
    """Results have the digits of one dtype and the range of another, usually the same one."""

    digits: torch.dtype
    unit: float
    smallest_normal: float
    smallest: float
    largest: float
    flushes: bool
    # Whether the runner declared that it computes in less than the program asks for.
    narrowed: bool
    # Whether a value that only the declared type cannot hold may become anything.
    may_overflow: bool

    @property
    def ulp(self) -> float:
        return 2 * self.unit

    @property
    def is_half(self) -> bool:
        return self.digits.itemsize < 4

    @property
    def accumulator(self) -> Format:
        """Half-precision sums accumulate in float32, as PyTorch's do."""
        return Arithmetic(None, self.flushes).format(torch.float32) if self.is_half else self

    def rounded(self, tensor: Tensor) -> Tensor:
        """What the runner would hold in place of a floating tensor."""
        held = tensor
        if tensor.dtype.itemsize > self.digits.itemsize:
            held = tensor.to(self.digits).to(tensor.dtype)
            if not self.narrowed:
                in_range = held.isfinite() & (held.abs() >= torch.finfo(self.digits).tiny)
                held = torch.where(in_range, held, tensor)
            elif not self.may_overflow:
                held = torch.where(held.isfinite(), held, tensor)
        return held * (held.abs() >= self.smallest_normal) if self.flushes else held


@dataclass(frozen=True)
class Arithmetic:
    """What the runner declared, and whether that excuses an overflow."""

    compute_dtype: torch.dtype | None
    flushes: bool
    excuses_overflow: bool = True

    @property
    def is_plain(self) -> bool:
        return self.compute_dtype is None and not self.flushes

    def format(self, dtype: torch.dtype, within: torch.dtype | None = None) -> Format:
        """`within` is the dtype of an enclosing composite, which need not widen as PyTorch does."""
        return _format(self, dtype.to_real(), within)


@cache
def _format(arithmetic: Arithmetic, dtype: torch.dtype, within: torch.dtype | None) -> Format:
    declared = arithmetic.compute_dtype
    narrowed = declared is not None and torch.finfo(declared).eps > torch.finfo(dtype).eps
    digits = span = declared if declared is not None and narrowed else dtype
    if within is not None and within.itemsize < digits.itemsize:
        digits = within
    limits = torch.finfo(span)
    # A float64 reference errs as much as the runtime that it judges.
    unit = torch.finfo(digits).eps / (1 if digits == torch.float64 else 2)
    smallest = limits.tiny * limits.eps
    flushes, may_overflow = arithmetic.flushes, narrowed and arithmetic.excuses_overflow
    return Format(digits, unit, limits.tiny, smallest, limits.max, flushes, narrowed, may_overflow)


def is_inexact(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex


def is_dense_float(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and value.layout == torch.strided


def widened(tensor: Tensor) -> Tensor:
    if not is_inexact(tensor.dtype):
        return tensor
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)

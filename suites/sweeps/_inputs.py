"""The inputs of the sweeps. All follow from rules, so they are the same on every machine."""

import functools
import math
from collections.abc import Iterator
from fractions import Fraction

import mpmath
import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from runparity import Rng, Sweep

Bits = npt.NDArray[np.uint32]

PARTS = 32
_BLOCK = 2**20
_SAMPLE_BITS = 24
_TAIL_SAMPLE_BITS = 12
_SIGN = 0x8000_0000
_PAIRS = 2**14
# Zeros, poles and thresholds of the functions, and where their results leave a dtype's range.
_LANDMARKS = (
    *(0, 0.125, 0.5, 1, 1.5, 2, 3, 6, 9, 10, 20, 2**23, 2**24, math.inf),
    *(2.0**-149, 2.0**-126, 2.0**-25, 2.0**-14, 65504, 65520, 126, 128, 149, 150),
    *(power * math.log(2) for power in (24, 126, 127, 128, 129, 149, 150)),
)


def spread(*, for_tails: bool = False) -> Iterator[Tensor]:
    """The hard cases of float32, then one value from each of many equal runs of bit patterns."""
    bits = _TAIL_SAMPLE_BITS if for_tails else _SAMPLE_BITS
    hard = _hard_cases(for_tails)
    yield _floats(hard[_sampled(hard >> np.uint32(32 - bits), bits) != hard])
    for start in range(0, 2**bits, _BLOCK):
        yield _floats(
            _sampled(np.arange(start, min(start + _BLOCK, 2**bits), dtype=np.uint32), bits)
        )


def part(number: int) -> Iterator[Tensor]:
    """Its blocks are spread over all the exponents, so that each part is a fair sample too."""
    for start in range(number * _BLOCK, 2**32, PARTS * _BLOCK):
        yield _floats(np.arange(_BLOCK, dtype=np.uint32) + np.uint32(start))


def every_pair(dtype: torch.dtype) -> tuple[Tensor, ...]:
    return torch.cartesian_prod(Sweep.every(dtype), Sweep.every(dtype)).T.contiguous().unbind()


def float_pairs(dtype: torch.dtype) -> tuple[Tensor, ...]:
    """A grid of edge values, then pairs of ordinary size, then pairs of any size."""
    form, rng = torch.finfo(dtype), Rng(0)
    sizes = [0, form.tiny * form.eps, form.tiny * (1 - form.eps), form.tiny, form.tiny**0.5]
    sizes += [form.eps / 2, form.eps, 0.1, 1 / 3, 0.5, 1 - form.eps / 2, 1, 1 + form.eps, 1.5, 2]
    sizes += [2.5, 3, math.pi, 7, 10, 100, 1 / form.eps, form.max**0.5, form.max / 2, form.max]
    edges = [*sizes, math.inf, *(-size for size in sizes), -math.inf, -0.0, math.nan]
    whole = torch.int32 if dtype == torch.float32 else torch.int16
    values, limit = torch.tensor(edges).to(dtype).view(whole), 2 ** (form.bits - 1)
    count = (_PAIRS - len(edges) ** 2) // 2
    ordinary = rng.uniform(count, 2, low=-8, high=8).to(dtype).view(whole)
    anything = rng.integers(count, 2, low=-limit, high=limit).to(whole)
    pairs = torch.cat([torch.cartesian_prod(values, values), ordinary, anything])
    return torch.from_numpy(np.unique(pairs.numpy(), axis=0).T.copy()).view(dtype).unbind()


def _floats(bits: Bits) -> Tensor:
    return torch.from_numpy(bits.view(np.float32))


def _sampled(runs: Bits, bits: int) -> Bits:
    """Fibonacci hashing varies the last digits, which a fixed stride would leave at zero."""
    last = (runs * np.uint32(0x9E37_79B9)) >> np.uint32(bits)
    sampled: Bits = (runs << np.uint32(32 - bits)) | last
    return sampled


@functools.cache
def _hard_cases(is_brief: bool) -> Bits:
    quarter_turns = np.arange(1, 64 if is_brief else 4096) * math.pi / 2
    halves, powers = np.arange(0.5, 64, 0.5), 2.0 ** np.arange(-149, 128)
    near = [
        _around(_LANDMARKS, 8 if is_brief else 256),
        _around([*quarter_turns, *halves, *powers, *_nearest_quarter_turns()], 2 - is_brief),
    ]
    sizes = np.unique(np.concatenate(near))
    return np.concatenate([sizes, sizes | np.uint32(_SIGN)])


def _around(values: npt.ArrayLike, reach: int) -> Bits:
    centres = np.asarray(values, np.float32).view(np.uint32).astype(np.int64)
    near: Bits = np.add.outer(centres, np.arange(-reach, reach + 1)).clip(0).astype(np.uint32)
    return near.ravel()


def _nearest_quarter_turns() -> Iterator[float]:
    """For each exponent, a float32 that is very near a multiple of pi/2: by continued fractions."""
    with mpmath.workprec(320):
        turns_per_unit = Fraction(int(2 / mpmath.pi * 2**300), 2**300)
    for power in range(-23, 105):
        turns = turns_per_unit * Fraction(2) ** power % 1
        yield turns.limit_denominator(2**24 - 1).denominator * 2.0**power

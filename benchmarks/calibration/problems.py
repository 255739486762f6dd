"""How a calibration problem is written, and kernels that several problems share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch

F64, F32, F16, BF16 = torch.float64, torch.float32, torch.float16, torch.bfloat16
WIDE, HALVES = (F64, F32), (F16, BF16)
USUAL, ALL = (F32, *HALVES), (*WIDE, *HALVES)


@dataclass
class Variant:
    """Another implementation. It is honest if `kinds`, the verdicts it deserves, is empty."""

    name: str
    function: Callable
    kinds: Sequence[str]
    dtypes: Sequence[torch.dtype] | None
    declares: dict


def honest(name, function, dtypes=None, **declares):
    return Variant(name, function, (), dtypes, declares)


def wrong(name, function, dtypes=None, **declares):
    return Variant(name, function, ("values",), dtypes, declares)


def imprecise(name, function, dtypes=None, **declares):
    return Variant(name, function, ("precision",), dtypes, declares)


def faulty(name, function, dtypes=None, **declares):
    """A fault so near to rounding, or a loss of digits so great, that either kind is fair."""
    return Variant(name, function, ("values", "precision"), dtypes, declares)


def special(name, function, dtypes=None, **declares):
    return Variant(name, function, ("special-values",), dtypes, declares)


@dataclass
class Problem:
    """`draw` makes float64 or integer inputs from an Rng; the floating ones are then cast.

    With several `calls`, functions are factories, so that each run starts with fresh state.
    """

    name: str
    function: Callable
    draw: Callable
    dtypes: Sequence[torch.dtype]
    variants: Sequence[Variant] = field(default_factory=list)
    calls: int = 1


def normal(*shapes, mean=0.0, std=1.0):
    return lambda rng: [rng.normal(*shape, mean=mean, std=std, dtype=F64) for shape in shapes]


def uniform(*shapes, low=0.0, high=1.0):
    return lambda rng: [rng.uniform(*shape, low=low, high=high, dtype=F64) for shape in shapes]


def fixed(*rows):
    return lambda rng: [torch.tensor(row, dtype=F64) for row in rows]


def computed_in(dtype, function):
    def run(*inputs):
        result = function(*(x.to(dtype) if x.is_floating_point() else x for x in inputs))
        return result.to(inputs[0].dtype) if result.is_floating_point() else result

    return run


def widened(x):
    """To the type that sums accumulate in."""
    return x.to(torch.promote_types(x.dtype, F32))


def in_order(terms):
    """Add along the last axis from left to right, in the accumulator's type."""
    return torch.from_numpy(widened(terms).numpy().cumsum(-1)[..., -1].copy())


def in_own_type(terms):
    total = torch.zeros_like(terms[..., 0])
    for term in terms.unbind(-1):
        total += term
    return total


def products(a, b):
    return widened(a)[:, None, :] * widened(b).T


def ulps_off(y, count):
    """Move away from zero, or towards it for a negative count."""
    bits = {2: torch.int16, 4: torch.int32, 8: torch.int64}[y.dtype.itemsize]
    return torch.where(y == 0, y, (y.view(bits) + count).view(y.dtype))


def truncated(exact, dtype):
    nearest = exact.to(dtype)
    return torch.where(nearest.double().abs() > exact.abs(), ulps_off(nearest, -1), nearest)


def tf32(x):
    return ((x.contiguous().view(torch.int32) + 0x1000) & ~0x1FFF).view(F32)


def flushed(x):
    return x * (x.abs() >= torch.finfo(x.dtype).tiny)


def with_one_changed(y, change):
    """Change the element of median size."""
    flat = y.flatten().clone()
    at = flat.abs().median(0).indices
    flat[at] = change(flat[at])
    return flat.view_as(y)

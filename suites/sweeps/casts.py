"""Casts between the types of up to 16 bits, and from float32 to the two half types."""

from typing import Any

import torch
from torch import Tensor

from runparity import Sweep

from ._rows import Function, declare, of_one_float

NARROW = ("float16", "bfloat16", "int16", "int8", "uint8", "bool")


def cast(target: torch.dtype) -> Function:
    return lambda x: x.to(target)


def defined_inputs(source: torch.dtype, target: torch.dtype) -> Tensor:
    """A float that does not fit an integer type has no defined result. An integer wraps."""
    values = Sweep.every(source)
    if not source.is_floating_point or target.is_floating_point or target == torch.bool:
        return values
    whole, limits = values.double().trunc(), torch.iinfo(target)
    return values[(whole >= limits.min) & (whole <= limits.max)]


def declare_casts_to(name: str) -> None:
    target = getattr(torch, name)

    def how(source: torch.dtype, _: bool) -> dict[str, Any]:
        values = defined_inputs(source, target)
        truth = torch.clone if target.is_floating_point else None
        return {"inputs": lambda: [values], "possible": len(values), "in_float64": truth}

    declare(f"to_{name}", "casts", cast(target), [each for each in NARROW if each != name], how)


for name in NARROW:
    declare_casts_to(name)
for name in NARROW[:2]:
    narrow = cast(getattr(torch, name))
    of_one_float("casts", f"narrow_to_{name}", narrow, in_float64=torch.clone, on=["float32"])

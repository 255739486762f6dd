"""Brings a sample's tensors to the dtype and rank that the model takes, and says so."""

import torch

from runparity._base.dtypes import spell_dtype
from runparity._cases.instances import weights_of
from runparity._check.model import Model, Slot


def converted(tensor: torch.Tensor, slot: Slot, model: Model) -> torch.Tensor:
    """A tensor that would lose a value keeps its dtype, and so does not fit."""
    if slot.shape and tensor.dim() == len(slot.shape) - 1 and slot.takes_one_row:
        model.note(f"{slot.name} was given a batch axis")
        tensor = tensor[None]
    if model.dtype and slot.dtype in (None, model.dtype) and tensor.dtype in model.converts:
        return tensor.to(model.dtype)
    wanted = slot.dtype or (_weights_dtype(model) if tensor.dtype == torch.float64 else None)
    if wanted is None or wanted == tensor.dtype or loss(tensor, wanted):
        return tensor
    before, after = spell_dtype(tensor.dtype), spell_dtype(wanted)
    model.note(f"{slot.name} was converted from {before} to {after}")
    return tensor.to(wanted)


def loss(tensor: torch.Tensor, dtype: torch.dtype) -> str:
    """What converting would spoil, if anything. Only a float may be rounded."""
    if tensor.is_complex() != dtype.is_complex:
        return "only one of them is complex"
    new = tensor.to(dtype)
    if tensor.is_complex() or (tensor.is_floating_point() and dtype.is_floating_point):
        changed = tensor.isfinite() & ~new.isfinite()
    else:
        changed = (new.to(tensor.dtype) != tensor) | (new.double() != tensor.double())
    return f"converting would change {tensor[changed][0].item()!r}" if changed.any() else ""


def _weights_dtype(model: Model) -> torch.dtype | None:
    weights = weights_of(model.module)
    return next((weight.dtype for weight in weights if weight.is_floating_point()), None)

"""Holds the files of --inputs against what the model expects."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from runparity._api.cases import Vector
from runparity._base.dtypes import spell_dtype
from runparity._base.errors import UsageError
from runparity._check.model import Model, Size, Slot, Tensors, slot_of
from runparity._check.tensor_files import are_unnamed, read_tensors


def vectors_from(files: Sequence[Path], model: Model) -> list[Vector]:
    """One vector for each file, named after it."""
    fitted = [_fit(read_tensors(file), model, file) for file in files]
    if model.settings.get("dynamic_shapes") is None:
        for file, tensors in zip(files, fitted, strict=True):
            if describe(tensors) != describe(fitted[0]):
                raise UsageError(
                    f"{file} has {describe(tensors)}. Expected what {files[0].name} has, since "
                    f"the files share one compiled program: {describe(fitted[0])}."
                )
    vectors = list(model.examples[: model.keeps_example])
    for file, tensors in zip(files, fitted, strict=True):
        name = file.stem
        while name in (vector.name for vector in vectors):
            name += "+"
        vectors.append(Vector(name, model.arrange(tensors)))
    return vectors


def describe(tensors: Tensors) -> str:
    return ", ".join(str(slot_of(name, tensor)) for name, tensor in tensors.items())


def _fit(given: Tensors, model: Model, file: Path) -> Tensors:
    slots = [Slot(name) for name in given] if model.slots is None else model.slots
    named = _by_slot(given, slots)
    if model.takes_other_names and not are_unnamed(given):
        slots = [*slots, *(Slot(name) for name in named if all(s.name != name for s in slots))]
    tensors = {s.name: _converted(named[s.name], s, model) for s in slots if s.name in named}
    known = {slot.name for slot in slots}
    problems = [f"the model has no input {name}" for name in named if name not in known]
    problems += [f"{s.name} is missing" for s in slots if s.name not in named and not s.optional]
    sizes: dict[str, int] = {}
    for slot in slots:
        if slot.name in tensors:
            problems += _misfits(tensors[slot.name], slot, sizes)
    if problems:
        raise UsageError(
            f"{file}: {'; '.join(problems)}.\n"
            f"  expected  {', '.join(map(str, slots)) or 'no tensor'}\n"
            f"  found     {describe(given)}"
        )
    return tensors


def _by_slot(given: Tensors, slots: Sequence[Slot]) -> Tensors:
    names = [slot.name for slot in slots]
    if are_unnamed(given) and not given.keys() <= {*names}:
        ordered = sorted(given, key=lambda name: int(name.removeprefix("arr_")))
        return {names[i] if i < len(names) else key: given[key] for i, key in enumerate(ordered)}
    free = {name.lower(): name for name in names if name not in given}
    return {
        name if name in names else free.pop(name.lower(), name): tensor
        for name, tensor in given.items()
    }


def _converted(tensor: torch.Tensor, slot: Slot, model: Model) -> torch.Tensor:
    if model.dtype and slot.dtype in (None, model.dtype) and tensor.dtype in model.converts:
        return tensor.to(model.dtype)
    return tensor


def _misfits(tensor: torch.Tensor, slot: Slot, sizes: dict[str, int]) -> Iterator[str]:
    if slot.dtype not in (None, tensor.dtype):
        yield f"{slot.name} is {spell_dtype(tensor.dtype)}, not {spell_dtype(slot.dtype)}"
    elif slot.choices and (outside := tensor[(tensor < 0) | (tensor >= slot.choices)]).numel():
        yield f"{slot.name} holds {outside[0].item()}, outside 0..{slot.choices - 1}"
    if slot.shape is None:
        return
    if tensor.dim() != len(slot.shape):
        yield f"{slot.name} has rank {tensor.dim()}, not {len(slot.shape)}"
        return
    for axis, (size, wanted) in enumerate(zip(tensor.shape, slot.shape, strict=True)):
        if isinstance(wanted, Size) and wanted.allows(size):
            wanted = sizes.setdefault(wanted.name, size)
        if size != wanted and not slot.resizable:
            yield f"dimension {axis} of {slot.name} is {size}, not {wanted}"

"""Holds the samples of --inputs against what the model expects."""

from collections.abc import Iterable, Iterator, Sequence

import torch

from runparity._api.cases import Vector
from runparity._base.dtypes import spell_dtype
from runparity._base.errors import UsageError
from runparity._check.conversion import converted, loss
from runparity._check.folders import MAX_SAMPLES, TOO_MANY
from runparity._check.model import Model, Sample, Size, Slot, Tensors, slot_of
from runparity._check.tensor_files import are_unnamed
from runparity._workers.specs import Found


def vectors_from(
    samples: Iterable[Sample], model: Model, batch: int = 0, files: Sequence[Found] = ()
) -> Iterator[Vector]:
    """One vector for each sample, named after it. A loader's batches are brought to `batch`."""
    examples = model.examples[: model.keeps_example and not files]
    yield from examples
    names, is_declared = (
        {v.name for v in examples},
        model.settings.get("dynamic_shapes") is not None,
    )
    is_dynamic = is_declared or bool(files)
    first: tuple[str, str] | None = None
    is_batched = batch or not is_dynamic or any(found.inputs is None for found in files)
    for sample in _filled(_split(samples, model, batch), model, batch) if is_batched else samples:
        tensors = _fit(sample, model)
        first = first or (sample.place.rpartition("/")[2], describe(tensors))
        if not is_dynamic and describe(tensors) != first[1]:
            raise UsageError(
                f"{sample.place} has {describe(tensors)}. Expected what {first[0]} has, since "
                f"the samples share one compiled program: {first[1]}."
            )
        name = sample.name
        while name in names:
            name += "+"
        names.add(name)
        if len(names) > MAX_SAMPLES:
            raise UsageError(TOO_MANY)
        vector = Vector(name, model.arrange(tensors))
        vector.counted = padding_of(tensors, sample.counted)
        yield vector


def _split(samples: Iterable[Sample], model: Model, size: int) -> Iterator[Sample]:
    for sample in samples:
        if not 0 < size < (count := sample.rows):
            yield sample
            continue
        model.note(f"batches were split, since the artifact takes {size} at once")
        for start in range(0, count, size):
            tensors = {
                n: t[start : start + size] if t.dim() else t for n, t in sample.tensors.items()
            }
            yield sample._replace(name=f"{sample.name}.{start}", tensors=tensors)


def _filled(samples: Iterable[Sample], model: Model, size: int) -> Iterator[Sample]:
    """A loader's last batch is short, so its rows are repeated. The copies count in no figure."""
    for sample in samples:
        if 0 < (count := sample.rows) < (size := size or count):
            model.note(f"{sample.place} was filled up to {size} rows, with copies of its own")
            order = torch.arange(size)
            tensors = {n: t[order % count] if t.dim() else t for n, t in sample.tensors.items()}
            sample = sample._replace(tensors=tensors, counted=order < count)
        yield sample


def padding_of(tensors: Tensors, counted: torch.Tensor | None = None) -> torch.Tensor | None:
    """The `counted` of a vector: the tokens of its mask, in the rows that count."""
    mask = tensors.get("attention_mask")
    if mask is None or mask.dim() != 2 or "decoder_input_ids" in tensors:
        return counted
    return (mask != 0) if counted is None else (mask != 0) & counted.reshape(len(mask), -1)


def describe(tensors: Tensors) -> str:
    return ", ".join(str(slot_of(name, tensor)) for name, tensor in tensors.items())


def _fit(sample: Sample, model: Model) -> Tensors:
    given = sample.tensors
    slots = [Slot(name) for name in given] if model.slots is None else model.slots
    named = _by_slot(given, slots)
    if model.takes_other_names and not are_unnamed(given):
        slots = [*slots, *(Slot(name) for name in named if all(s.name != name for s in slots))]
    tensors = {s.name: converted(named[s.name], s, model) for s in slots if s.name in named}
    known = {slot.name for slot in slots}
    problems = [f"the model has no input {name}" for name in named if name not in known]
    if (
        sample.is_batch
        and problems
        and all(s.optional or s.name in named for s in slots)
        and tensors
    ):
        others = ", ".join(name.replace("arr_", "item ") for name in named if name not in known)
        model.note(f"{others} of each batch is no input of the model, and was left out")
        problems = []
    problems += [f"{s.name} is missing" for s in slots if s.name not in named and not s.optional]
    sizes: dict[str, int] = {}
    for slot in slots:
        if slot.name in tensors:
            problems += _misfits(tensors[slot.name], slot, sizes)
    if problems:
        raise UsageError(
            f"{sample.place}: {'; '.join(problems)}.\n"
            f"  expected  {', '.join(map(str, slots)) or 'no tensor'}\n"
            f"  found     {describe(given)}"
            + "\nSave just the model's inputs, under their names or without names."
            * (not named.keys() <= known)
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


def _misfits(tensor: torch.Tensor, slot: Slot, sizes: dict[str, int]) -> Iterator[str]:
    if slot.dtype not in (None, tensor.dtype):
        assert slot.dtype is not None
        found = f"{slot.name} is {spell_dtype(tensor.dtype)}, not {spell_dtype(slot.dtype)}"
        yield f"{found}, and {loss(tensor, slot.dtype)}"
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

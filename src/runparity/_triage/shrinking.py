"""Simpler variations of a failing sketch, the boldest first. They need not be valid."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch

from runparity._graph.cutting import ancestors
from runparity._graph.graph import Sketch, Step, Weight
from runparity._triage.inquiry import Trial

# The axes of each tensor that shrink together.
_Axes = Mapping[str, list[int]]
_SHAPE_ARGUMENTS = ("size", "shape", "sizes", "normalized_shape")


def fewer_outputs(trial: Trial) -> Iterator[Sketch]:
    sketch, worst = trial.sketch, trial.cell.worst_vector
    if len(sketch.outputs) > 1:
        blamed = worst.output if worst and worst.output is not None else -1
        name = sketch.outputs[blamed]
        yield _without_unused(replace(sketch, steps=(*ancestors(sketch, [name]),), outputs=(name,)))
    elif len((tidy := _without_unused(sketch)).tensors()) < len(sketch.tensors()):
        yield tidy


def plainer_tensors(trial: Trial) -> Iterator[Sketch]:
    """Contiguous tensors, and inputs in place of weights."""
    sketch = trial.sketch
    if not all(tensor.is_contiguous() for tensor in sketch.tensors().values()):
        yield sketch.changed(lambda _, tensor: tensor.contiguous())
    written = {sketch.storage[name] for step in sketch.steps for name in step.writes}
    if fed := {n: w.tensor for n, w in sketch.weights.items() if n not in written and _plain(w)}:
        yield replace(
            sketch,
            weights={name: w for name, w in sketch.weights.items() if name not in fed},
            samples=tuple(
                s._replace(calls=[{**c, **fed} for c in s.calls]) for s in sketch.samples
            ),
        )


def smaller_shapes(trial: Trial) -> Iterator[Sketch]:
    sketch, worst = trial.sketch, trial.cell.worst_vector
    index = worst.worst.index if worst and worst.worst else []
    for size, axes in _axis_groups(sketch):
        name, (axis, *_) = next(iter(axes.items()))
        from_end = axis - sketch.tensors()[name].dim()
        at = min(index[from_end], size - 1) if -from_end <= len(index) else 0
        half = (size + 1) // 2
        halves = [(0, half), (size - half, half)]
        stretches = [(at, 1), *(halves if at < half else halves[::-1])]
        for start, length in dict.fromkeys(stretches):
            yield _narrowed(sketch, axes, size, start, length)


def fewer_axes(trial: Trial) -> Iterator[Sketch]:
    sketch = trial.sketch

    def stripped(name: str, tensor: torch.Tensor) -> torch.Tensor:
        while name not in sketch.weights and tensor.dim() > 1 and len(tensor) == 1:
            tensor = tensor[0]
        return tensor

    changed = sketch.changed(stripped)
    shapes = ([tensor.shape for tensor in each.tensors().values()] for each in (sketch, changed))
    if not sketch.dynamic and next(shapes) != next(shapes):
        yield changed


def simpler_values(sketch: Sketch, name: str) -> Iterator[Sketch]:
    """Ones, or numbers of few digits. NaN and infinity go only with the ones."""
    tensor = sketch.tensors()[name]
    if type(tensor) is not torch.Tensor or tensor.is_complex():
        return
    digits = [None, 1, 2, 4] if tensor.is_floating_point() else [None]
    for count in digits:
        changed = sketch.changed(functools.partial(_rounded, name, count))
        if changed.tensors()[name].nan_to_num().equal(tensor.nan_to_num()):
            return
        yield changed


def _rounded(chosen: str, digits: int | None, name: str, tensor: torch.Tensor) -> torch.Tensor:
    if name != chosen:
        return tensor
    if digits is None:
        return torch.ones_like(tensor)
    wide = tensor.double()
    unit = 10.0 ** (wide.abs().log10().floor() + 1 - digits)
    rounded = ((wide / unit).round() * unit).to(tensor.dtype)
    return torch.empty_like(tensor).copy_(rounded.where(rounded.isfinite(), tensor))


def _plain(weight: Weight) -> bool:
    return type(weight.tensor) is torch.Tensor


def _without_unused(sketch: Sketch) -> Sketch:
    used = {*sketch.outputs, *(name for step in sketch.steps for name in step.reads)}
    samples = [
        sample._replace(calls=[{n: v for n, v in c.items() if n in used} for c in sample.calls])
        for sample in sketch.samples
    ]
    weights = {name: weight for name, weight in sketch.weights.items() if name in used}
    return replace(sketch, weights=weights, samples=tuple(samples))


def _axis_groups(sketch: Sketch) -> Iterator[tuple[int, _Axes]]:
    """The longest first: all axes of one size, then those that broadcasting lines up."""
    places = defaultdict(list)
    for name, tensor in sketch.tensors().items():
        for axis, size in enumerate(tensor.shape):
            if size > 1 and axis not in sketch.dynamic.get(name, {}):
                places[size].append((axis - tensor.dim(), name, axis))
    for size in sorted(places, reverse=True):
        every = sorted(places[size])
        lined_up = [list(group) for _, group in itertools.groupby(every, lambda place: place[0])]
        for group in [every, *(lined_up if len(lined_up) > 1 else [])]:
            axes = defaultdict(list)
            for _, name, axis in group:
                axes[name].append(axis)
            yield size, axes


def _narrowed(sketch: Sketch, axes: _Axes, size: int, start: int, length: int) -> Sketch:
    def narrow(name: str, tensor: torch.Tensor) -> torch.Tensor:
        if name not in axes or type(tensor) is not torch.Tensor:
            return tensor
        for axis in axes[name]:
            tensor = tensor.narrow(axis, start, length)
        return tensor.clone()

    steps = tuple(_resized(step, size, length) for step in sketch.steps)
    return replace(sketch.changed(narrow), steps=steps)


def _resized(step: Step, old: int, new: int) -> Step:
    """Shapes among the arguments follow the tensors."""
    declared = getattr(getattr(step.target, "_schema", None), "arguments", [])
    args: list[Any] = list(step.args)
    for index, (argument, value) in enumerate(zip(declared, step.args, strict=False)):
        if argument.name in _SHAPE_ARGUMENTS and isinstance(value, list):
            args[index] = [new if size == old else size for size in value]
    return replace(step, args=tuple(args))

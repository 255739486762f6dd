"""Simpler variations of a graph, the boldest first. They need not be valid."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from runparity._base.torch_internals import schema_if_any
from runparity._graph.cutting import ancestors
from runparity._graph.graph import Graph, Step, Weight

# The axes of each tensor that shrink together.
_Axes = Mapping[str, list[int]]
_SHAPE_ARGUMENTS = ("size", "shape", "sizes", "normalized_shape")
_SHORT_AXIS = 8
_MOST_CROPS = 8


def fewer_outputs(graph: Graph, kept: int) -> Iterator[Graph]:
    """The output of that number alone, and only what it needs."""
    # An output beyond the graph's own is an input that it writes to.
    if len(graph.outputs) > max(kept, 1):
        name = graph.outputs[kept]
        yield without_unused(replace(graph, steps=(*ancestors(graph, [name]),), outputs=(name,)))
    elif len((tidy := without_unused(graph)).tensors()) < len(graph.tensors()):
        yield tidy


def plainer_tensors(graph: Graph) -> Iterator[Graph]:
    """Contiguous tensors, and inputs in place of weights."""
    if not all(tensor.is_contiguous() for tensor in graph.tensors().values()):
        yield graph.changed(lambda _, tensor: tensor.contiguous())
    written = graph.written
    if fed := {n: w.tensor for n, w in graph.weights.items() if n not in written and _plain(w)}:
        yield replace(
            graph,
            weights={name: w for name, w in graph.weights.items() if name not in fed},
            samples=tuple(s._replace(calls=[{**c, **fed} for c in s.calls]) for s in graph.samples),
        )


def smaller_shapes(graph: Graph, index: Sequence[int]) -> Iterator[Graph]:
    """Those first that keep the output's element at `index`."""
    for size, axes in _axis_groups(graph):
        name, (axis, *_) = next(iter(axes.items()))
        from_end = axis - graph.tensors()[name].dim()
        at = min(index[from_end], size - 1) if -from_end <= len(index) else 0
        half = (size + 1) // 2
        halves = [(0, half), (size - half, half)]
        stretches = [(at, 1), *(halves if at < half else halves[::-1])]
        for start, length in dict.fromkeys(stretches):
            yield _narrowed(graph, axes, size, start, length)


def cropped(graph: Graph, is_valid: Callable[[Graph], bool]) -> Graph:
    """With every long axis cut short, as far as the operators allow."""
    for _ in range(_MOST_CROPS):
        groups = ((size, axes) for size, axes in _axis_groups(graph) if size > _SHORT_AXIS)
        smaller = (_narrowed(graph, axes, size, 0, _SHORT_AXIS) for size, axes in groups)
        if (found := next(filter(is_valid, smaller), None)) is None:
            break
        graph = found
    return graph


def all_ones(graph: Graph) -> Iterator[Graph]:
    """Where values do not matter, the file then needs no weights."""
    yield graph.changed(lambda _, t: torch.ones_like(t) if type(t) is torch.Tensor else t)


def fewer_axes(graph: Graph) -> Iterator[Graph]:
    def stripped(name: str, tensor: torch.Tensor) -> torch.Tensor:
        while name not in graph.weights and tensor.dim() > 1 and len(tensor) == 1:
            tensor = tensor[0]
        return tensor

    changed = graph.changed(stripped)
    shapes = ([tensor.shape for tensor in each.tensors().values()] for each in (graph, changed))
    if not graph.dynamic and next(shapes) != next(shapes):
        yield changed


def simpler_values(graph: Graph, name: str) -> Iterator[Graph]:
    """Ones, or numbers of few digits. NaN and infinity go only with the ones."""
    tensor = graph.tensors()[name]
    if type(tensor) is not torch.Tensor or tensor.is_complex():
        return
    digits = [None, 1, 2, 4] if tensor.is_floating_point() else [None]
    for count in digits:
        changed = graph.changed(functools.partial(_rounded, name, count))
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


def without_unused(graph: Graph) -> Graph:
    used = {*graph.outputs, *(name for step in graph.steps for name in step.reads)}
    samples = [
        sample._replace(calls=[{n: v for n, v in c.items() if n in used} for c in sample.calls])
        for sample in graph.samples
    ]
    weights = {name: weight for name, weight in graph.weights.items() if name in used}
    return replace(graph, weights=weights, samples=tuple(samples))


def _axis_groups(graph: Graph) -> Iterator[tuple[int, _Axes]]:
    """The longest first: all axes of one size, then those that broadcasting lines up."""
    places = defaultdict(list)
    for name, tensor in graph.tensors().items():
        for axis, size in enumerate(tensor.shape):
            if size > 1 and axis not in graph.dynamic.get(name, {}):
                places[size].append((axis - tensor.dim(), name, axis))
    for size in sorted(places, reverse=True):
        every = sorted(places[size])
        lined_up = [list(group) for _, group in itertools.groupby(every, lambda place: place[0])]
        for group in [every, *(lined_up if len(lined_up) > 1 else [])]:
            axes = defaultdict(list)
            for _, name, axis in group:
                axes[name].append(axis)
            yield size, axes


def _narrowed(graph: Graph, axes: _Axes, size: int, start: int, length: int) -> Graph:
    def narrow(name: str, tensor: torch.Tensor) -> torch.Tensor:
        if name not in axes or type(tensor) is not torch.Tensor:
            return tensor
        for axis in axes[name]:
            tensor = tensor.narrow(axis, start, length)
        return tensor.clone()

    steps = tuple(resized(step, size, length) for step in graph.steps)
    return replace(graph.changed(narrow), steps=steps)


def resized(step: Step, old: int, new: int) -> Step:
    """Shapes among the arguments follow the tensors."""
    declared = getattr(schema_if_any(step.target), "arguments", [])
    args: list[Any] = list(step.args)
    for index, (argument, value) in enumerate(zip(declared, step.args, strict=False)):
        if argument.name in _SHAPE_ARGUMENTS and isinstance(value, list):
            args[index] = [new if size == old else size for size in value]
    return replace(step, args=tuple(args))

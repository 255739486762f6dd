"""Small changes to a graph, each something that a rewrite may forget to check."""

import math
from collections.abc import Callable
from dataclasses import replace
from random import Random
from typing import Any

import torch
from torch import Tensor

from runparity._base.torch_internals import schema
from runparity._fuzz.graph_facts import (
    MOST_ELEMENTS,
    Values,
    name_of,
    namespace_of,
    open_values,
    refilled,
)
from runparity._graph.graph import Graph, Ref, Step, Weight
from runparity._graph.shrinking import resized

# It may give a graph that PyTorch refuses, or None if it has nothing to change.
Variation = Callable[[Graph, Values, Random], Graph | None]

aten = torch.ops.aten
_UNARY = (aten.relu, aten.hardtanh, aten.relu6, aten.sigmoid, aten.tanh, aten.abs, aten.neg)
_UNARY_CALLS = [op.default for op in (*_UNARY, aten.square, aten.sqrt, aten.clone)]
_BINARY_CALLS = [op.Tensor for op in (aten.add, aten.sub, aten.mul, aten.div)]
_BINARY_CALLS += [aten.maximum.default, aten.minimum.default]
# Operators that can stand for each other, with how many arguments they share.
_SIBLINGS: list[tuple[list[Any], int]] = [
    (_UNARY_CALLS, 1),
    (_BINARY_CALLS, 2),
    ([aten.sum.dim_IntList, aten.mean.dim, aten.amax.default, aten.amin.default], 3),
    ([aten.softmax.int, aten.log_softmax.int, aten.cumsum.default], 2),
    ([aten.max_pool2d.default, aten.avg_pool2d.default], 4),
    ([aten.cat.default, aten.stack.default], 2),
    ([aten.conv2d.default, aten.conv_transpose2d.input], 5),
    ([aten.matmul.default, aten.linear.default], 2),
]
_AXES = ("dim", "dims", "dim0", "dim1")
# With any value of these that PyTorch takes, it has one answer. `train`, for one, is not such.
_FREE_ARGUMENTS = (
    *(*_AXES, "keepdim", "stride", "padding", "dilation", "kernel_size", "pad", "ceil_mode"),
    *("start", "end", "step", "index", "shifts", "diagonal", "descending", "count_include_pad"),
    *("other", "exponent", "alpha", "value", "min", "max", "min_val", "max_val", "negative_slope"),
)
_SIZES = (1, 2, 3, 4, 6, 8, 17)


def swapped_operands(graph: Graph, values: Values, rng: Random) -> Graph | None:
    step = _any(rng, [s for s in _pure(graph) if [type(a) for a in s.args[:2]] == [Ref, Ref]])
    if step is None or not graph.scalars.isdisjoint(ref.name for ref in step.args[:2]):
        return None
    if values[step.args[0].name].dtype != values[step.args[1].name].dtype:
        return None
    return _with(graph, replace(step, args=(step.args[1], step.args[0], *step.args[2:])))


def sibling_operator(graph: Graph, values: Values, rng: Random) -> Graph | None:
    found = [(s, *kin) for s in _pure(graph) for kin in _SIBLINGS if s.target in kin[0]]
    if not found:
        return None
    step, targets, shared = rng.choice(found)
    target = rng.choice([each for each in targets if each is not step.target])
    return _with(graph, replace(step, target=target, args=step.args[:shared], kwargs={}))


def other_argument(graph: Graph, values: Values, rng: Random) -> Graph | None:
    step = _any(rng, [step for step in _pure(graph) if _free_arguments(step)])
    return step and _with(graph, _reargued(step, values, rng))


def repeated_operator(graph: Graph, values: Values, rng: Random) -> Graph | None:
    """It is applied to its own result, perhaps with another argument."""
    names = open_values(graph, values)
    step = _any(rng, [s for s in _pure(graph) if s.name in names and s.reads])
    if step is None:
        return None
    again = _renamed(step.renamed({step.reads[0]: step.name}), _fresh(graph))
    again = _reargued(again, values, rng) if _free_arguments(again) else again
    return inserted(graph, step.name, [again], again.name)


def twin_operator(graph: Graph, values: Values, rng: Random) -> Graph | None:
    """A second call on the same operands, which differs in one argument."""
    step = _any(rng, [s for s in _pure(graph) if _free_arguments(s) and not s.unpacks])
    if step is None:
        return None
    twin = _renamed(_reargued(step, values, rng), _fresh(graph))
    return replace(graph, steps=(*graph.steps, twin), outputs=(*graph.outputs, twin.name))


def extra_activation(graph: Graph, values: Values, rng: Random) -> Graph | None:
    name, own = _any(rng, open_values(graph, values)), _fresh(graph)
    if name is None:
        return None
    return inserted(graph, name, [call(rng.choice(_UNARY_CALLS), own, Ref(name))], own)


def extra_constant(graph: Graph, values: Values, rng: Random) -> Graph | None:
    """Arithmetic with a new constant, on either side and along any axes."""
    name, own = _any(rng, open_values(graph, values)), _fresh(graph)
    if name is None:
        return None
    shape, constant = _broadcast_shape(values[name], rng), f"{own}_constant"
    numbers = [rng.choice([1, -1]) * rng.uniform(0.5, 2) for _ in range(torch.Size(shape).numel())]
    tensor = torch.tensor(numbers, dtype=values[name].dtype).reshape(shape)
    step = call(rng.choice(_BINARY_CALLS), own, *rng.sample([Ref(name), Ref(constant)], 2))
    weights = {**graph.weights, constant: Weight(tensor, "parameter")}
    return inserted(replace(graph, weights=weights), name, [step], own)


def second_reader(graph: Graph, values: Values, rng: Random) -> Graph | None:
    """An intermediate is returned too, as it is or through an activation."""
    name = _any(rng, [name for name in open_values(graph, values) if name not in graph.outputs])
    if name is None:
        return None
    if rng.random() < 0.5:
        return replace(graph, outputs=(*graph.outputs, name))
    step = call(rng.choice(_UNARY_CALLS), _fresh(graph), Ref(name))
    return replace(graph, steps=(*graph.steps, step), outputs=(*graph.outputs, step.name))


def shared_operand(graph: Graph, values: Values, rng: Random) -> Graph | None:
    """An operator reads another value of the same form, which so has two readers."""
    order = [name for name in graph.storage if name in values and values[name].is_floating_point()]
    order = [name for name in order if graph.storage[name] not in graph.uninitialised]
    found = [
        (step, old, new)
        for step in _pure(graph)
        if step.name in order
        for old in step.reads
        for new in order[: order.index(step.name)]
        if old in order and new != old and values[new].shape == values[old].shape
    ]
    if not found:
        return None
    step, old, new = rng.choice(found)
    return _with(graph, step.renamed({old: new}))


def input_as_constant(graph: Graph, values: Values, rng: Random) -> Graph | None:
    name, sample = rng.choice(graph.inputs), graph.samples[0]
    calls = [{n: v for n, v in each.items() if n != name} for each in sample.calls]
    weight = Weight(values[name], rng.choice(["parameter", "constant"]))
    samples = (sample._replace(calls=calls),)
    return replace(graph, weights={**graph.weights, name: weight}, samples=samples)


def constant_as_input(graph: Graph, values: Values, rng: Random) -> Graph | None:
    name, sample = _any(rng, _constants(graph)), graph.samples[0]
    if name is None:
        return None
    calls = [{**each, name: values[name]} for each in sample.calls]
    weights = {n: weight for n, weight in graph.weights.items() if n != name}
    return replace(graph, weights=weights, samples=(sample._replace(calls=calls),))


def other_broadcast(graph: Graph, values: Values, rng: Random) -> Graph | None:
    given = graph.tensors()
    arithmetic = (step for step in graph.steps if step.target in _BINARY_CALLS and step.reads[1:])
    found = [(step, name) for step in arithmetic for name in step.reads if name in given]
    if not found:
        return None
    step, name = rng.choice(found)
    shape = _broadcast_shape(values[step.name], rng)
    return _changed(graph, name, lambda tensor: refilled(tensor, shape))


def uniform_constant(graph: Graph, values: Values, rng: Random) -> Graph | None:
    """Folders treat a constant of one value apart, and most of all 0 and 1."""
    name, number = _any(rng, _constants(graph)), rng.choice([0, 1, 1, -1, 0.5, 2])
    return None if name is None else _changed(graph, name, lambda t: torch.full_like(t, number))


def other_layout(graph: Graph, values: Values, rng: Random) -> Graph | None:
    name = _any(rng, [name for name in graph.inputs if values[name].dim() == 4])
    last = torch.channels_last
    return (
        None if name is None else _changed(graph, name, lambda t: t.contiguous(memory_format=last))
    )


def other_size(graph: Graph, values: Values, rng: Random) -> Graph | None:
    sizes = sorted({size for tensor in graph.tensors().values() for size in tensor.shape} - {0, 1})
    return with_sizes(graph, {rng.choice(sizes): rng.choice(_SIZES)}) if sizes else None


VARIATIONS: list[Variation] = [
    *(swapped_operands, sibling_operator, other_argument, other_argument, repeated_operator),
    *(twin_operator, extra_activation, extra_constant, extra_constant, second_reader),
    *(shared_operand, input_as_constant, constant_as_input, other_broadcast, uniform_constant),
    *(other_layout, other_size),
]


def call(target: Any, name: str, *args: Any) -> Step:
    return Step(name, target, args, {}, (name,))


def inserted(graph: Graph, old: str, steps: list[Step], new: str) -> Graph:
    """The steps follow the one that makes `old`, and all that read it read `new`."""
    at = 1 + next(index for index, step in enumerate(graph.steps) if old in step.results)
    later = (step.renamed({old: new}) for step in graph.steps[at:])
    outputs = tuple(new if name == old else name for name in graph.outputs)
    return replace(graph, steps=(*graph.steps[:at], *steps, *later), outputs=outputs)


def with_sizes(graph: Graph, sizes: dict[int, int]) -> Graph | None:
    """None if a tensor would be too large."""

    def shape_of(tensor: Tensor) -> torch.Size:
        """Indices keep theirs, since repeating one can leave the answer open."""
        is_free = tensor.numel() and (tensor.is_floating_point() or tensor.dtype == torch.bool)
        return torch.Size(sizes.get(n, n) for n in tensor.shape) if is_free else tensor.shape

    if any(math.prod(shape_of(tensor)) > MOST_ELEMENTS for tensor in graph.tensors().values()):
        return None
    steps = graph.steps
    for old, new in sizes.items():
        steps = tuple(resized(step, old, new) for step in steps)
    changed = graph.changed(lambda _, t: t if shape_of(t) == t.shape else refilled(t, shape_of(t)))
    return replace(changed, steps=steps)


def _any(rng: Random, choices: list[Any]) -> Any:
    return rng.choice(choices) if choices else None


def _pure(graph: Graph) -> list[Step]:
    """`as_strided` reads by memory layout, which a runtime is free to change."""
    calls = (step for step in graph.operators if step.op.startswith("aten.") and not step.writes)
    return [step for step in calls if name_of(step) != "as_strided"]


def _constants(graph: Graph) -> list[str]:
    floating = (name for name, weight in graph.weights.items() if weight.tensor.is_floating_point())
    return [name for name in floating if name not in graph.written]


def _fresh(graph: Graph) -> str:
    return namespace_of(graph).fresh("varied")


def _renamed(step: Step, name: str) -> Step:
    return replace(step, name=name, results=(name,))


def _with(graph: Graph, changed: Step) -> Graph:
    return replace(
        graph, steps=tuple(changed if s.name == changed.name else s for s in graph.steps)
    )


def _changed(graph: Graph, name: str, change: Callable[[Tensor], Tensor]) -> Graph:
    return graph.changed(lambda n, t: change(t) if n == name and t.numel() else t)


def _broadcast_shape(partner: Tensor, rng: Random) -> tuple[int, ...]:
    """Mostly along one axis, as a bias is."""
    axes = range(partner.dim())
    kept = rng.sample(axes, min(rng.choice([0, 1, 1, 1, 1, 2, 4]), len(axes)))
    shape = [partner.shape[axis] if axis in kept else 1 for axis in axes]
    return tuple(shape[rng.choice([0, min(kept, default=len(shape))]) :])


def _free_arguments(step: Step) -> dict[str, Any]:
    declared = schema(step.target).arguments
    given = {a.name: a.default_value for a in declared if a.has_default_value()}
    given |= dict(zip((a.name for a in declared), step.args, strict=False)) | dict(step.kwargs)
    return {
        name: value
        for name, value in given.items()
        if name in _FREE_ARGUMENTS and value != []
        if all(isinstance(v, int | float) for v in (value if isinstance(value, list) else [value]))
    }


def _reargued(step: Step, values: Values, rng: Random) -> Step:
    name, value = rng.choice(list(_free_arguments(step).items()))
    rank = max([values[read].dim() for read in step.reads if read in values] + [1])
    if not isinstance(value, list):
        value = _other_number(name, value, rank, rng)
    elif name in _AXES and len(value) == rank:
        value = rng.sample(value, rank)
    else:
        at = rng.randrange(len(value))
        value = [*value[:at], _other_number(name, value[at], rank, rng), *value[at + 1 :]]
    positional = [argument.name for argument in schema(step.target).arguments][: len(step.args)]
    if name not in positional:
        return replace(step, kwargs={**step.kwargs, name: value})
    args = tuple(
        value if each == name else old for each, old in zip(positional, step.args, strict=True)
    )
    return replace(step, args=args)


def _other_number(name: str, number: float, rank: int, rng: Random) -> float:
    if isinstance(number, bool):
        return not number
    if name in _AXES:
        return rng.randrange(-rank, rank)
    if isinstance(number, float):
        return rng.choice([number * 1.0007, -number, number * 2, 0.0, 1.0])
    # The end of a slice may be the largest integer.
    return rng.choice([number + 1, number - 1, -number, 1, 2] if abs(number) < 2**31 else [-1, 2])

"""A graph as JSON, and back: ATen calls that outlive a suite, its source and torch's formats."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any

import torch

from runparity._base.dtypes import spell_dtype
from runparity._base.errors import UsageError
from runparity._base.torch_internals import (
    QUANTISED_OPERATORS,
    HigherOrderOperator,
    OpOverload,
    schema,
)
from runparity._cases.flatten import FlatVector
from runparity._graph.documents import StoredGraph, StoredStep, StoredWeight
from runparity._graph.graph import Branch, Graph, IllFormed, Ref, Sample, Step, Weight

_ON_SIZES = "add sub mul truediv floordiv mod pow neg eq ne lt le gt ge and_ or_"
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in _ON_SIZES.split()},
    **{name: getattr(math, name) for name in ("ceil", "floor", "trunc")},
    **{f"sym_{n}": getattr(torch, f"sym_{n}") for n in ("float", "int", "max", "min", "not")},
    **{name: getattr(torch.ops.higher_order, name) for name in ("cond", "while_loop")},
}
_NAMED = (torch.dtype, torch.layout, torch.memory_format)


def as_stored(graph: Graph, store: Callable[[torch.Tensor], str]) -> StoredGraph:
    """`store` keeps a tensor and returns its name. The samples are the caller's to keep."""
    return StoredGraph(
        inputs=graph.inputs,
        weights={
            name: StoredWeight.model_validate({"tensor": store(tensor), "kind": kind})
            for name, (tensor, kind) in graph.weights.items()
        },
        steps=[_stored_step(step) for step in graph.steps],
        outputs=list(graph.outputs),
        dynamic={n: dict(graph.dynamic[n]) for n in graph.inputs if n in graph.dynamic},
    )


def from_stored(
    stored: StoredGraph, load: Callable[[str], torch.Tensor], vectors: Sequence[FlatVector]
) -> Graph:
    """The steps' origins are not stored, nor the dynamic sizes of what they give."""
    if len({*stored.inputs}) < len(stored.inputs):
        raise IllFormed("the graph has two inputs of one name.")
    steps = _read_steps(stored.steps)
    graph = Graph(
        steps,
        tuple(stored.outputs),
        {name: Weight(load(w.tensor), w.kind) for name, w in stored.weights.items()},
        tuple(Sample.of(vector, stored.inputs) for vector in vectors),
        frozenset(name for step in steps if _gives_numbers(step.target) for name in step.results),
        stored.dynamic,
    )
    graph.check()
    return graph


def _stored_step(step: Step) -> StoredStep:
    _operator(step.op)
    return StoredStep(
        op=step.op,
        args=[*map(_spelled, step.args)],
        kwargs={name: _spelled(value) for name, value in step.kwargs.items()},
        results=list(step.results),
        unpacks=step.unpacks,
    )


def _read_steps(steps: Sequence[StoredStep]) -> tuple[Step, ...]:
    return tuple(
        Step(
            step.results[0] if step.results and not step.unpacks else f"step_{number}",
            _operator(step.op),
            tuple(map(_read, step.args)),
            {name: _read(value) for name, value in step.kwargs.items()},
            tuple(step.results),
            step.unpacks,
        )
        for number, step in enumerate(steps)
    )


def _gives_numbers(target: Any) -> bool:
    if isinstance(target, OpOverload):
        return not any("Tensor" in str(returned.type) for returned in schema(target).returns)
    return not isinstance(target, HigherOrderOperator)


def _operator(name: str) -> Any:
    if name in _FUNCTIONS:
        return _FUNCTIONS[name]
    if name.startswith(("aten.", "quantized_decomposed.")) and name.count(".") == 2:
        library, packet, overload = name.split(".")
        if library != "aten":
            import_module(QUANTISED_OPERATORS)
        found = getattr(getattr(getattr(torch.ops, library), packet, None), overload, None)
        if isinstance(found, OpOverload):
            return found
    raise UsageError(
        f"it calls {name}, and only this torch's ATen and quantisation operators can be stored."
    )


def _spelled(value: Any) -> Any:
    """What JSON has stays as it is, and the rest becomes {kind: content}."""
    if isinstance(value, list | tuple):
        items = [*map(_spelled, value)]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, Ref):
        return {"ref": value.name}
    if isinstance(value, Branch):
        steps = [_stored_step(step).model_dump() for step in value.steps]
        return {"branch": [value.name, list(value.inputs), steps, _spelled(value.returns)]}
    if isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value)):
        return {"complex" if isinstance(value, complex) else "float": repr(value)}
    if isinstance(value, torch.device):
        return {"device": str(value)}
    if isinstance(value, _NAMED):
        return {"torch": spell_dtype(value)}
    if isinstance(value, None | int | float | str):
        return value
    raise UsageError(f"an operator takes a {type(value).__name__}, which cannot be stored.")


def _read(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_read, value)]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    return _READERS[kind](content)


def _read_branch(content: list[Any]) -> Branch:
    name, inputs, steps, returns = content
    body = _read_steps([*map(StoredStep.model_validate, steps)])
    return Branch(name, tuple(inputs), body, _read(returns))


def _read_named(name: str) -> Any:
    if not isinstance(found := getattr(torch, name, None), _NAMED):
        raise UsageError(f"it names torch.{name}, which is no dtype, layout or memory format.")
    return found


_READERS: Mapping[str, Callable[[Any], Any]] = {
    "tuple": lambda items: tuple(map(_read, items)),
    "ref": Ref,
    "branch": _read_branch,
    "complex": complex,
    "float": float,
    "device": torch.device,
    "torch": _read_named,
}

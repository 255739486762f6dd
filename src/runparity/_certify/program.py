"""A row's program as data: ATen calls that outlive its suite, its source and torch's formats."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch

from runparity._base.errors import UsageError
from runparity._certify import profile
from runparity._graph.graph import Branch, Ref, Sketch, Step

_ON_SIZES = "add sub mul truediv floordiv mod pow neg eq ne lt le gt ge and_ or_"
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in _ON_SIZES.split()},
    **{name: getattr(math, name) for name in ("ceil", "floor", "trunc")},
    **{f"sym_{n}": getattr(torch, f"sym_{n}") for n in ("float", "int", "max", "min", "not")},
    **{name: getattr(torch.ops.higher_order, name) for name in ("cond", "while_loop")},
    # Only this form tells export what it may assume of a size.
    "aten._assert_scalar.default": lambda holds, _message: torch._check(holds),
}
_NAMED = (torch.dtype, torch.layout, torch.memory_format)


def freeze_program(sketch: Sketch, store: Callable[[torch.Tensor], str]) -> profile.Program:
    """`store` keeps a tensor and returns its name."""
    return profile.Program(
        inputs=sketch.inputs,
        weights={
            name: profile.Weight.model_validate({"tensor": store(tensor), "kind": kind})
            for name, (tensor, kind) in sketch.weights.items()
        },
        steps=[_frozen_step(step) for step in sketch.steps],
        outputs=list(sketch.outputs),
        dynamic={n: dict(sketch.dynamic[n]) for n in sketch.inputs if n in sketch.dynamic},
    )


class Thawed(torch.nn.Module):
    """Makes a frozen program's calls, so that export finds the same graph again."""

    def __init__(self, program: profile.Program, load: Callable[[str], torch.Tensor]) -> None:
        super().__init__()
        self.weight_names = list(program.weights)
        for name, weight in program.weights.items():
            tensor = load(weight.tensor)
            if weight.kind == "buffer":
                self.register_buffer(name, tensor)
            else:
                is_parameter = weight.kind == "parameter"
                setattr(self, name, torch.nn.Parameter(tensor, False) if is_parameter else tensor)
        steps = tuple(map(_thawed_step, program.steps))
        outputs = tuple(map(Ref, program.outputs))
        body = Branch("forward", (*program.weights, *program.inputs), steps, outputs)
        # A function, which copies of the module share.
        self.body: Callable[..., Any] = lambda *values: body(*values)

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.body(*(getattr(self, name) for name in self.weight_names), *inputs)


def dynamic_shapes(program: profile.Program) -> Any:
    dimension: Any = torch.export.Dim.DYNAMIC
    shapes = [
        {axis: dimension(min=least, max=most) for axis, (least, most) in axes.items()} or None
        for axes in (program.dynamic.get(name, {}) for name in program.inputs)
    ]
    return tuple(shapes) if any(shapes) else None


def _frozen_step(step: Step) -> profile.Step:
    _operator(step.op)
    return profile.Step(
        op=step.op,
        args=[*map(_spelled, step.args)],
        kwargs={name: _spelled(value) for name, value in step.kwargs.items()},
        results=list(step.results),
        unpacks=step.unpacks,
    )


def _thawed_step(step: profile.Step) -> Step:
    kwargs = {name: _read(value) for name, value in step.kwargs.items()}
    args = tuple(map(_read, step.args))
    return Step(step.op, _operator(step.op), args, kwargs, tuple(step.results), step.unpacks)


def _operator(name: str) -> Any:
    if name in _FUNCTIONS:
        return _FUNCTIONS[name]
    if name.startswith("aten.") and name.count(".") == 2:
        _, packet, overload = name.split(".")
        found = getattr(getattr(torch.ops.aten, packet, None), overload, None)
        if isinstance(found, torch._ops.OpOverload):
            return found
    raise UsageError(f"it calls {name}, and a profile holds only the ATen operators of this torch.")


def _spelled(value: Any) -> Any:
    """What JSON has stays as it is, and the rest becomes {kind: content}."""
    if isinstance(value, list | tuple):
        items = [*map(_spelled, value)]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, Ref):
        return {"ref": value.name}
    if isinstance(value, Branch):
        steps = [_frozen_step(step).model_dump() for step in value.steps]
        return {"branch": [value.name, list(value.inputs), steps, _spelled(value.returns)]}
    if isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value)):
        return {"complex" if isinstance(value, complex) else "float": repr(value)}
    if isinstance(value, torch.device):
        return {"device": str(value)}
    if isinstance(value, _NAMED):
        return {"torch": str(value).removeprefix("torch.")}
    if isinstance(value, None | int | float | str):
        return value
    raise UsageError(f"an operator takes a {type(value).__name__}, which a profile cannot hold.")


def _read(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_read, value)]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    return _READERS[kind](content)


def _read_branch(content: list[Any]) -> Branch:
    name, inputs, steps, returns = content
    thawed = tuple(_thawed_step(profile.Step.model_validate(step)) for step in steps)
    return Branch(name, tuple(inputs), thawed, _read(returns))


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

"""A graph as Python, for users' files."""

import builtins
import keyword
import math
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from runparity._api.cases import Previous
from runparity._base.errors import UsageError
from runparity._base.text import printable
from runparity._base.torch_internals import HigherOrderOperator, OpOverload
from runparity._graph.graph import Branch, Graph, Ref, Sample, Step, all_steps, branches
from runparity._graph.module import attribute_names
from runparity._graph.namespace import Namespace

# Returns an expression for a tensor.
Spell = Callable[[torch.Tensor], str]

PRELUDE = 'aten = torch.ops.aten\ninf, nan = float("inf"), float("nan")'
GLOBALS = ("aten", "case", "inf", "math", "nan", "operator", "pathlib", "stored", "torch")
_RESERVED = {*dir(builtins), *keyword.kwlist, *GLOBALS, "self"}
_SHORT_INPUTS = "xyzw"
_INDENT = " " * 4


def model_class(graph: Graph, spell: Spell) -> str:
    """Defines `Model`, which takes the inputs in order and returns a tuple."""
    names = _Names(graph)
    weights = graph.weights.items()
    held = [_held(names.attributes[name], kind, spell(t)) for name, (t, kind) in weights]
    setup = _function("__init__(self)", ["super().__init__()", *held]) if held else []
    body = [*_statements(graph.steps, names)]
    body.append(f"return {names.spell(tuple(map(Ref, graph.outputs)))}")
    parameters = ", ".join(["self", *(names[name] for name in graph.inputs)])
    methods = [*setup, *[""] * bool(held), *_function(f"forward({parameters})", body)]
    return "\n".join(["class Model(torch.nn.Module):", *indented(methods)])


def call_tuples(sample: Sample, spell: Spell) -> list[str]:
    """The arguments of each call. `Previous(k)` must be defined where they are evaluated."""
    return [
        enclosed(
            "()",
            [f"Previous({v.output})" if isinstance(v, Previous) else spell(v) for v in c.values()],
        )
        for c in sample.calls
    ]


def dynamic_shapes(graph: Graph) -> str | None:
    def dimension(least: int, most: int | None) -> str:
        upper = "" if most is None else f", max={most}"
        return f"torch.export.Dim.DYNAMIC(min={least}{upper})"

    def shape(name: str) -> str:
        axes = [f"{axis}: {dimension(*span)}" for axis, span in graph.dynamic[name].items()]
        return f"{{{', '.join(axes)}}}"

    shapes = [shape(name) if name in graph.dynamic else "None" for name in graph.inputs]
    return enclosed("()", shapes) if graph.is_dynamic else None


def modules_used(graph: Graph) -> list[str]:
    """Those of Python's own that the steps call, for arithmetic on sizes."""
    homes = {_callee(step).partition(".")[0] for step in all_steps(graph.steps)}
    return sorted(homes & {"math", "operator"})


def enclosed(brackets: str, items: Sequence[str], width: int = 80) -> str:
    """A tuple or list, on one line if it fits."""
    line = ", ".join(items) + "," * (brackets == "()" and len(items) == 1)
    if len(line) <= width and "\n" not in line:
        return line.join(brackets)
    return "\n".join([brackets[0], *indented([f"{item}," for item in items]), brackets[1]])


def indented(lines: Sequence[str]) -> list[str]:
    return [line and _INDENT + line for text in lines for line in text.split("\n")]


def comment(text: str) -> str:
    """Users' and toolchains' words, which must not become code."""
    return f"# {' '.join(printable(text).split())}".rstrip()


class _Names(dict[str, str]):
    """Short names for a graph's values."""

    def __init__(self, graph: Graph) -> None:
        self._names = Namespace(_RESERVED)
        few = len(graph.inputs) <= len(_SHORT_INPUTS)
        for index, name in enumerate(graph.inputs):
            self[name] = self._names.fresh(_SHORT_INPUTS[index] if few else f"x{index}")
        self.attributes = attribute_names(graph, keyword.kwlist)
        for name, own in self.attributes.items():
            self[name] = f"self.{own}" if own.isidentifier() else f'getattr(self, "{own}")'

    def __missing__(self, name: str) -> str:
        self[name] = self._names.fresh(re.sub(r"_[\d_]*$", "", name) or "value") if name else "_"
        return self[name]

    def spell(self, value: Any) -> str:
        if isinstance(value, Ref | Branch):
            return self[value.name]
        if isinstance(value, tuple | list):
            brackets = "()" if isinstance(value, tuple) else "[]"
            return enclosed(brackets, [*map(self.spell, value)], width=2**31)
        if isinstance(value, torch.device):
            return f'torch.device("{value}")'
        if isinstance(value, complex):
            return f"complex({value.real!r}, {value.imag!r})"
        plain = None | int | float | str | torch.dtype | torch.layout | torch.memory_format
        if isinstance(value, plain):
            return repr(float(value) if isinstance(value, float) else value)
        raise UsageError(
            f"an operator takes a {type(value).__name__}, which cannot be written as Python. "
            "Write a case for the part of the model that does without it."
        )


def _held(attribute: str, kind: str, tensor: str) -> str:
    if kind == "buffer":
        return f'self.register_buffer("{attribute}", {tensor})'
    if kind == "parameter":
        tensor = f"torch.nn.Parameter({tensor}, requires_grad=False)"
    if attribute.isidentifier():
        return f"self.{attribute} = {tensor}"
    return f'setattr(self, "{attribute}", {tensor})'


def _function(signature: str, body: Sequence[str]) -> list[str]:
    return [f"def {signature}:", *indented(body)]


def _statements(steps: Sequence[Step], names: _Names) -> Iterator[str]:
    for step in steps:
        for branch in branches(step):
            signature = f"{names[branch.name]}({', '.join(names[n] for n in branch.inputs)})"
            body = [*_statements(branch.steps, names), f"return {names.spell(branch.returns)}"]
            yield from _function(signature, body)
        arguments = [*map(names.spell, step.args)]
        arguments += [f"{key}={names.spell(value)}" for key, value in step.kwargs.items()]
        callee = _callee(step)
        call = f"{callee}({', '.join(arguments[: 1 if callee == 'torch._check' else None])})"
        results = ", ".join(names[name] for name in step.results)
        results += "," * (step.unpacks and len(step.results) == 1)
        origin = step.origin
        place = f"{Path(origin.file).name}:{origin.line}" if origin.code else ""
        where = ", ".join(filter(None, [origin.module, place]))
        yield (f"{results} = {call}" if results else call) + (where and f"  {comment(where)}")


def _callee(step: Step) -> str:
    target = step.target
    if step.op == "aten._assert_scalar.default":
        # Only this form tells export what it may assume of a size.
        return "torch._check"
    if isinstance(target, OpOverload):
        return step.op if target.namespace == "aten" else f"torch.ops.{step.op}"
    if isinstance(target, HigherOrderOperator):
        return f"torch.ops.higher_order.{step.op}"
    if getattr(math, step.op, None) is target:
        return f"math.{step.op}"
    return f"{target.__module__.removeprefix('_')}.{step.op}".removeprefix("builtins.")

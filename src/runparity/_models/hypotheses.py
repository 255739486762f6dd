"""Tests common faults against a wrong answer: PyTorch acts each out, and may then give the same."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Interpreter, Node

from runparity._api.parts import HypothesisPart, KernelsPart
from runparity._base.dtypes import spell_dtype
from runparity._base.torch_internals import (
    OpOverload,
    TorchDispatchMode,
    is_traceable_wrapper_subclass,
    pytree,
    schema_if_any,
)
from runparity._cases.calls import optional_arguments
from runparity._cases.export import inference
from runparity._cases.flatten import FlatVector
from runparity._cases.programs import state_of
from runparity._engine.analysis import Analysis, Answer, Bench
from runparity._engine.outcome import Addition, Outcome
from runparity._engine.subject import Subject
from runparity._workers.compiler import Build

_MAX_NODES = 24
_MAX_BYTES = 2**20
# A prediction may miss by this share of the error that it explains.
_MISS = 0.1
_SIMD_WIDTHS = (4, 8, 16, 32, 64)
_LEAST_BODY = 16
_NARROWER = {
    torch.float64: [torch.float32],
    torch.float32: [torch.bfloat16, torch.float16],
    torch.int64: [torch.int32, torch.float32, torch.float64],
    torch.int32: [torch.float32],
    torch.uint8: [torch.int8],
}
_Change = Callable[[Tensor], Tensor]


class Hypotheses(Analysis):
    """For small programs of one call."""

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        subject = self.subject
        is_small = subject.size <= _MAX_BYTES and len(subject.exported.graph.nodes) <= _MAX_NODES
        self._is_testable = is_small and len(subject.example.calls) == 1 and not subject.is_outline
        self._parts: dict[str, HypothesisPart] = {}

    def see(self, answer: Answer, build: Build) -> None:
        is_wrong = answer.verdict.status == "mismatch"
        if self._is_testable and is_wrong and self.subject.is_exported_for(answer.vector):
            sides = answer.eager[0], answer.response.outputs[0]
            if found := _fitting_hypothesis(self.subject, answer.vector, *sides):
                self._parts[answer.vector.name] = HypothesisPart(hypothesis=found)

    def conclude(self, outcome: Outcome) -> Addition | None:
        if not (self._is_testable and outcome.cell.status == "mismatch"):
            return None
        kernels = self.subject.keep("kernels", lambda: _kernels_of(self.subject))
        return Addition(cell=KernelsPart(kernels=kernels), vectors=self._parts)


class _Refused(Exception):
    """An operator does not take its changed arguments."""


def _fitting_hypothesis(
    subject: Subject, vector: FlatVector, eager: Sequence[Tensor], actual: Sequence[Tensor]
) -> str:
    """The first that predicts the runtime's answer, if any."""
    nodes = subject.exported.graph.nodes
    calls = [node for node in nodes if isinstance(node.target, OpOverload)]
    for name in dict.fromkeys(d.name for node in calls for d, _ in optional_arguments(node)):
        if _predicts(_run(subject, vector, ignored=name), eager, actual):
            return f"`{name}` is ignored"
    for title, change, back in _changes(vector) if _has_finite_error(eager, actual) else ():
        predicted = _run(subject, vector, change)
        if predicted and _predicts(list(map(back, predicted, eager)), eager, actual):
            return title
    pairs = [p for p in zip(eager, actual, strict=False) if _forms(p[:1]) == _forms(p[1:])]
    if any(_has_single_precision(*pair) for pair in pairs):
        return "float64 is computed as float32"
    if any(_is_wrong_in_tail(*pair) for pair in pairs):
        return "only the elements after the last full SIMD vector are wrong"
    return ""


def _kernels_of(subject: Subject) -> list[str]:
    """Operators that are written alike meet in one, as `relu6` and `hardtanh` do."""
    with _Dispatched() as mode:
        _run(subject, subject.example)
    return sorted(mode.names)


def _changes(vector: FlatVector) -> Iterator[tuple[str, _Change, Callable[..., Tensor]]]:
    def as_is(predicted: Tensor, _: Tensor) -> Tensor:
        return predicted

    def restored(predicted: Tensor, eager: Tensor) -> Tensor:
        return predicted.to(eager.dtype)

    for dtype in dict.fromkeys(tensor.dtype for tensor in vector.tensors):
        if dtype.is_floating_point and dtype.itemsize > 1:
            yield "subnormal inputs are taken for zero", _flushed, as_is
        for other in _NARROWER.get(dtype, ()):
            names = spell_dtype(dtype), spell_dtype(other)
            cast = functools.partial(_cast, dtype, [other])
            yield "{} is computed as {}".format(*names), cast, restored
            yield "{} inputs are rounded to {}".format(*names), _rounding(dtype, other), as_is


def _cast(dtype: torch.dtype, through: Sequence[torch.dtype], tensor: Tensor) -> Tensor:
    return functools.reduce(Tensor.to, through, tensor) if tensor.dtype == dtype else tensor


def _rounding(dtype: torch.dtype, other: torch.dtype) -> _Change:
    return functools.partial(_cast, dtype, [other, dtype])


def _flushed(tensor: Tensor) -> Tensor:
    is_float = tensor.is_floating_point() and tensor.element_size() > 1
    return tensor.where(~(tensor.abs() < torch.finfo(tensor.dtype).tiny), 0) if is_float else tensor


def _has_single_precision(wanted: Tensor, got: Tensor) -> bool:
    """Another float32 kernel rounds otherwise than PyTorch's, but its answer fits that type."""
    if wanted.dtype != torch.float64 or not got.any():
        return False
    fits = [not _gaps(tensor, tensor.float()).any() for tensor in (wanted, got)]
    scale = wanted.abs().nan_to_num(0, 0).max() * torch.finfo(torch.float32).eps
    return fits == [False, True] and bool(_gaps(wanted, got).max() <= 16 * scale)


def _is_wrong_in_tail(wanted: Tensor, got: Tensor) -> bool:
    """Of the whole tensor, or of each row."""
    if wanted.is_complex() or not wanted.dim():
        return False
    eps = torch.finfo(wanted.dtype).eps if wanted.is_floating_point() else 0.0
    wrong = _gaps(wanted, got) > 16 * eps * wanted.double().abs().nan_to_num(0, 0)
    for rows in (wrong.reshape(1, -1), wrong.flatten(0, -2) if wrong.dim() > 1 else wrong[None]):
        for width in _SIMD_WIDTHS:
            body = rows.shape[1] - rows.shape[1] % width
            is_long = rows.shape[1] > body >= _LEAST_BODY
            if is_long and not rows[:, :body].any() and rows[:, body:].double().mean() > 0.5:
                return True
    return False


def _predicts(
    predicted: Sequence[Tensor] | None, eager: Sequence[Tensor], actual: Sequence[Tensor]
) -> bool:
    if predicted is None or _forms(predicted) != _forms(actual):
        return False
    explains = _forms(eager) != _forms(actual)
    for guess, wanted, got in zip(predicted, eager, actual, strict=False):
        if not got.numel() or got.is_complex():
            continue
        miss = _gaps(guess, got)
        error = _gaps(wanted, got) if wanted.shape == got.shape else torch.zeros_like(miss)
        sizes = guess.double().abs().nan_to_num(0, 0)
        eps = torch.finfo(got.dtype).eps if got.is_floating_point() else 0.0
        if not (
            miss <= _MISS * error.nan_to_num(posinf=0) + 8 * eps * (sizes + sizes.median())
        ).all():
            return False
        worst = error.argmax()
        explains |= bool(miss.flatten()[worst] < _MISS * error.flatten()[worst])
    return explains


def _has_finite_error(eager: Sequence[Tensor], actual: Sequence[Tensor]) -> bool:
    """An overflow alone says nothing of the type in which it happened."""
    pairs = (pair for pair in zip(eager, actual, strict=False) if pair[0].shape == pair[1].shape)
    return any(_gaps(*pair).nan_to_num(posinf=0).any() for pair in pairs)


def _forms(tensors: Sequence[Tensor]) -> list[object]:
    return [(tensor.dtype, tensor.shape) for tensor in tensors]


def _gaps(a: Tensor, b: Tensor) -> Tensor:
    a, b = (tensor.abs() if tensor.is_complex() else tensor for tensor in (a, b))
    if a.dtype == b.dtype and not a.is_floating_point():
        # float64 cannot tell all int64 values apart.
        return (a.double() - b.double()).abs().clamp(min=1).where(a != b, 0)
    a, b = a.double(), b.double()
    is_same = (a == b) | (a.isnan() & b.isnan())
    return (a - b).abs().nan_to_num(math.inf, math.inf).where(~is_same, 0)


def _run(
    subject: Subject, vector: FlatVector, change: _Change = Tensor.clone, ignored: str = ""
) -> list[Tensor] | None:
    """None if PyTorch refuses the changed program."""
    program = subject.exported
    given = [*state_of(program), *vector.tensors]
    with subject.blaming("reference", "PyTorch fails"), contextlib.suppress(_Refused), inference():
        # A quantised weight has few operators, and none of these faults is in it.
        inputs = [
            t if is_traceable_wrapper_subclass(t) else change(t.detach().clone()) for t in given
        ]
        results = _Ignoring(program.graph_module, ignored).run(*inputs, enable_io_processing=False)
        return [result for result in pytree.tree_leaves(results) if isinstance(result, Tensor)]
    return None


class _Ignoring(Interpreter):
    """Leaves an argument at its default."""

    def __init__(self, module: torch.fx.GraphModule, name: str) -> None:
        super().__init__(module)
        self._name, self.extra_traceback = name, False

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        try:
            return target(*args, **kwargs)
        except Exception as error:  # Operators refuse their arguments with errors of every type.
            raise _Refused from error

    def fetch_args_kwargs_from_env(self, n: Node) -> Any:
        args, kwargs = super().fetch_args_kwargs_from_env(n)
        declared = getattr(schema_if_any(n.target), "arguments", [])
        defaults = {
            each.name: each.default_value
            for each in declared
            if each.name == self._name and each.has_default_value()
        }
        args = tuple(defaults.get(d.name, a) for d, a in zip(declared, args, strict=False)) or args
        return args, {key: value for key, value in kwargs.items() if key not in defaults}


class _Dispatched(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.names: set[str] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not func.is_view and (name := func.overloadpacket.__name__.strip("_")) != "clone":
            self.names.add(name)
        return func(*args, **(kwargs or {}))

"""A row made ready: built, exported and given its references, once for all runners."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import signal
import threading
import time
import traceback
import unittest
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._export.utils import _check_input_constraints_for_graph
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

from runparity._api.cases import Previous
from runparity._engine.attempt import NO_VECTOR, Failure
from runparity._cases.export import build_case, export, inference
from runparity._cases.flatten import Call, Flat, FlatVector, Signature
from runparity._engine.programs import Program, digest_of, graph_facts, operators, state_of
from runparity._engine.strictness import is_same_graph, may_differ
from runparity._engine.trial import may_trap, require_survival
from runparity._base.errors import UsageError, describe_exception
from runparity._judge.error_model.expect import ModelFault, expect
from runparity._judge.expected import Expected
from runparity._api.records import Declarations, Stage
from runparity._cases.suites import Row

Outputs = list[list[torch.Tensor]]
References = list[list[Expected]]

_SHARED_PARAMETER_ELEMENTS = 2**18
_MAX_MESSAGE = 2000
_MAX_TIMER_SECONDS = 10**8


class Invalid(Failure):
    """The case itself is at fault, or asks to be skipped. `details` go to the log."""

    details = ""
    is_raised_by_pytorch = False


class Subject:
    """`seconds` limits each step that runs the case's own code. Raises Invalid."""

    def __init__(self, row: Row, seconds: float, categories: Sequence[str] = ()) -> None:
        self.row, self._seconds = row, seconds
        self._references: dict[tuple[str, str | None, bool], References] = {}
        with self._blaming("reference", "the case fails"):
            self.case = build_case(row)
            self.signature = Signature(self.case.vectors[0].calls[0])
            dynamic = self.case.dynamic_shapes is not None
            vectors = [self.signature.flatten(vector, dynamic) for vector in self.case.vectors]
        self.vectors = [v for v in vectors if not categories or v.category in categories]
        if not self.vectors:
            raise Invalid("skipped", f"{NO_VECTOR} {' or '.join(categories)}.")
        self._try_eager(vectors)
        self._example = vectors[0].calls[0]
        self.is_strict = False
        self.notes: list[str] = []
        self.exported = self._export_either_way()
        self.ops = sorted(str(op) for op in operators(self.exported))
        self._state = state_of(self.exported)
        calls = [value for vector in self.vectors for call in vector.calls for value in call]
        self.size = sum(_bytes(value) for value in [*calls, *self._state])
        with self._blaming("export", "the exported program is unusable"):
            self.inputs_digest = digest_of([*calls, *self._state])[:16]
            self.case_digest = self._digest_case(vectors)
            self.program = Program.of(self.exported, row, self.is_strict)
            self._check_exported()

    @functools.cached_property
    def strict(self) -> Subject | Invalid | None:
        """The same case with a strict export, or why there is none. None if it is no different."""
        if self.is_strict or not may_differ(self.exported):
            return None
        twin = copy.copy(self)
        try:
            twin.exported = self._export(strict=True)
            if is_same_graph(self.exported, twin.exported):
                return None
            twin.is_strict, twin._state = True, state_of(twin.exported)
            with self._blaming("export", "the exported program is unusable"):
                twin.program = Program.of(twin.exported, self.row, is_strict=True)
                twin._check_exported()
        except Invalid as invalid:
            return invalid
        return twin

    def discard(self) -> None:
        """Remove what was saved for workers."""
        self.program.discard()
        if isinstance(twin := vars(self).get("strict"), Subject):
            twin.discard()

    def make_module(self, model: Callable[..., Any] | None = None) -> torch.nn.Module:
        """A fresh instance. Large weights are shared with it, since modules only read them."""
        module = Flat(model or self.case.module, self.signature)
        shared: dict[int, Any] = {
            id(weight): torch.nn.Parameter(weight.detach(), weight.requires_grad)
            for weight in module.parameters()
            if type(weight) is torch.nn.Parameter and weight.numel() > _SHARED_PARAMETER_ELEMENTS
        }
        # deepcopy refuses a tensor that autograd computed, such as weight_norm's.
        for value in (value for part in module.modules() for value in vars(part).values()):
            if isinstance(value, torch.Tensor) and not value.is_leaf:
                shared[id(value)] = value.detach().clone()
        return copy.deepcopy(module, shared)

    def expected(self, vector: FlatVector, declared: Declarations) -> References:
        key = (vector.name, declared.compute_dtype, declared.flushes_subnormals)
        if key not in self._references:
            with self._blaming("reference", f"PyTorch fails on vector {vector.name!r}"):
                self._references[key] = self._refer(vector, declared)
        return self._references[key]

    def run_eager(self, vector: FlatVector, model: Callable[..., Any] | None = None) -> Outputs:
        with self._blaming("reference", f"PyTorch fails on vector {vector.name!r}"):
            return _make_calls(self.make_module(model), vector.calls)

    def run_exported(self, vector: FlatVector) -> Outputs:
        """What the graph itself computes, operator by operator."""
        specs = self.exported.graph_signature.output_specs
        state = [tensor.detach().clone() for tensor in self._state]

        def graph(*inputs: torch.Tensor) -> list[torch.Tensor]:
            results = zip(self.exported.graph_module(*state, *inputs), specs, strict=True)
            return [value for value, spec in results if spec.kind == OutputKind.USER_OUTPUT]

        with self._blaming("export", f"the exported program fails on vector {vector.name!r}"):
            return _make_calls(graph, vector.calls)

    def inputs_changed_by_pytorch(self, vector: FlatVector) -> set[int]:
        changed: set[int] = set()

        def watching(*inputs: torch.Tensor) -> Any:
            before = [digest_of([tensor]) for tensor in inputs]
            outputs = module(*inputs)
            changed.update(i for i, tensor in enumerate(inputs) if digest_of([tensor]) != before[i])
            return outputs

        with self._blaming("reference", f"PyTorch fails on vector {vector.name!r}"):
            module = self.make_module()
            _make_calls(watching, vector.calls)
        return changed

    def _export(self, *, strict: bool) -> ExportedProgram:
        with self._blaming("export", "torch.export fails"):
            return export(self.case, self.signature, self._example, strict=strict)

    def _export_either_way(self) -> ExportedProgram:
        try:
            return self._export(strict=False)
        except Invalid as invalid:
            if not invalid.is_raised_by_pytorch:
                raise
            try:
                exported = self._export(strict=True)
            except Invalid as second:
                invalid.details += f"\nWith strict=True: {second}\n"
                raise invalid from None
            self.is_strict = True
            self.notes.append("exported with strict=True, since torch.export fails without")
            return exported

    def _digest_case(self, vectors: list[FlatVector]) -> str:
        """Of every vector, so that selecting some leaves it the same case."""
        tensors = self.inputs_digest
        if len(vectors) != len(self.vectors):
            calls = [value for vector in vectors for call in vector.calls for value in call]
            tensors = digest_of([*calls, *self._state])[:16]
        outline = [(vector.name, vector.category, len(vector.calls)) for vector in vectors]
        return digest_of([*graph_facts(self.exported), outline, tensors, self.case.tolerance])[:16]

    def _try_eager(self, vectors: list[FlatVector]) -> None:
        """Before export, which would take the blame, and fill the module's caches with fakes."""
        for vector in vectors:
            with self._blaming("reference", f"PyTorch fails on vector {vector.name!r}"):
                if may_trap(value for call in vector.calls for value in call):
                    require_survival(functools.partial(self.run_eager, vector))
        self.run_eager(dataclasses.replace(vectors[0], calls=vectors[0].calls[:1]))

    def _check_exported(self) -> None:
        signature = self.exported.graph_signature
        if not signature.user_outputs:
            raise UsageError("the module returns no tensor, so nothing could be compared.")
        if self.case.dynamic_shapes is None:
            return
        nodes = zip(self.exported.graph.nodes, signature.input_specs, strict=False)
        inputs = [node for node, spec in nodes if spec.kind == InputKind.USER_INPUT]
        for vector in self.vectors:
            for call in vector.calls:
                if any(isinstance(value, Previous) for value in call):
                    continue
                leaves, _ = pytree.tree_flatten_with_path((call, {}))
                try:
                    _check_input_constraints_for_graph(
                        inputs, leaves, self.exported.range_constraints
                    )
                except RuntimeError as error:
                    raise UsageError(
                        f"vector {vector.name!r} lies outside dynamic_shapes: {error}"
                    ) from None

    def _refer(self, vector: FlatVector, declared: Declarations) -> References:
        generator = torch.get_rng_state()
        versions = [tensor._version for tensor in self._state]
        try:
            with inference():
                references = expect(
                    self.make_module,
                    self.exported,
                    vector.calls,
                    compute_dtype=declared.compute_dtype,
                    flushes_subnormals=declared.flushes_subnormals,
                )
        except ModelFault:
            # Random operators have no error model, and need none.
            _refuse_randomness(generator)
            raise
        _refuse_randomness(generator)
        if versions != [tensor._version for tensor in self._state]:
            raise UsageError(
                "the module changes a weight or a captured tensor. Keep state in the registered "
                "buffers of a torch.nn.Module."
            )
        return references

    @contextlib.contextmanager
    def _blaming(self, stage: Stage, what: str) -> Iterator[None]:
        try:
            with _deadline(self._seconds):
                yield
        except (KeyboardInterrupt, ModelFault):
            raise
        except BaseException as error:
            # pytest's own skip is no Exception, and only its name is public.
            if isinstance(error, unittest.SkipTest) or type(error).__name__ == "Skipped":
                raise Invalid("skipped", str(error)) from None
            is_ours = isinstance(error, UsageError | _Overdue)
            problem = str(error) if is_ours else f"{what}: {describe_exception(error)}"
            place = f"case {self.row.case} ({self.row.place})"
            invalid = Invalid("invalid", f"{place}: {problem[:_MAX_MESSAGE]}", stage)
            invalid.details = "" if isinstance(error, UsageError) else traceback.format_exc()
            invalid.is_raised_by_pytorch = not is_ours
            raise invalid from None


class _Overdue(BaseException):
    """No Exception, so that the code that it interrupts does not swallow it."""


@contextlib.contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(*_: object) -> None:
        raise _Overdue(
            f"it ran for {seconds:g} s in PyTorch. If it needs more, raise --cell-timeout."
        )

    started = time.monotonic()
    handler = signal.signal(signal.SIGALRM, interrupt)
    pending, _ = signal.setitimer(signal.ITIMER_REAL, min(seconds, _MAX_TIMER_SECONDS))
    try:
        yield
    finally:
        left = pending and max(pending - (time.monotonic() - started), 1e-3)
        signal.setitimer(signal.ITIMER_REAL, left)
        signal.signal(signal.SIGALRM, handler)


def _refuse_randomness(earlier_state: torch.Tensor) -> None:
    if not torch.equal(earlier_state, torch.get_rng_state()):
        raise UsageError(
            "the module draws random numbers, so no two runs agree. If it has dropout, "
            "call .eval() on it."
        )


def _make_calls(function: Callable[..., Any], calls: Sequence[Call]) -> Outputs:
    outputs: Outputs = []
    with inference():
        for call in calls:
            inputs = [outputs[-1][v.output] if isinstance(v, Previous) else v for v in call]
            results = function(*(tensor.clone() for tensor in inputs))
            outputs.append([result.detach().clone() for result in results])
    return outputs


def _bytes(value: object) -> int:
    return value.numel() * value.element_size() if isinstance(value, torch.Tensor) else 0

"""A job made ready: built, exported and given its references, once for all runners."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeVar

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from runparity._api.cases import Category, Previous, bytes_of, feed
from runparity._api.records import Declarations
from runparity._api.vocabulary import Stage
from runparity._base.dtypes import HALVES
from runparity._base.errors import UsageError
from runparity._base.plugins import registered
from runparity._base.tensors import digest_of
from runparity._base.torch_internals import check_input_sizes, pytree
from runparity._cases.building import build_case
from runparity._cases.calls import describe_calls
from runparity._cases.export import export, inference, outline, without_dumps
from runparity._cases.flatten import Arguments, AsWritten, Call, Flat, FlatVector
from runparity._cases.instances import fresh_copy, state_in, weights_of
from runparity._cases.programs import graph_facts, graphs, has_state, operators, state_of
from runparity._cases.strictness import is_same_graph, may_differ
from runparity._engine.blame import Invalid, blaming
from runparity._engine.compile_inputs import compile_input_of
from runparity._engine.job import Job
from runparity._engine.oracle import Outputs, Question
from runparity._judge.expected import References
from runparity._judge.sampling.references import RUNS
from runparity._workers.attempt import NO_VECTOR
from runparity._workers.compile_input import CompileInput

_Kept = TypeVar("_Kept")


class Heading(NamedTuple):
    """What is kept of a vector when its tensors are not."""

    name: str
    category: Category
    calls: int
    digest: str


class Subject:
    """`seconds` limits each step that runs the case's own code. Raises Invalid."""

    def __init__(self, job: Job, seconds: float, categories: Sequence[str] = ()) -> None:
        self.job, self.seconds, self._categories = job, seconds, categories
        self._kept: dict[object, Any] = {}
        self._kept_by_vector: dict[tuple[str, object], Any] = {}
        with self.blaming("reference", "the case fails"):
            self.case = build_case(job.case, job.build)
            self.oracle = job.oracle(self.case)
            self.arguments = Arguments(self.case.example.calls[0])
            self.example = self._flatten(self.case.example)
        self.is_streamed = not isinstance(self.case.vectors, list)
        # Those of the chosen classes. A stream's are never kept.
        self.vectors: list[FlatVector] = []
        self._every = self._read_vectors()
        chosen = [heading for heading in self._every if self._is_chosen(heading.category)]
        # Vectors that come in blocks share their names.
        self.headings = list({heading.name: heading for heading in chosen}.values())
        if not self.headings:
            raise Invalid("skipped", f"{NO_VECTOR} {' or '.join(categories)}.")
        self._stateless: torch.nn.Module | None = None
        with self.blaming("reference", "the case fails"):
            # Export may leave fakes in what a module remembers, as a detector does its anchors.
            self._pristine = fresh_copy(Flat(self.case.module, self.arguments))
        self._try_eager()
        self.is_strict = False
        self.notes = list(self.case.notes)
        self.is_outline = False
        is_eager = self.case.provenance.is_eager
        self.exported = self._export_or_outline() if is_eager else self._export_either_way()
        self.ops = sorted(str(op) for op in operators(self.exported))
        self.calls = describe_calls(self.exported)
        weights = weights_of(self.case.module) if self.is_outline else []
        self._state = [*state_of(self.exported), *weights]
        inputs = [value for vector in self.vectors for call in vector.calls for value in call]
        self.size = bytes_of([inputs, self._state])
        with self.blaming("export", "the exported program is unusable"):
            streamed = chosen if self.is_streamed else []
            self.inputs_digest = digest_of([*inputs, *streamed, *self._state])[:16]
            # Of every vector, so that selecting some leaves it the same case.
            facts = [*graph_facts(self.exported), self._every, self.case.tolerance]
            facts += filter(None, [self.case.task, *self.case.requirements, self.oracle.width])
            self.case_digest = digest_of([*facts, *self._state])[:16]
            self.compile_input = self._compile_input()
            self._digest = None if self.is_outline else self.compile_input.digest
            if is_eager and not has_state(self.exported):
                # Saving and loading the weights would cost more than checking a sample.
                self.compile_input = CompileInput(self._outline, None)
            self._check_exported(self.vectors)
            if job.dtype in HALVES and not (job.mark or self.case.provenance.is_eager):
                self.require_dtype(job.dtype)
        self.vectors = list(map(self._led, self.vectors))

    def groups(self) -> Iterator[list[FlatVector]]:
        """The vectors, all at once. A stream's come one at a time, and are then forgotten."""
        if not self.is_streamed:
            yield self.vectors
            return
        vectors = self._each_vector()
        for heading in self._every:
            vector = next(vectors, None)
            with self.blaming("reference", "the case fails"):
                if vector is None or _heading(vector) != heading:
                    raise UsageError(
                        "its vectors differ when it is built again. Make their iterator inside "
                        "the case's function, and draw from runparity.Rng."
                    )
                self._check_exported([vector])
            if self._is_chosen(vector.category):
                self._kept_by_vector.clear()
                yield [self._led(vector)]

    @functools.cached_property
    def strict(self) -> Subject | Invalid | None:
        """The same case with a strict export, or why there is none. None if it is no different."""
        if self.is_strict or not may_differ(self.exported):
            return None
        twin = copy.copy(self)
        twin._kept = {}
        try:
            twin.exported = self._export(strict=True)
            if is_same_graph(self.exported, twin.exported):
                return None
            twin.is_strict, twin._state = True, state_of(twin.exported)
            with self.blaming("export", "the exported program is unusable"):
                twin.compile_input = twin._compile_input()
                twin._check_exported(self.vectors)
        except Invalid as invalid:
            return invalid
        return twin

    @functools.cached_property
    def afresh(self) -> Subject | None:
        """A case that was loaded from a .pt2 file, with a fresh export in place of that."""
        if not self.compile_input.is_reloaded:
            return None
        twin = copy.copy(self)
        twin._kept, twin.compile_input = {}, self._compile_input(afresh=True)
        return twin

    def discard(self) -> None:
        """Remove what was saved for workers."""
        self.compile_input.discard()
        for program in self._kept.values():
            if isinstance(program, Subject):
                program.discard()
        for twin in map(vars(self).get, ("strict", "afresh")):
            if isinstance(twin, Subject):
                twin.discard()

    def keep(self, key: object, make: Callable[[], _Kept]) -> _Kept:
        """Make it once, for all runners."""
        return _once(self._kept, key, make)

    def keep_for(self, vector: FlatVector, key: object, make: Callable[[], _Kept]) -> _Kept:
        """Likewise, but a stream's is forgotten with its vector."""
        return _once(self._kept_by_vector, (vector.name, key), make)

    def make_module(self, model: Callable[..., Any] | None = None) -> torch.nn.Module:
        """An instance in its first state, which must not be altered unless `model` is given."""
        if self._stateless and not model:
            return self._stateless
        return fresh_copy(Flat(model, self.arguments) if model else self._pristine)

    def module_as_written(self) -> torch.nn.Module:
        """For a runner that needs the module. It is only saved, so it shares the first state."""
        flat = self._pristine
        module = AsWritten(flat.model, self.arguments)
        module.method, module.training = flat.method, False
        return module

    @property
    def shares_instance(self) -> bool:
        """Whether the vectors are samples of a model without state, so that one load will do."""
        return self._stateless is not None

    def is_exported_for(self, vector: FlatVector) -> bool:
        """A file may be given sizes for which the graph was not made."""
        is_fixed = self.case.provenance.is_eager and self.case.dynamic_shapes is None
        return not is_fixed or vector.shapes == self.example.shapes

    def expected(
        self, vector: FlatVector, declared: Declarations, runs: int = RUNS[0]
    ) -> References:
        key = declared.compute_dtype, declared.weights_dtype, declared.flushes_subnormals, runs
        return self.keep_for(vector, key, lambda: self.refer(vector, declared, runs))

    def refer(self, vector: FlatVector, declared: Declarations, runs: int = RUNS[0]) -> References:
        """Ask the oracle, and keep nothing."""
        generator = torch.get_rng_state()
        versions = [tensor._version for tensor in self._state]
        run_eager = functools.partial(self.run_eager, vector)
        if runs > RUNS[0]:
            eager = [[each.eager for each in call] for call in self.expected(vector, declared)]
            run_eager = functools.partial(list, eager)
        digest = self._digest if self.is_exported_for(vector) else None
        question = Question(vector, run_eager, self.make_module, self.exported, digest, runs)
        with self._running(vector, runs):
            try:
                with inference():
                    references = self.oracle.expect(question, declared)
            finally:
                # Also when the error model failed: random operators have none, and need none.
                _refuse_randomness(generator)
            if versions != [tensor._version for tensor in self._state]:
                raise UsageError(
                    "the module changes a weight or a captured tensor. Keep state in the "
                    "registered buffers of a torch.nn.Module."
                )
        return references

    def run_eager(self, vector: FlatVector, model: Callable[..., Any] | None = None) -> Outputs:
        with self._running(vector):
            return _make_calls(self.oracle.reference(self.make_module(model)), vector.calls)

    def run_exported(self, vector: FlatVector) -> Outputs:
        with self.blaming("export", f"the exported program fails on vector {vector.name!r}"):
            return _make_calls(self.graph_function(), vector.calls)

    def graph_function(self) -> Callable[..., list[torch.Tensor]]:
        """What the graph itself computes, operator by operator, from its first state."""
        specs = self.exported.graph_signature.output_specs
        state = [tensor.detach().clone() for tensor in self._state]

        def graph(*inputs: torch.Tensor) -> list[torch.Tensor]:
            results = zip(self.exported.graph_module(*state, *inputs), specs, strict=True)
            return [value for value, spec in results if spec.kind == OutputKind.USER_OUTPUT]

        return graph

    def inputs_changed_by_pytorch(self, vector: FlatVector) -> set[int]:
        """Those that the module writes to, openly or not. A runtime may change them too."""
        changed = set(self.arguments.mutated)

        def watching(*inputs: torch.Tensor) -> Any:
            before = [digest_of([tensor]) for tensor in inputs]
            outputs = module(*inputs)
            changed.update(i for i, tensor in enumerate(inputs) if digest_of([tensor]) != before[i])
            return outputs

        with self._running(vector):
            module = self.make_module()
            _make_calls(watching, vector.calls)
        return changed

    def _led(self, vector: FlatVector) -> FlatVector:
        calls = self.oracle.lead(vector.calls, functools.partial(self.run_eager, vector))
        is_same = calls is vector.calls
        return (
            vector if is_same else dataclasses.replace(vector, calls=calls, free_calls=vector.calls)
        )

    def _compile_input(self, *, afresh: bool = False) -> CompileInput:
        how = {"strict": self.is_strict, "mutated": sorted(self.arguments.mutated)}
        is_reloaded = self.case.provenance.is_reloaded and not afresh
        program = compile_input_of(self.exported, self.job, how, is_reloaded=is_reloaded)
        program.module = self.module_as_written
        return program

    def _is_chosen(self, category: Category) -> bool:
        return not self._categories or category in self._categories

    def _flatten(self, vector: Any) -> FlatVector:
        is_dynamic = self.case.dynamic_shapes is not None or self.case.provenance.is_eager
        is_any_size = is_dynamic or bool(self.oracle.width)
        return self.arguments.flatten(vector, is_any_size)

    def _each_vector(self) -> Iterator[FlatVector]:
        with self.blaming("reference", "the case fails"):
            vectors = iter(self.case.vectors)
        while True:
            with self.blaming("reference", "the case fails"):
                vector = next(vectors, None)
                flat = self._flatten(vector) if vector else None
            if flat is None:
                return
            yield flat

    def _read_vectors(self) -> list[Heading]:
        headings = []
        for vector in self._each_vector():
            headings.append(_heading(vector))
            if not self.is_streamed and self._is_chosen(vector.category):
                self.vectors.append(vector)
        return headings

    def _export(self, *, strict: bool) -> ExportedProgram:
        with self.blaming("export", "torch.export fails"):
            return export(self.case, self.arguments, self.example.calls[0], strict=strict)

    def _export_either_way(self) -> ExportedProgram:
        if self.case.provenance.needs_strict_export:
            self.is_strict = True
            return self._export(strict=True)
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

    def _export_or_outline(self) -> ExportedProgram:
        """Where nothing is compiled, a graph only lists the operators and keys the cache."""
        if not self.case.provenance.needs_strict_export:
            try:
                with without_dumps():
                    return self._export(strict=False)
            except Invalid as invalid:
                if not invalid.is_raised_by_pytorch:
                    raise
        self.is_outline = True
        return self._outline()

    def _outline(self) -> ExportedProgram:
        with self.blaming("export", "torch.export fails"):
            return outline(self.example.calls[0], self.output_forms)

    def _try_eager(self) -> None:
        """Before export, which would take the blame."""
        with self._running(self.example):
            self.oracle.check(self.example, lambda call: _make_calls(self.make_module(), [call])[0])
            module = self.make_module()
            has_samples = len(self.headings) > 1 and (self.is_streamed or self.case.task)
            before = state_in(module) if has_samples and not self.oracle.width else None
            (outputs,) = _make_calls(self.oracle.reference(module), self.example.calls[:1])
            self.output_forms = [(output.dtype, output.shape) for output in outputs]
            self._stateless = module if before and before == state_in(module) else None
        forms = [(output.is_floating_point(), output.numel() == 1) for output in outputs[:2]]
        if self.case.decode and forms != [(True, False), (False, True)]:
            with self.blaming("reference", "the case fails"):
                raise UsageError("with `decode`, a call must return logits and then one token.")

    def _check_exported(self, vectors: Sequence[FlatVector]) -> None:
        signature = self.exported.graph_signature
        if not signature.user_outputs:
            raise UsageError("the module returns no tensor, so nothing could be compared.")
        if self.case.dynamic_shapes is None or self.case.provenance.is_eager:
            return
        nodes = zip(self.exported.graph.nodes, signature.input_specs, strict=False)
        inputs = [node for node, spec in nodes if spec.kind == InputKind.USER_INPUT]
        for vector, call in ((each, call) for each in vectors for call in each.calls):
            if any(isinstance(value, Previous) for value in call):
                continue
            leaves, _ = pytree.tree_flatten_with_path((call, {}))
            try:
                check_input_sizes(inputs, leaves, self.exported.range_constraints)
            except RuntimeError as error:
                raise UsageError(
                    f"vector {vector.name!r} lies outside dynamic_shapes: {error}"
                ) from None

    def require_dtype(self, wanted: str) -> None:
        """A case that forgets to cast would pass under the name of a dtype that never ran."""
        values = [node.meta.get("val") for graph in graphs(self.exported) for node in graph.nodes]
        dtypes = (getattr(value, "dtype", None) for value in pytree.tree_leaves(values))
        if getattr(torch, wanted) not in dtypes:
            raise UsageError(f"none of its tensors is {wanted}. Cast the module and its inputs.")

    def _running(self, vector: FlatVector, runs: int = 1) -> AbstractContextManager[None]:
        what = f"PyTorch fails on vector {vector.name!r}"
        return blaming(self.job, self.seconds * runs, "reference", what)

    def blaming(self, stage: Stage, what: str) -> AbstractContextManager[None]:
        return blaming(self.job, self.seconds, stage, what)


def _once(kept: dict[Any, Any], key: object, make: Callable[[], _Kept]) -> _Kept:
    if key not in kept:
        kept[key] = make()
    found: _Kept = kept[key]
    return found


def _heading(vector: FlatVector) -> Heading:
    digest = digest_of(value for call in vector.calls for value in call)[:16]
    return Heading(vector.name, vector.category, len(vector.calls), digest)


def _refuse_randomness(earlier_state: torch.Tensor) -> None:
    if not torch.equal(earlier_state, torch.get_rng_state()):
        raise UsageError(
            "the module draws random numbers, so no two runs agree. If it has dropout, "
            "call .eval() on it."
        )


def _make_calls(function: Callable[..., Any], calls: Sequence[Call]) -> Outputs:
    with inference():
        return list(feed(calls, functools.partial(_reference(), function)))


@functools.cache
def _reference() -> Callable[..., list[torch.Tensor]]:
    call: Callable[..., list[torch.Tensor]] = registered("references")["pytorch"].load()
    return call

"""Takes a model apart, and has its layers compiled and run side by side."""

import functools
import itertools
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import torch

from runparity._api.records import Cell, Declarations, VectorResult
from runparity._base.dtypes import HALVES, spell_dtype
from runparity._base.tensors import digest_of
from runparity._cases.flatten import FlatVector
from runparity._engine.analysis import Bench
from runparity._engine.oracle import Oracle, Question
from runparity._engine.outcome import Outcome
from runparity._engine.subject import Subject
from runparity._graph.assembling import Moment, in_a_chain, moments, side_by_side
from runparity._graph.graph import Graph, Sample, branches
from runparity._graph.module import as_case
from runparity._graph.parts import RECURRENT, Part, Partition, kind
from runparity._graph.reading import graph_of
from runparity._judge.compare import judge
from runparity._judge.expected import Expected, References
from runparity._models.layer_figures import LayerTrial
from runparity._workers.attempt import Failure

# The outputs of one program. The judge holds several float64 copies of each.
_PROGRAM_ELEMENTS = 2**24
# The layers' values in the moments that are held at once.
_BATCH_ELEMENTS = 2**25
# A program with fewer inputs than this stays exported, for the next runner.
_KEPT_ELEMENTS = 2**22
# Within one vector. Each form of moment needs a compile of its own.
_MOST_FORMS = 4

# Of the noise of a layer's average element. So much more in every element adds 3% to the total.
_NEGLIGIBLE = 0.25

WrongLayers = list[tuple[Part, VectorResult]]


class _LayerOracle(Oracle):
    """A value may overflow in a layer, or be wrong and negligible, and do the whole no harm."""

    def expect(self, question: Question, declared: Declarations) -> References:
        return [list(map(_at_its_scale, call)) for call in super().expect(question, declared)]


def _at_its_scale(expected: Expected) -> Expected:
    """What comes next adds the elements up, and cannot tell which of them an error was in."""
    if expected.noise is None or not expected.eager.is_floating_point():
        return expected
    typical = expected.noise.nan_to_num(0.0, 0.0).mean().item()
    return replace(expected, noise=expected.noise.clamp(min=typical * _NEGLIGIBLE))


@dataclass
class LayerRuns:
    """`cell` has the verdict on the whole. The methods raise Failure."""

    bench: Bench
    cell: Cell

    def partition(self, *, by_module: bool = False) -> Partition:
        subject = self.bench.subject
        with subject.blaming("export", "PyTorch cannot make the program functional"):
            program = subject.keep("functional", lambda: subject.exported.run_decompositions({}))
        return Partition(graph_of(program, [next(self._vectors())]), by_module=by_module)

    def trials(self, partition: Partition, only: Container[str] = ()) -> list[LayerTrial]:
        """With `only`, of the parts that begin with one of those steps."""
        trials: list[LayerTrial] = []
        for given in self._batches(partition) if partition.parts else ():
            own = [LayerTrial(moment) for moment in given]
            every = partition.with_bare_operators(self._halves(given[0]))
            chosen = (part for part in every if not only or part.steps[0].name in only)
            for parts in _in_programs(chosen, given[0]):
                graph = side_by_side(partition, parts, given)
                with self._prepared(graph, f"{parts[0].outputs} {len(parts)}", given) as program:
                    outcome = self.bench.evaluate(program)
                self._share_out(outcome, parts, own)
            trials += own
            # Only one trial is shown: the first with a fault, or else the first.
            shown = trials[0], next((trial for trial in trials if trial.first_fault), None)
            for trial in (trial for trial in own if not any(trial is each for each in shown)):
                trial.forget_values()
        return trials

    def chain(self, partition: Partition, moment: Moment) -> list[torch.Tensor]:
        """Each layer's outputs when it reads the runtime's own values."""
        column, attempt = self.bench.column, self.bench.new_attempt()
        with (
            self._prepared(in_a_chain(partition, moment), "chain", [moment]) as program,
            column.compiled(program.compile_input, attempt, program.job.recipes) as build,
        ):
            (response,) = self.bench.execute(build, [program.vectors[0].calls], attempt)
        if response.failure:
            raise response.failure
        return response.outputs[0]

    def by_module(self, wrong: WrongLayers) -> dict[str, VectorResult]:
        """By path, the modules whose own operators are wrong. Mixed layers are tried in pieces."""
        mixed = [part for part, _ in wrong if len({step.origin.module for step in part.steps}) > 1]
        if mixed:
            steps = {step.name for part in mixed for step in part.steps}
            partition = self.partition(by_module=True)
            finer = wrong_layers(partition, self.trials(partition, steps))
            explained = {step.name for part, _ in finer for step in part.steps}
            wrong = [
                (part, verdict)
                for part, verdict in wrong
                if part not in mixed or explained.isdisjoint(step.name for step in part.steps)
            ] + finer
        return {step.origin.module: verdict for part, verdict in wrong for step in part.steps}

    def _vectors(self) -> Iterator[FlatVector]:
        """All of them, or only the worst of a cell that has failed."""
        worst = self.cell.worst_vector if self.cell.failed else None
        every = (vector for group in self.bench.subject.groups() for vector in group)
        return (vector for vector in every if worst is None or vector.name == worst.name)

    def _moments(self, partition: Partition, vector: FlatVector) -> Iterator[Moment]:
        every = moments(partition, Sample.of(vector, list(partition.graph.inputs)))
        worst = self.cell.worst_vector
        if worst and self.cell.failed:
            last = worst.step or 0
            # State can carry a fault to a later call.
            every = itertools.islice(every, 0 if partition.state else last, last + 1)
        forms: set[str] = set()
        while True:
            with self.bench.subject.blaming("reference", "PyTorch fails on the exported program"):
                if (moment := next(every, None)) is None:
                    return
            if moment.form in forms or len(forms) < _MOST_FORMS:
                forms.add(moment.form)
                yield moment

    def _batches(self, partition: Partition) -> Iterator[list[Moment]]:
        """Each has moments of one form."""
        forms: dict[str, list[Moment]] = {}
        held = 0
        for moment in (m for vector in self._vectors() for m in self._moments(partition, vector)):
            size = sum(tensor.numel() for tensor in moment.tensors.values())
            if held + size > _BATCH_ELEMENTS:
                yield from forms.values()
                forms, held = {}, 0
            forms.setdefault(moment.form, []).append(moment)
            held += size
        yield from forms.values()

    def _halves(self, moment: Moment) -> set[str]:
        is_narrowed = self.bench.declared.compute_dtype in HALVES
        return {
            name
            for name, tensor in moment.tensors.items()
            if tensor.is_floating_point() and (is_narrowed or spell_dtype(tensor.dtype) in HALVES)
        }

    def _share_out(
        self, outcome: Outcome, parts: Sequence[Part], trials: Sequence[LayerTrial]
    ) -> None:
        count = sum(len(part.outputs) for part in parts)
        answers = [r.outputs[0] for r in outcome.responses if r.outputs and not r.failure]
        if len(answers) < len(trials) or any(len(answer) != count for answer in answers):
            raise Failure(outcome.cell.status, outcome.cell.message, details=outcome.log)
        rules, declared = self.bench.rules, self.bench.declared
        for trial, (references,), answer in zip(trials, outcome.references, answers, strict=True):
            sample, pairs = trial.moment.sample, iter(zip(references, answer, strict=True))
            for part in parts:
                expected, actual = zip(*itertools.islice(pairs, len(part.outputs)), strict=True)
                verdict = judge(sample.name, sample.category, [expected], [actual], rules, declared)
                if verdict.kind == "structure":
                    # Inside the whole, a runtime may hold a value in any type.
                    verdict.status, verdict.kind = "inconclusive", None
                trial.add(part, verdict, expected, actual)

    @contextmanager
    def _prepared(self, graph: Graph, name: str, given: Sequence[Moment]) -> Iterator[Subject]:
        whole, recipes = self.bench.subject, self.bench.column.description.recipes
        # An earlier recipe might take the layers, and miss what the whole's recipe does.
        later = recipes[recipes.index(self.cell.recipe) :] if self.cell.retried else []
        calls = [(moment.sample.name, moment.call) for moment in given]
        mark = f"{whole.job.mark} layers {name} {graph.outputs} {calls} {later}"
        job = whole.job.variant(functools.partial(as_case, graph), digest_of([mark]), later)
        job = replace(job, oracle=lambda case: _LayerOracle())
        prepare = functools.partial(Subject, job, whole.seconds)
        if sum(t.numel() for moment in given for t in moment.tensors.values()) <= _KEPT_ELEMENTS:
            yield whole.keep(mark, prepare)
            return
        program = prepare()
        try:
            yield program
        finally:
            program.discard()


def wrong_layers(partition: Partition, trials: Sequence[LayerTrial]) -> WrongLayers:
    found = []
    for part in partition.parts:
        verdicts = (trial.verdicts.get(part.name) for trial in trials)
        if verdict := next((v for v in verdicts if v and v.status == "mismatch"), None):
            found.append((part, verdict))
    return found


def _in_programs(parts: Iterable[Part], moment: Moment) -> Iterator[list[Part]]:
    group: list[Part] = []
    room = _PROGRAM_ELEMENTS
    for part in parts:
        size = sum(moment.tensors[name].numel() for name in (part.whole or part).outputs)
        if any(kind(step) in RECURRENT or branches(step) for step in part.steps):
            size = _PROGRAM_ELEMENTS  # It may be a model by itself, and the others are not.
        if group and size > room:
            yield group
            group, room = [], _PROGRAM_ELEMENTS
        group.append(part)
        room -= size
    yield group

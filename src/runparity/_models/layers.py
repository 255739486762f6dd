"""Judges a model's layers apart, each on PyTorch's own inputs.

A fault below the noise of the whole shows there, and a failure of the whole gets a place.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from runparity._api.records import Cell, VectorResult
from runparity._base.dtypes import spell_dtype
from runparity._base.tensors import digest_of
from runparity._workers.attempt import Attempt, Failure
from runparity._engine.cells import Outcome, conclude
from runparity._workers.column import Column
from runparity._models.layer_figures import Trial, describe_layers
from runparity._engine.solo import evaluate_alone
from runparity._engine.subject import Subject
from runparity._graph.assembling import Moment, in_a_chain, moments, side_by_side
from runparity._graph.graph import Graph
from runparity._graph.module import as_case
from runparity._graph.parts import Part, Partition, is_divisible
from runparity._graph.reading import graph_of
from runparity._judge.accuracy import comparison_with_float
from runparity._judge.compare import judge
from runparity._judge.policy import Rules

# The judge holds several float64 copies of each output.
_PROGRAM_ELEMENTS = 2**24
_ALL_ELEMENTS = 2**25
_KEPT_ELEMENTS = 2**22
_ALL_WEIGHTS = 2**29
_MOST_MOMENTS = 32
_MOST_FORMS = 4
_JUDGED = ("pass", "mismatch", "inconclusive")
_HALVES = {"float16", "bfloat16"}


def has_layers(subject: Subject) -> bool:
    targets = (str(node.target) for node in subject.exported.graph.nodes)
    return not subject.sweep and is_divisible(targets)


def wants_layers(subject: Subject, outcome: Outcome, is_asked: bool) -> bool:
    cell = outcome.cell
    has_values = all(v.screened or v.status in _JUDGED for v in cell.vectors)
    is_wrong = cell.status == "mismatch" and cell.kind not in ("structure", "overwritten-input")
    is_needed = is_asked or is_wrong or cell.status == "inconclusive" or outcome.is_coarse
    if not (is_needed and cell.vectors and has_values and subject.job.has_parts):
        return False
    if has_layers(subject):
        return True
    cell.notes += ["it is too small to have layers"] * is_asked
    return False


@dataclass
class Layers:
    subject: Subject
    column: Column
    rules: Rules
    new_attempt: Callable[[], Attempt]
    outcome: Outcome

    def judge(self, is_asked: bool) -> None:
        """Add the layers to the cell, and let them decide where the whole could not."""
        cell = self.outcome.cell
        try:
            partition = self._partition()
            trials = self._try(partition, self._moments(partition))
        except Failure as failure:
            if failure.status == "incomplete" and not cell.failed:
                raise
            cell.notes.append(f"its layers could not be judged apart: {_headline(failure)}")
            self.outcome.log += failure.details
            return
        if not trials:
            return
        self.outcome.wrong_layers = _wrong(partition, trials)
        shown = next((trial for trial in trials if trial.first_fault), trials[0])
        is_detailed = is_asked or cell.failed or shown.first_fault is not None
        chain = functools.partial(self._run_chain, partition, shown.moment) if is_detailed else None
        cell.layers = describe_layers(self.subject, partition, trials, shown, chain, cell.notes)
        cell.layers_vector = shown.moment.sample.name
        was_failed = cell.failed
        if not was_failed:
            self._decide(partition, trials)
        cell.notes.append(_summary(cell, was_failed))

    def wrong_modules(self) -> dict[str, VectorResult]:
        """By path, those whose own operators are wrong on PyTorch's inputs. Raises Failure."""
        wrong = self.outcome.wrong_layers
        mixed = [part for part, _ in wrong if len({step.origin.module for step in part.steps}) > 1]
        if mixed:
            steps = {step.name for part in mixed for step in part.steps}
            partition = self._partition(by_module=True)
            trials = self._try(partition, self._moments(partition), steps)
            finer = _wrong(partition, trials)
            explained = {step.name for part, _ in finer for step in part.steps}
            wrong = [
                (part, verdict)
                for part, verdict in wrong
                if part not in mixed or explained.isdisjoint(step.name for step in part.steps)
            ] + finer
        return {step.origin.module: verdict for part, verdict in wrong for step in part.steps}

    def _partition(self, *, by_module: bool = False) -> Partition:
        subject, cell = self.subject, self.outcome.cell
        worst = cell.worst_vector
        assert worst is not None
        vectors = (vector for group in subject.groups() for vector in group)
        if cell.failed:
            vectors = (vector for vector in vectors if vector.name == worst.name)
        chosen = list(itertools.islice(vectors, _MOST_MOMENTS))
        # Those that prove nothing as a whole come first.
        open_ones = {v.name for v in cell.vectors if v.status == cell.status}
        chosen.sort(key=lambda vector: vector.name not in open_ones)
        with subject.blaming("export", "PyTorch cannot make the program functional"):
            program = subject.keep("functional", lambda: subject.exported.run_decompositions({}))
        return Partition(graph_of(program, chosen), by_module=by_module)

    def _moments(self, partition: Partition) -> list[list[Moment]]:
        """As many as there is room for, by form. State can carry a fault to a later call."""
        worst = self.outcome.cell.worst_vector
        call = (worst.step or 0) if worst and self.outcome.cell.failed else None
        every: Iterator[Moment] = (
            m for sample in partition.graph.samples for m in moments(partition, sample)
        )
        if call is not None:
            every = _leading_up_to(call, every, _MOST_MOMENTS if partition.state else 1)
        forms: dict[str, list[Moment]] = {}
        room, count = _ALL_ELEMENTS, _MOST_MOMENTS
        if self.outcome.cell.status != "inconclusive":
            # Each moment costs a pass over all the weights.
            weights = sum(weight.tensor.numel() for weight in partition.graph.weights.values())
            count = min(count, max(2, _ALL_WEIGHTS // max(weights, 1)))
        with self.subject.blaming("reference", "PyTorch fails on the exported program"):
            for moment in itertools.islice(every, count):
                room -= sum(tensor.numel() for tensor in moment.tensors.values())
                if room < 0 and forms:
                    break
                if moment.form in forms or len(forms) < _MOST_FORMS:
                    forms.setdefault(moment.form, []).append(moment)
        return list(forms.values())

    def _try(
        self, partition: Partition, forms: Sequence[Sequence[Moment]], only: Container[str] = ()
    ) -> list[Trial]:
        """With `only`, the parts that begin with one of those steps."""
        trials: list[Trial] = []
        for given in forms if partition.parts else ():
            own = [Trial(moment) for moment in given]
            every = partition.with_bare_operators(self._halves(given[0]))
            chosen = (part for part in every if not only or part.steps[0].name in only)
            for parts in _in_programs(chosen, given[0]):
                graph = side_by_side(partition, parts, given)
                with self._prepared(graph, f"{parts[0].outputs} {len(parts)}", given) as program:
                    outcome = evaluate_alone(program, self.column, self.rules, self.new_attempt())
                self._share_out(outcome, parts, own)
            trials += own
        return trials

    def _halves(self, moment: Moment) -> set[str]:
        declared = self.column.environment.declarations.compute_dtype
        return {
            name
            for name, tensor in moment.tensors.items()
            if tensor.is_floating_point() and {declared, spell_dtype(tensor.dtype)} & _HALVES
        }

    def _share_out(self, outcome: Outcome, parts: Sequence[Part], trials: Sequence[Trial]) -> None:
        count = sum(len(part.outputs) for part in parts)
        answers = [r.outputs[0] for r in outcome.responses if r.outputs and not r.failure]
        if len(answers) < len(trials) or any(len(answer) != count for answer in answers):
            raise Failure(outcome.cell.status, outcome.cell.message, details=outcome.log)
        declared = self.column.environment.declarations
        for trial, (references,), answer in zip(trials, outcome.references, answers, strict=True):
            sample, pairs = trial.moment.sample, iter(zip(references, answer, strict=True))
            for part in parts:
                expected, actual = zip(*itertools.islice(pairs, len(part.outputs)), strict=True)
                verdict = judge(
                    sample.name, sample.category, [expected], [actual], self.rules, declared
                )
                if verdict.kind == "structure":
                    # Inside the whole, a runtime may hold a value in any type.
                    verdict.status, verdict.kind = "inconclusive", None
                trial.add(part, verdict, expected, actual)

    def _run_chain(self, partition: Partition, moment: Moment) -> list[torch.Tensor]:
        """Each layer's outputs when it reads the runtime's own values."""
        attempt = self.new_attempt()
        with (
            self._prepared(in_a_chain(partition, moment), "chain", [moment]) as program,
            self.column.compiled(program.compile_input, attempt, program.job.recipes) as artifact,
        ):
            (response,) = self.column.execute(artifact, [program.vectors[0].calls], attempt)
        if response.failure:
            raise response.failure
        return response.outputs[0]

    @contextmanager
    def _prepared(self, graph: Graph, name: str, given: Sequence[Moment]) -> Iterator[Subject]:
        recipes, recipe = self.column.description.recipes, self.outcome.cell.recipe
        # An earlier recipe might take the layers, and miss what the whole's recipe does.
        later = recipes[recipes.index(recipe) :] if recipe in recipes[1:] else []
        calls = [(moment.sample.name, moment.call) for moment in given]
        mark = f"{self.subject.job.mark} layers {name} {graph.outputs} {calls} {later}"
        job = self.subject.job.variant(functools.partial(as_case, graph), digest_of([mark]), later)
        prepare = functools.partial(Subject, job, self.subject.seconds)
        if sum(t.numel() for moment in given for t in moment.tensors.values()) <= _KEPT_ELEMENTS:
            yield self.subject.keep(mark, prepare)
            return
        program = prepare()
        try:
            yield program
        finally:
            program.discard()

    def _decide(self, partition: Partition, trials: Sequence[Trial]) -> None:
        cell = self.outcome.cell
        tested = {
            part.name
            for part in partition.parts
            if any(trial.verdicts[part.name].status == "pass" for trial in trials)
        }
        is_all_tested = len(tested) == len(partition.parts)
        for vector in cell.vectors:
            own = [trial for trial in trials if trial.moment.sample.name == vector.name]
            if faulty := next((trial for trial in own if trial.first_fault), None):
                _blame(vector, faulty)
            elif vector.status == "inconclusive" and len(own) == vector.calls and is_all_tested:
                _vouch(vector, own, self.outcome.unsure)
        conclude(cell, cell.vectors, self.subject, {})
        worst = cell.worst_vector
        for trial in trials:
            if worst and worst.name == trial.moment.sample.name and (part := trial.first_fault):
                self.outcome.faulty_layer = side_by_side(partition, [part], [trial.moment])
                break


def _leading_up_to(call: int, every: Iterator[Moment], count: int) -> Iterator[Moment]:
    """That call's moment, and then those of the first calls."""
    earlier: list[Moment] = []
    for moment in every:
        if moment.call == call:
            yield from (moment, *earlier)
            return
        earlier += [moment] * (len(earlier) < count - 1)


def _wrong(partition: Partition, trials: Sequence[Trial]) -> list[tuple[Part, VectorResult]]:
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
        if group and size > room:
            yield group
            group, room = [], _PROGRAM_ELEMENTS
        group.append(part)
        room -= size
    yield group


def _blame(vector: VectorResult, trial: Trial) -> None:
    part = trial.first_fault
    assert part is not None
    verdict = trial.verdicts[part.name]
    for name in (
        *("status", "kind", "output", "worst", "samples", "elements", "wrong_elements"),
        *("max_finite_error", "max_abs_error", "max_ulps", "snr_db", "max_steps", "allowance_used"),
    ):
        setattr(vector, name, getattr(verdict, name))
    vector.step = trial.moment.call if vector.calls > 1 else None
    vector.layer, vector.by_parts, vector.untested = part.name, True, []
    vector.notes += comparison_with_float(vector.accuracy) if vector.accuracy else []
    vector.message = f"layer {part.name}, on PyTorch's inputs: {verdict.message}"


def _vouch(vector: VectorResult, trials: Sequence[Trial], unsure: set[str]) -> None:
    """Most layers must be tested on this very vector, and each on some vector."""
    verdicts = [verdict for trial in trials for verdict in trial.verdicts.values()]
    is_tested = sum(verdict.status == "pass" for verdict in verdicts) * 2 > len(verdicts)
    if is_tested and vector.name not in unsure:
        vector.status, vector.by_parts, vector.message = "pass", True, ""
        vector.step, vector.output, vector.untested = None, None, []


def _summary(cell: Cell, was_failed: bool) -> str:
    count = len(cell.layers)
    wrong = [layer for layer in cell.layers if layer.status == "mismatch"]
    untested = [layer for layer in cell.layers if layer.status == "inconclusive"]
    if wrong:
        name, ops = wrong[0].name, ", ".join(wrong[0].ops)
        return (
            f"it begins in layer {name}{f' ({ops})' * (ops != name)}: on PyTorch's own inputs, "
            f"{len(wrong)} of {count} layers are wrong"
        )
    text = f"on PyTorch's own inputs, {count - len(untested)} of {count} layers pass"
    if untested:
        return f"{text}; the first that gives no verdict is {untested[0].name}"
    suspects = ", so suspect fusion, memory or state between them, or small errors that add up"
    return text + suspects * was_failed


def _headline(failure: Failure) -> str:
    return f"{failure.status}: " + failure.message.partition("\n")[0][:300]

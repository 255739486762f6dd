"""One failed cell, and the means to try variations of it on the same engine."""

import contextlib
import functools
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch

from runparity._api.records import Cell, VectorResult
from runparity._api.runner import Pass
from runparity._base.errors import HarnessFault, UsageError
from runparity._base.tensors import digest_of
from runparity._base.text import first_line, printable
from runparity._engine.engine import Engine
from runparity._engine.job import Job
from runparity._engine.outcome import Outcome
from runparity._engine.subject import Subject
from runparity._graph.cutting import plainer_forms
from runparity._graph.graph import Graph
from runparity._graph.module import as_case
from runparity._graph.reading import read_graph
from runparity._judge.compare import judge
from runparity._judge.expected import Expected
from runparity._judge.sampling.references import RUNS
from runparity._models.layers import LayerFindings
from runparity._runs.defects.catalogue import Catalogue, KnownDefect
from runparity._runs.defects.failures import failures_of
from runparity._runs.defects.recognition import Recogniser
from runparity._setup.config import load_config
from runparity._setup.runners import require_available, resolve_runner
from runparity._setup.settings import engine_settings
from runparity._sweeps.evaluator import failing_call
from runparity._triage.target import Target
from runparity._workers.attempt import Failure
from runparity._workers.guard import in_pytorch
from runparity._workers.pool import Pool
from runparity._workers.settings import DEFAULT_CELL_TIMEOUT
from runparity._workers.specs import RunnerSpec

_MANY_NODES = 150
_MANY_BYTES = 2**23


@dataclass
class GraphTrial:
    """How a graph fared. `expected` and `actual` are the last sample's, by call and output."""

    graph: Graph
    cell: Cell
    expected: Sequence[Sequence[Expected]] = ()
    actual: Sequence[Sequence[torch.Tensor]] = ()
    # Whether its values have been drawn, and so are not the case's.
    is_drawn: bool = False

    @classmethod
    def of(cls, graph: Graph, outcome: Outcome) -> Self:
        if not outcome.responses:
            return cls(graph, outcome.cell)
        return cls(graph, outcome.cell, outcome.references[-1], outcome.responses[-1].outputs)


class Inquiry:
    """`sought` is the failure that trials are held against: the cell's, or that of a part of it."""

    def __init__(
        self,
        engine: Engine,
        pool: Pool,
        spec: RunnerSpec,
        target: Target,
        catalogue: Catalogue,
        outcome: Outcome | None = None,
    ) -> None:
        """`outcome` is the cell's, if it has just been evaluated."""
        self.engine, self.pool, self.spec, self.target = engine, pool, spec, target
        self.trials, self._started = 0, time.monotonic()
        environment = engine.column(spec).environment
        self.recogniser = Recogniser(catalogue, spec.name, environment)
        # The smallest graph that is known to fail as the cell does.
        self.smallest: Cell | None = None
        # The passes without which it does not.
        self.guilty: list[str] = []
        self.is_large = False
        with contextlib.suppress(Failure):  # Evaluating the cell will say what is wrong.
            whole = engine.subject(target.job)
            nodes = len(whole.exported.graph.nodes)
            self.is_large = nodes > _MANY_NODES or whole.size > _MANY_BYTES
        stored = target.stored
        self.is_recalled = self.is_large and target.is_current(whole.case_digest, environment)
        self._take(Outcome(stored, environment) if stored and self.is_recalled else outcome)

    def evaluate_again(self) -> None:
        """If so far the stored cell has stood for it."""
        if self.is_recalled:
            self.is_recalled = False
            self._take(None)
            if not self.cell.failed:
                raise UsageError(
                    f"{self.cell.id} failed in the stored run, and passes now. See whether it is "
                    "flaky with `runparity run --repeat 5`."
                )
            if self.faulty_layer:
                vars(self).pop("forms", None)

    def _take(self, outcome: Outcome | None) -> None:
        if outcome is None:
            self.progress("Running the whole cell")
        self.outcome = outcome or self.engine.evaluate(self.target.job, self.spec)
        self.cell = self.sought = self.outcome.cell
        if self.cell.status == "invalid" or not self.cell.has_verdict:
            raise UsageError(
                f"{self.cell.id} is {self.cell.status}, which is no verdict on the runtime: "
                f"{self.cell.message}"
            )
        if self.cell.kind == "requirement":
            raise UsageError(
                f"{self.cell.id} fails only a requirement, which no operator is to blame for. To "
                "see where its accuracy goes, check it with --layers."
            )
        self.subject = self.engine.subject(self.target.job)
        if self.cell.strict_export and isinstance(strict := self.subject.strict, Subject):
            self.subject = strict

    @property
    def faulty_layer(self) -> Graph | None:
        """The layer that made the cell fail, if the whole did not."""
        layers = self.outcome.addition(LayerFindings)
        return layers.faulty_layer if layers else None

    def progress(self, text: str) -> None:
        if self.is_large or sys.stderr.isatty():
            seconds = time.monotonic() - self._started
            print(printable(f"{seconds:4.0f} s  {text}"), file=sys.stderr, flush=True)

    def known_defect(self) -> KnownDefect | None:
        """Only where the evidence leaves no doubt."""
        failure = failures_of(self.smallest or self.cell)[0]
        matches = self.recogniser.matches(replace(failure, passes=self.guilty))
        return next((match.defect for match in matches[:1] if not match.is_guess), None)

    @functools.cached_property
    def forms(self) -> list[Graph]:
        """The case with its failing vector, from the plainest form to the full one."""
        subject, worst = self.subject, self.cell.worst_vector
        assert worst is not None
        if self.faulty_layer:
            return [self.faulty_layer]
        named = (v for group in subject.groups() for v in group if v.name == worst.name)
        vectors = [failing_call(subject, worst) if subject.oracle.width else next(named)]
        if subject.case.dynamic_shapes is not None and subject.example.name != worst.name:
            # Export needs the example's shapes.
            vectors.insert(0, subject.example)
        self.progress("Reading the graph")
        location = self.target.row.definition.location
        graph = read_graph(
            subject.case, subject.arguments, vectors, strict=subject.is_strict, location=location
        )
        return list(plainer_forms(graph, worst.step))

    def plainest(self) -> GraphTrial:
        """The first of the forms that still fails."""
        for graph in self.forms:
            if self.fails_alike((trial := self.attempt(graph)).cell):
                return trial
        raise UsageError(
            f"{self.cell.id} is {self.cell.how}, but its exported graph, run by itself, is "
            f"{trial.cell.how}, so it cannot be taken apart. See whether the cell is flaky with "
            f"`runparity run --repeat 5`. {first_line(trial.cell.message)}".strip()
        )

    def fails_alike(self, cell: Cell) -> bool:
        return cell.how.is_part_of(self.sought.how)

    def runs(self, graph: Graph) -> bool:
        """Most smaller shapes do not fit together, which PyTorch says far sooner than export."""
        job = self._variant(graph)
        try:
            graph.check()
            with in_pytorch(job.key, job.title, "reference", DEFAULT_CELL_TIMEOUT):
                for _ in graph.walk(graph.samples[-1]):
                    pass
        except Exception:  # Operators refuse their arguments with errors of every type.
            return False
        return bool(graph.outputs)

    def passes(self, graph: Graph) -> list[Pass]:
        """Those that the runner tells of. A compiler that dies or refuses tells of none."""
        column = self.engine.column(self.spec)
        if not column.description.tells_passes:
            return []
        try:
            with self._job(graph) as job:
                program = self.engine.subject(job).compile_input
                return column.compiler.passes(program, self.engine.new_attempt(), self.cell.recipe)
        except Failure as failure:
            said = first_line(failure.message)
            if failure.status in ("error", "incomplete") and said != first_line(
                self.sought.message
            ):
                raise HarnessFault(
                    f"runner {self.spec.name} cannot list its passes: {said}"
                ) from None
            return []

    def attempt(self, graph: Graph, without: Sequence[str] = ()) -> GraphTrial:
        """`without` are passes to leave out."""
        self.trials += 1
        with self._job(graph, without=without) as job:
            return GraphTrial.of(graph, self.engine.evaluate(job, self.spec))

    def not_passing_together(self, graphs: Sequence[Graph]) -> list[Graph]:
        """Leaves out those that pass in a pack, where the runner takes packs."""
        if self._pinned_recipes or not self.engine.column(self.spec).description.packs:
            return list(graphs)
        self.trials += 1
        with contextlib.ExitStack() as stack:
            # Cells are told apart by their ids.
            jobs = [
                stack.enter_context(self._job(graph, f" {number}"))
                for number, graph in enumerate(graphs)
            ]
            passed = {each.cell.case for each in self.engine.evaluate_packed(jobs, self.spec)}
        return [graph for graph, job in zip(graphs, jobs, strict=True) if job.case not in passed]

    def unexecuted(self, graph: Graph, actual: Sequence[Sequence[torch.Tensor]]) -> GraphTrial:
        """Pair outputs that the runtime gave elsewhere with this graph's references."""
        with self._job(graph) as job:
            subject = self.engine.subject(job)
            declared = self.outcome.environment.declarations
            expected = subject.expected(subject.vectors[-1], declared, RUNS[-1])
            return GraphTrial(graph, self.cell, expected, actual)

    def verdicts(self, trial: GraphTrial) -> dict[str, VectorResult]:
        """The judge's word on each output by itself; nothing if the outputs cannot be matched."""
        names, sample = trial.graph.outputs, trial.graph.samples[-1]
        if not trial.actual or any(len(call) != len(names) for call in trial.actual):
            return {}
        rules = self.engine.rules(self.subject, self.spec)
        declared = self.outcome.environment.declarations

        def verdict(index: int) -> VectorResult:
            expected = [[call[index]] for call in trial.expected]
            actual = [[call[index]] for call in trial.actual]
            return judge(sample.name, sample.category, expected, actual, rules, declared)

        return {name: verdict(index) for index, name in enumerate(names)}

    def _variant(self, graph: Graph) -> Job:
        fed = (value for s in graph.samples for call in s.calls for value in call.values())
        weights = (weight.tensor for weight in graph.weights.values())
        mark = digest_of([repr(graph.steps), graph.outputs, *weights, *fed])
        case = self.subject.case
        build = functools.partial(as_case, graph, case.tolerance, case.provenance.is_reloaded)
        return self.target.job.variant(build, mark, self._pinned_recipes)

    @property
    def _pinned_recipes(self) -> list[str]:
        """A part of the graph might compile with an earlier recipe, and so miss the fault."""
        return [self.cell.recipe] if self.cell.retried and self.cell.stage != "compile" else []

    @contextlib.contextmanager
    def _job(self, graph: Graph, suffix: str = "", without: Sequence[str] = ()) -> Iterator[Job]:
        # Inside the engine, a wrong cut would pass for a part that does not fail.
        graph.check()
        job = replace(self._variant(graph), case=self.target.job.case + suffix, without=without)
        try:
            yield job
        finally:
            self.engine.release([job])


@contextlib.contextmanager
def open_inquiry(target: Target) -> Iterator[Inquiry]:
    config, pool = load_config(target.options.config), Pool()
    with Engine(engine_settings(target.options, config), pool) as engine:
        spec = resolve_runner(target.options.runner[0], config, pool)
        require_available(spec, pool)
        yield Inquiry(engine, pool, spec, target, config.catalogue())

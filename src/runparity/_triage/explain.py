"""Finding the first operator at fault."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from runparity._api.records import Cell, VectorResult
from runparity._api.vocabulary import KINDS, STATUSES
from runparity._graph.cutting import ancestors, cut, exposed, forgetting, shown_as
from runparity._graph.graph import Graph, Step
from runparity._triage.failing_part import find_failing_part
from runparity._triage.guilty_passes import guilty_passes
from runparity._triage.inquiry import GraphTrial, Inquiry
from runparity._workers.attempt import Failure

Cause = Literal["operator", "combination", "accumulation", "state", "boundary"]

# The judge holds several float64 copies of each output.
MAX_EXPOSED_ELEMENTS = 2**25
_MAX_HINTS = 3
_MAX_BUFFERS = 8


@dataclass
class Explanation:
    """`evidence` is the verdict that shows the cause, and `involved` the steps that it needs."""

    cause: Cause
    culprit: Step | None = None
    evidence: VectorResult | None = None
    involved: Sequence[Step] = ()
    method: Literal["exposing", "cutting", "sampling", "predicting"] = "cutting"
    layers: list[tuple[Step, VectorResult]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The failure goes when any one of these is left out. The guilty one is the last.
    passes: Sequence[str] = ()


def explain(inquiry: Inquiry) -> Explanation:
    lead = find_failing_part(inquiry)
    if lead and len(lead.graph.operators) == 1:
        (step,) = lead.graph.operators
        found = Explanation("operator", step, lead.cell.worst_vector, [step], "sampling")
        return replace(found, passes=guilty_passes(inquiry, lead.graph))
    return _searched(inquiry, lead)


def _searched(inquiry: Inquiry, lead: GraphTrial | None) -> Explanation:
    cell = inquiry.sought
    is_plain = lead is None and len(inquiry.forms) == 1
    start = None if is_plain else lead or inquiry.plainest()
    search = _Search(inquiry, start.graph if start else inquiry.forms[0])
    if cell.status == "mismatch" and cell.kind != "overwritten-input":
        found = (start and search.by_forgetting(start)) or search.by_exposing()
    else:
        found = search.by_hint()
    if found is None:
        if is_plain:
            inquiry.plainest()
        found = search.by_cutting()
    found.notes += search.notes
    is_part = found.cause in ("operator", "combination")
    if is_part or not inquiry.is_large:
        failing = cut(search.graph, found.involved) if is_part else search.graph
        found.passes = guilty_passes(inquiry, failing)
    if search.met_inconclusive and found.cause != "operator":
        found.notes.append("Some parts were inconclusive, so one of them may be at fault alone.")
    if search.graph.is_dynamic:
        found.notes.append("It fails only with dynamic shapes.")
    if len(search.graph.samples[-1].calls) > 1 and found.cause != "state":
        found.notes.append("It fails only in a sequence of calls: suspect the state between them.")
    return found


class _Search:
    def __init__(self, inquiry: Inquiry, graph: Graph) -> None:
        self.inquiry, self.graph = inquiry, graph
        self.notes: list[str] = []
        self.met_inconclusive = False
        self._failing: dict[tuple[str, ...], Cell] = {}

    def by_hint(self) -> Explanation | None:
        """Adapters name the nodes that a toolchain complained of, where they can tell."""
        named = self.inquiry.sought.how.nodes
        suspects = [step for step in self.graph.operators if step.name in named]
        return next(filter(None, map(self._alone, suspects[:_MAX_HINTS])), None)

    def by_forgetting(self, failing: GraphTrial) -> Explanation | None:
        """Whether PyTorch gives the runtime's answer when a buffer loses what was written to it."""
        graph, buffers = self.graph, self._buffers
        for lost in [*([name] for name in buffers[:_MAX_BUFFERS]), *[buffers] * (len(buffers) > 1)]:
            trial = self.inquiry.unexecuted(forgetting(graph, lost), failing.actual)
            if {verdict.status for verdict in self.inquiry.verdicts(trial).values()} == {"pass"}:
                writers = [s for s in graph.steps if {*lost} & {graph.storage[n] for n in s.writes}]
                evidence = failing.cell.worst_vector
                return Explanation("state", writers[0], evidence, writers, "predicting")
        return None

    @property
    def _buffers(self) -> list[str]:
        """Those that carry something from one call to the next."""
        is_sequence = len(self.graph.samples[-1].calls) > 1
        return [name for name in self.graph.weights if is_sequence and name in self.graph.written]

    def by_exposing(self) -> Explanation | None:
        graph = self.graph
        if _elements(graph) > MAX_EXPOSED_ELEMENTS:
            self.notes.append("The intermediates are too large to return at once.")
            return None
        self.inquiry.progress(f"Returning the results of all {len(graph.operators)} operators")
        trial = self.inquiry.attempt(exposed(graph))
        verdicts = self.inquiry.verdicts(trial)
        wrong = [name for name in graph.outputs if verdicts and _is_wrong(verdicts[name])]
        if not wrong:
            self.notes.append(
                "Returning every intermediate hides the fault: it changes what is fused."
                if verdicts
                else f"With every intermediate returned, the program is {trial.cell.how}."
            )
            return None
        layers = list(_layers(graph, verdicts))
        relevant = {step.name for step in ancestors(graph, wrong)}
        bad = [(s, v) for s, v in layers if s.name in relevant and _is_wrong(v)]
        self.met_inconclusive |= any(
            step.name in relevant and verdict.status == "inconclusive" for step, verdict in layers
        )
        found = self._among(bad, trial) if bad else Explanation("boundary")
        return found and replace(found, method="exposing", layers=layers)

    def by_cutting(self) -> Explanation:
        steps, layers = self.graph.operators, {}

        def prefix_fails(length: int) -> bool:
            trial = self._attempt(steps[:length])
            if trial.cell.worst_vector and trial.cell.status not in ("invalid", "incomplete"):
                layers[length] = (steps[length - 1], trial.cell.worst_vector)
            return self._fails(trial.cell)

        if not steps:
            return Explanation("boundary")
        length = _least(len(steps), prefix_fails)
        if self.inquiry.sought.worst_vector is not None:
            layers.setdefault(length, (steps[length - 1], self.inquiry.sought.worst_vector))
        culprit, evidence = layers[length]
        found = self._alone(culprit) or self._in_company(steps[:length], evidence)
        return replace(found, layers=[layers[key] for key in sorted(layers)])

    def _among(
        self, bad: Sequence[tuple[Step, VectorResult]], shown: GraphTrial
    ) -> Explanation | None:
        """`bad` are the steps whose results are wrong and reach a wrong output."""
        first, verdict = bad[0]
        # Lost precision upstream must not take the blame for a plainly wrong answer.
        gross = [step for step, v in bad if v.kind != "precision"]
        suspects = gross[:1] if self.inquiry.sought.kind != "precision" else []
        suspects += [first] if not suspects or suspects[0] is not first else []
        if found := next(filter(None, map(self._alone, suspects)), None):
            return found
        upstream = ancestors(self.graph, self.graph.tensors_of(first))
        upstream = [step for step in upstream if self.graph.tensors_of(step)]
        upstream = upstream[: 1 + next(i for i, s in enumerate(upstream) if s is first)]
        if len(upstream) > 1:
            # An error can stay within its layer's allowance, and show only further on.
            self.inquiry.progress(f"Trying {len(upstream)} operators, each on PyTorch's values")
            apart = self.inquiry.attempt(cut(self.graph, upstream, apart=True))
            for step, own in _layers(self.graph, self.inquiry.verdicts(apart)):
                self.met_inconclusive |= own.status == "inconclusive"
                if _is_wrong(own) and (found := self._alone(step)):
                    return found
        if not self._buffers and self._is_right_for_what_it_got(first, shown):
            return Explanation("accumulation", first, verdict)
        if not self._fails(self._attempt(upstream).cell):
            self.notes.append(
                f"The first wrong result is that of {first.name} ({first.op}). It is right when "
                "only what leads to it runs, so another operator spoils it."
            )
            return None
        return self._in_company(upstream, verdict)

    def _alone(self, step: Step) -> Explanation | None:
        cell = self._attempt([step]).cell
        if not self._fails(cell):
            return None
        self.inquiry.smallest = cell
        return Explanation("operator", step, cell.worst_vector, [step])

    def _in_company(self, steps: Sequence[Step], verdict: VectorResult) -> Explanation:
        """The fewest steps before the last with which it fails. All of them are known to fail."""
        count = _least(len(steps), lambda n: n > 1 and self._fails(self._attempt(steps[-n:]).cell))
        self.inquiry.smallest = self._failing.get(tuple(step.name for step in steps[-count:]))
        return Explanation("combination", steps[-1], verdict, steps[-count:])

    def _is_right_for_what_it_got(self, step: Step, shown: GraphTrial) -> bool:
        """Judge the step's result against PyTorch's for the runtime's own intermediates."""
        part = cut(self.graph, [step])
        calls = [dict(zip(shown.graph.outputs, call, strict=True)) for call in shown.actual]
        sample = part.samples[-1]
        is_shown = {*part.outputs} <= {*shown.graph.outputs}
        if step.writes or not is_shown or len(calls) != len(sample.calls):
            return False
        feeds = [
            {name: got.get(name, clean) for name, clean in feed.items()}
            for feed, got in zip(sample.calls, calls, strict=True)
        ]
        part = replace(part, samples=(*part.samples[:-1], sample._replace(calls=feeds)))
        try:
            trial = self.inquiry.unexecuted(part, [[c[n] for n in part.outputs] for c in calls])
        except Failure:  # PyTorch refuses the runtime's intermediates.
            return False
        return all(v.status == "pass" for v in self.inquiry.verdicts(trial).values())

    def _attempt(self, steps: Sequence[Step]) -> GraphTrial:
        self.inquiry.progress(
            f"Trying {steps[0].name}" + (f" to {steps[-1].name}" if steps[1:] else " alone")
        )
        trial = self.inquiry.attempt(cut(self.graph, steps))
        if trial.cell.failed:
            self._failing[tuple(step.name for step in steps)] = trial.cell
        return trial

    def _fails(self, cell: Cell) -> bool:
        """A wrong intermediate need not be wrong in the way that the output is."""
        original = self.inquiry.sought
        self.met_inconclusive |= cell.status == "inconclusive"
        if "overwritten-input" in (original.kind, cell.kind):
            return cell.kind == original.kind
        if original.status in ("mismatch", "unsupported"):
            return cell.status == original.status
        return self.inquiry.fails_alike(cell)


def _is_wrong(verdict: VectorResult) -> bool:
    """An inconclusive result is not known to be right, but it is no ground for blame."""
    return verdict.status == "mismatch"


def _least(most: int, holds: Callable[[int], bool]) -> int:
    """A count for which it holds, and not for one less. It holds for `most`."""
    fails_at = 0
    while most - fails_at > 1:
        middle = (fails_at + most) // 2
        fails_at, most = (fails_at, middle) if holds(middle) else (middle, most)
    return most


def _layers(graph: Graph, verdicts: dict[str, VectorResult]) -> Iterator[tuple[Step, VectorResult]]:
    for step in graph.operators:
        shown = [verdicts.get(shown_as(n)) or verdicts.get(n) for n in graph.tensors_of(step)]
        if known := [verdict for verdict in shown if verdict is not None]:
            yield step, min(known, key=_severity)


def _severity(verdict: VectorResult) -> tuple[int, int]:
    """Not `worst_of`: these are of different tensors, and none makes up for another."""
    return STATUSES.index(verdict.status), KINDS.index(verdict.kind or KINDS[0])


def _elements(graph: Graph) -> int:
    sizes = {
        (number, name): values[name].numel()
        for number, step, values in graph.walk(graph.samples[-1])
        for name in (step.reads if step else graph.outputs)
        if name not in graph.scalars and name not in graph.weights
    }
    return sum(sizes.values())

"""The record of each layer: its verdict, its own error, and the error that has built up."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from torch import Tensor

from runparity._api.parts import Layer
from runparity._api.records import VectorResult
from runparity._base.text import first_line
from runparity._cases.flatten import FlatVector
from runparity._engine.subject import Subject
from runparity._graph.assembling import Moment
from runparity._graph.counterparts import Counterparts
from runparity._graph.graph import Sample
from runparity._graph.parts import Part, Partition, kind
from runparity._graph.reading import graph_of
from runparity._judge.accuracy import accuracy, as_narrowed
from runparity._judge.expected import Expected
from runparity._models.unquantised import float_program
from runparity._workers.attempt import Failure

_Values = Mapping[str, Tensor]
_PASS = VectorResult(name="", status="pass")


@dataclass
class LayerTrial:
    """How the layers fared in one moment. Verdicts are by layer, and tensors by value."""

    moment: Moment
    verdicts: dict[str, VectorResult] = field(default_factory=dict)
    actual: dict[str, Tensor] = field(default_factory=dict)
    narrowed: dict[str, Tensor] = field(default_factory=dict)
    first_fault: Part | None = None

    def add(
        self,
        part: Part,
        verdict: VectorResult,
        expected: Sequence[Expected],
        actual: Sequence[Tensor],
    ) -> None:
        if part.whole and (verdict.status != "mismatch" or self._is_wrong(part)):
            return
        self.verdicts[part.name] = verdict
        self.actual.update(zip(part.outputs, actual, strict=True))
        self.narrowed.update(zip(part.outputs, as_narrowed(expected) or (), strict=False))
        if verdict.status == "mismatch" and self.first_fault is None:
            self.first_fault = part

    def forget_values(self) -> None:
        """Keep what a ruling on its vector needs."""
        self.moment = Moment(self.moment.sample._replace(calls=[]), self.moment.call)
        self.actual, self.narrowed = {}, {}
        self.verdicts = {n: _PASS if v.status == "pass" else v for n, v in self.verdicts.items()}

    def _is_wrong(self, part: Part) -> bool:
        return self.verdicts[part.name].status == "mismatch"


def describe_layers(
    subject: Subject,
    partition: Partition,
    trials: Sequence[LayerTrial],
    shown: LayerTrial,
    run_chain: Callable[[], list[Tensor]] | None,
    notes: list[str],
) -> list[Layer]:
    """The figures are those of the trial `shown`. What cannot be measured goes into the notes."""
    eager = shown.moment.tensors
    own_floats: _Values = {}
    floats: _Values = {}
    chained: _Values = {}
    try:
        if subject.case.unquantised is not None:
            own_floats, floats = _float_values(subject, partition, shown.moment)
        if run_chain and (subject.case.unquantised is not None or shown.narrowed):
            names = [name for part in partition.parts for name in part.outputs]
            chained = dict(zip(names, run_chain(), strict=False))
    except Failure as failure:
        notes.append(f"some figures of its layers are missing: {first_line(failure.message)}")
    layers = []
    for part in partition.parts:
        of = functools.partial(_outputs, part)
        verdict = _verdict(part, trials, shown)
        layer = Layer(
            name=part.name,
            module=part.module_class,
            ops=list(dict.fromkeys(map(kind, part.steps))),
            **verdict.model_dump(
                include={"status", "kind", "message", "allowance_used", "max_steps"}
            ),
        )
        reference = of(eager) or []
        if shown.narrowed and subject.case.unquantised is None:
            layer.own = accuracy(reference, of(shown.narrowed) or reference, of(shown.actual))
            layer.total.delivered_db = accuracy(reference, reference, of(chained)).delivered_db
        else:
            layer.own = accuracy(of(own_floats), reference, of(shown.actual))
            layer.total = accuracy(of(floats), reference, of(chained))
        layers.append(layer)
    return layers


def _outputs(part: Part, values: _Values) -> list[Tensor] | None:
    found = [values[name] for name in part.outputs if name in values]
    return found if len(found) == len(part.outputs) else None


def _verdict(part: Part, trials: Sequence[LayerTrial], shown: LayerTrial) -> VectorResult:
    verdicts = [trial.verdicts[part.name] for trial in (shown, *trials)]
    order = ("mismatch", "pass", "inconclusive")
    return min(verdicts, key=lambda verdict: order.index(verdict.status))


def _float_values(
    subject: Subject, partition: Partition, moment: Moment
) -> tuple[_Values, _Values]:
    """With each layer on the quantised model's values, and with the float model left to itself."""
    name, category, calls = moment.sample
    vector = FlatVector(name, category, [tuple(call.values()) for call in calls])
    with subject.blaming("export", "the unquantised model cannot be taken apart"):
        example = vector.calls[moment.call]
        shapes = repr([getattr(value, "shape", None) for value in example])
        program = subject.keep(shapes, lambda: float_program(subject, example))
        graph = graph_of(program, [vector])
    counterparts = Counterparts(partition, graph)
    sample: Sample = graph.samples[0]
    with subject.blaming("reference", "PyTorch fails on the unquantised model"):
        own, total = (counterparts.values(sample, moment, apart=apart) for apart in (True, False))
    return own, total

"""Finds the few layers of a quantised file to leave in float, so that it meets its gates."""

import bisect
import contextlib
import functools
import itertools
import math
from collections.abc import Iterator, Sequence

from torch import Tensor

from runparity._api.parts import AdvicePart, Unquantising
from runparity._base.tensors import dense
from runparity._base.text import first_line
from runparity._engine.analysis import Analysis, Bench
from runparity._engine.outcome import Addition, Outcome
from runparity._inside.costs import measure_costs
from runparity._inside.examination import Row
from runparity._inside.file_tensors import FileTensor
from runparity._inside.looking import look_inside, replaying
from runparity._inside.noise import folded_factor
from runparity._inside.tape import widened
from runparity._judge.agreement import Meter
from runparity._workers.attempt import Failure

# More layers than this are not "a few", and the file is better quantised in another way.
_MOST_LAYERS = 32
# The layers whose cost to the output is measured, of those that lose most themselves.
_MOST_RANKED = 96
# The search runs on so many samples. Only its answer is tried on all.
_SEARCHED_SAMPLES = 64


class UnquantisingAdvice(Analysis):
    """For a file that misses a gate although no layer is wrong."""

    def conclude(self, outcome: Outcome) -> Addition | None:
        cell = outcome.cell
        if not (cell.quantised and cell.inside and cell.kind == "requirement"):
            return None
        vectors = (vector for group in self.subject.groups() for vector in group)
        try:
            with look_inside(
                self.bench, next(v for v in vectors if v.name == cell.layers_vector)
            ) as look:
                # A runner that cannot do it says so before the costs are measured.
                self.bench.column.executor.inside(
                    "unquantise", look.build, [], self.bench.new_attempt(), nodes=[]
                )
                with replaying(self.bench):
                    measure_costs(look.tape, look.rows, _MOST_RANKED)
            advice = _Search(self.bench, look.rows).advice()
        except Failure as failure:
            if failure.status == "unsupported":
                return None
            note = (
                f"the search for layers to leave unquantised failed: {first_line(failure.message)}"
            )
            return Addition(notes=[note], log=failure.details)
        return Addition(cell=AdvicePart(unquantising=advice)) if advice else None


class _Search:
    def __init__(self, bench: Bench, rows: Sequence[Row]) -> None:
        self._bench, self._rows = bench, rows
        costs = {row: cost for row in rows if (cost := row.layer.cost_db) is not None}
        self._ranked = sorted(costs, key=costs.__getitem__)
        self._most = min(_MOST_LAYERS, math.ceil(len(rows) / 2), len(costs))

    def advice(self) -> Unquantising | None:
        """The count is doubled until it is enough, and then halved back."""
        if not self._most:
            return None
        quick = functools.cache(functools.partial(self._trial, samples=_SEARCHED_SAMPLES))
        low, high = 0, 1
        while not quick(high).is_confirmed and high < self._most:
            low, high = high, min(2 * high, self._most)
        if quick(high).is_confirmed:
            counts = range(low + 1, high)
            high = low + 1 + bisect.bisect(counts, False, key=lambda n: quick(n).is_confirmed)
        is_all = len(self._bench.subject.headings) <= _SEARCHED_SAMPLES
        found = quick(high) if is_all else self._trial(high)
        while not (is_all or found.is_confirmed) and high < self._most:
            found = self._trial(high := min(2 * high, self._most))
        return found if found.nodes else None

    def _trial(self, count: int, samples: int | None = None) -> Unquantising:
        bench, case = self._bench, self._bench.subject.case
        chosen = {each for row in self._ranked[:count] for each in (row, *self._readers(row))}
        rows = [row for row in self._rows if row in chosen]
        nodes = [node for row in rows for node in row.layer.nodes]
        weights = [dense(weight) for row in rows for weight in _weights(row)]
        names = bench.subject.arguments.output_names
        meter = Meter(case.task or "any", case.requirements, "reference", names)
        attempt, executor = bench.new_attempt(), bench.column.executor
        with bench.column.compiled(bench.subject.compile_input, attempt) as build:
            told, _ = executor.inside("unquantise", build, weights, attempt, nodes=nodes)
            shares = bench.subject.shares_instance and not bench.wiring.is_stateful
            with (
                executor.sharing(build, bench.new_attempt()) if shares else contextlib.nullcontext()
            ):
                every = (v for group in bench.subject.groups() for v in group if not v.is_further)
                for vector in itertools.islice(every, samples):
                    (response,) = bench.execute(build, [vector.calls])
                    if response.failure:
                        raise response.failure
                    run_eager = functools.partial(bench.subject.run_eager, vector)
                    eager = bench.subject.keep_for(vector, "eager", run_eager)
                    meter.add(vector.name, eager, response.outputs, vector.counted)
        measured = [(g, f) for g in case.requirements for f in meter.figures() if f.answers(g)]
        return Unquantising(
            layers=[row.layer.name for row in rows],
            nodes=told["nodes"],
            is_confirmed=all(gate.holds(figure.measured_for(gate)) for gate, figure in measured),
            figures=[f"{g.measure} {f.spell(f.measured_for(g))}" for g, f in measured],
        )

    def _readers(self, row: Row) -> Iterator[Row]:
        """A result stays quantised for as long as a quantised layer reads it."""
        owners = {node: each for each in self._rows for node in each.layer.nodes}
        waiting: list[FileTensor] = [row.match.tensor] if row.match and row.match.range else []
        while waiting:
            for reader in waiting.pop().readers:
                # The way back to floats is shared by all of them, and belongs to none.
                if reader.path and (owner := owners.get(reader.node)):
                    yield owner
                else:
                    waiting.append(reader)


def _weights(row: Row) -> Iterator[Tensor]:
    """As the model has them, and with a batch norm folded in."""
    for step in row.steps:
        for argument in step.arguments:
            if isinstance(argument, Tensor) and argument.is_floating_point():
                yield (weight := widened(argument))
                factor = folded_factor(row.steps, step)
                if step.kind == "convolution" and 1 < len(factor) == len(weight):
                    yield weight * factor.view(-1, *[1] * (weight.dim() - 1))

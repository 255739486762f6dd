"""Decides, as pytest reaches each cell, whether it is evaluated in a pack or alone."""

import contextlib
import functools
import math
import random
import traceback
from collections.abc import Sequence

from runparity._api.records import Cell
from runparity._base.plugins import is_shipped
from runparity._engine.engine import Engine
from runparity._engine.outcome import Outcome
from runparity._jobs import job_for
from runparity._pytest.batches import assign_batches
from runparity._pytest.nodes import CellItem
from runparity._pytest.replays import Replays
from runparity._pytest.settings import Settings
from runparity._runs.baselines.baseline import Baseline
from runparity._service.family import return_free_memory
from runparity._workers.attempt import Failure
from runparity._workers.specs import RunnerSpec

RECHECK_ONE_IN = 50
KNOWN_HANG_SECONDS = 10.0


class Dispatcher:
    def __init__(
        self,
        items: Sequence[CellItem],
        engine: Engine,
        baseline: Baseline,
        settings: Settings,
        workers: int,
    ) -> None:
        self._engine, self._baseline, self._settings = engine, baseline, settings
        numbers = assign_batches([item.row.id for item in items], settings.packing, workers)
        batches: dict[int, list[CellItem]] = {}
        for item in items:
            batches.setdefault(numbers[item.row.id], []).append(item)
        self._batch_of = {item: batch for batch in batches.values() for item in batch}
        self._items = {item.name: item for item in items}
        layers, size = settings.options.layers, settings.engine.cache_size
        self._job = functools.cache(
            functools.partial(job_for, layers=layers, advises=True, cache_size=size)
        )
        self._batch: list[CellItem] = []
        self._previous: CellItem | None = None
        self._packed_runners: set[str] = set()
        self._packed: dict[str, Outcome] = {}
        self._rechecks: set[str] = set()
        self._packed_count = 0
        self._random = random.Random(settings.seed)
        self._in_use = list({item.spec.name: item.spec for item in items}.values())
        self._replays = Replays(engine)
        engine.warm_up(self._in_use)

    def evaluate(self, cell_id: str) -> Outcome:
        """Without the tensors, since it goes to another process."""
        outcome = self._evaluate(self._items[cell_id])
        return Outcome(outcome.cell, outcome.environment, outcome.log)

    def _evaluate(self, item: CellItem) -> Outcome:
        self._advance_to(item)
        if item.spec.name not in self._packed_runners:
            self._packed_runners.add(item.spec.name)
            self._pack_from(item)
        packed = self._packed.pop(item.name, None)
        if packed is not None and item.name not in self._rechecks:
            outcome = packed
        else:
            outcome = self._evaluate_alone(item)
            if packed is not None:
                outcome.cell.notes.append(_recheck_note(packed.cell, outcome.cell))
        if outcome.cell.status != "incomplete" and not outcome.cell.case_digest:
            self._record_gates(item, outcome.cell)
        if not self._baseline.lists(item.name):
            # A baseline is more exact: it tells a refused case from others of its operator.
            self._engine.refusals[item.spec.name].learn(outcome.cell)
        every_vector_ran = not self._settings.options.vectors
        self._baseline.mark(outcome.cell, outcome.environment.hardware, every_vector_ran)
        return outcome

    def _record_gates(self, item: CellItem, cell: Cell) -> None:
        """The engine builds no case for a runner that is missing. Shipped cases have no gates."""
        if not is_shipped("suites", item.row.source):
            with contextlib.suppress(Failure):  # A case that cannot be built has none.
                cell.gates = list(
                    map(str, self._engine.subject(self._job(item.row)).case.requirements)
                )

    def _evaluate_alone(self, item: CellItem) -> Outcome:
        job, engine = self._job(item.row), self._engine
        hangs = self._baseline.knows_to_hang(item.name, engine.column(item.spec).environment)
        # Who names a deadline may want to know whether that is enough.
        if hangs and not self._settings.options.cell_timeout:
            seconds = min(KNOWN_HANG_SECONDS, engine.settings.cell_timeout)
            outcome = engine.evaluate(job, item.spec, seconds)
            if outcome.cell.stage == "compile" and outcome.cell.status == "timeout":
                outcome.cell.notes.append(f"known to hang, so it got only {seconds:g} s")
                return outcome
        column = engine.column(item.spec)
        (outcome,), _ = self._replays.outcomes(
            [job], column, lambda: [engine.evaluate(job, item.spec)], "alone"
        )
        return outcome

    def _advance_to(self, item: CellItem) -> None:
        if self._batch_of[item] is not self._batch:
            self._engine.release({self._job(other.row) for other in self._batch})
            self._batch = self._batch_of[item]
            self._packed_runners.clear()
            self._packed.clear()
            return_free_memory()
        elif self._previous is not None and self._previous.row != item.row:
            self._engine.release([self._job(self._previous.row)])
        self._previous = item

    def _pack_from(self, item: CellItem) -> None:
        if not self._packs(item.spec):
            return
        members = [
            other
            for other in self._batch[self._batch.index(item) :]
            if other.spec is item.spec and not self._baseline.wants_solo(other.name)
        ]
        if not members[1:]:
            return
        jobs, column = [self._job(each.row) for each in members], self._engine.column(item.spec)
        is_expected = functools.partial(
            self._baseline.expects, hardware=column.environment.hardware
        )
        evaluate = functools.partial(self._engine.evaluate_packed, jobs, item.spec, is_expected)
        expectations = self._baseline.expectations(each.name for each in members)
        try:
            packed, is_replayed = self._replays.outcomes(jobs, column, evaluate, expectations)
        except Exception:
            traceback.print_exc()  # A fault in packing costs time only: the cells run alone.
            return
        self._packed.update((outcome.cell.id, outcome) for outcome in packed)
        # A pack that was replayed had its recheck when it was made.
        if item.spec is self._rechecked_runner and not is_replayed:
            before, self._packed_count = self._packed_count, self._packed_count + len(packed)
            due = math.ceil(self._packed_count / RECHECK_ONE_IN) - math.ceil(
                before / RECHECK_ONE_IN
            )
            self._rechecks.update(outcome.cell.id for outcome in self._random.sample(packed, due))

    @functools.cached_property
    def _rechecked_runner(self) -> RunnerSpec:
        """One runner in each run, so that a warm run loads one compiler and not all."""
        return self._random.choice([spec for spec in self._in_use if self._packs(spec)])

    def _packs(self, spec: RunnerSpec) -> bool:
        described = self._engine.column(spec).description
        return self._settings.packing and described.packs and not described.unavailable


def _recheck_note(packed: Cell, alone: Cell) -> str:
    if packed.status == alone.status:
        return f"it {'failed' if alone.failed else 'passed'} in a pack, and was rechecked alone"
    if packed.failed:
        return "it failed otherwise in a pack than alone: other packed cells may too, so try --solo"
    return "it passed in a pack and fails alone: other packed passes may too, so try --solo"

"""Cells of the shipped suites, executed again without building, exporting or judging them.

Such a row follows from the installed files and the CPU, and the judge is a pure function. So if an
artifact gives the same bits for the same inputs, its cell has the same verdict.
"""

import functools
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from runparity._api.records import Cell
from runparity._base.plugins import is_shipped
from runparity._base.tensors import digest_of
from runparity._engine.engine import Engine
from runparity._engine.job import Job
from runparity._engine.outcome import Outcome
from runparity._workers.attempt import Failure
from runparity._workers.cache import Cache
from runparity._workers.code_digest import harness_digest
from runparity._workers.column import Column
from runparity._workers.transcript import Execution

# These choose PyTorch's kernels.
_VARIABLES = ("ATEN_", "DNNL_", "MKL_", "ONEDNN_", "PYTORCH_", "TORCH_")


class Replays:
    def __init__(self, engine: Engine) -> None:
        self._engine, settings = engine, engine.settings
        self._cache = (
            Cache(settings.cache_size) if settings.cache_size and settings.repeat == 1 else None
        )

    def outcomes(
        self, jobs: Sequence[Job], column: Column, evaluate: Callable[[], list[Outcome]], how: str
    ) -> tuple[list[Outcome], bool]:
        """What `evaluate` gives, and whether it was spared. `how` is all else that shapes that."""
        is_known = column.description.fingerprint and not column.is_remote
        sources = {job.source for job in jobs}
        if not (self._cache and is_known and all(is_shipped("suites", s) for s in sources)):
            return evaluate(), False
        key = digest_of(
            [self._surroundings, column.identity, column.spec.name, how, *(j.id for j in jobs)]
        )
        record = self._cache.fetch(key)
        if record and (found := self._replayed(record, column)) is not None:
            return found, True
        with column.transcribing() as transcript:
            outcomes = evaluate()
        if transcript.is_whole and all(map(_is_lasting, outcomes)):
            cells = [[each.cell.model_dump_json(), each.log] for each in outcomes]
            executions = [each.as_json() for each in transcript.executions]
            self._cache.store(key, {"cells": cells, "executions": executions})
        return outcomes, False

    def _replayed(self, record: dict[str, Any], column: Column) -> list[Outcome] | None:
        started = time.monotonic()
        try:
            executions = map(Execution.from_json, record["executions"])
            if not all(column.repeats(each, self._engine.new_attempt()) for each in executions):
                return None
        except Failure:
            return None  # Evaluated in full, the cells will say so.
        outcomes = [
            Outcome(Cell.model_validate_json(cell), column.environment, log)
            for cell, log in record["cells"]
        ]
        for outcome in outcomes:
            outcome.cell.environment, outcome.cell.cached = column.environment_id, True
            outcome.cell.seconds = (time.monotonic() - started) / len(outcomes)
        return outcomes

    @functools.cached_property
    def _surroundings(self) -> str:
        """A suite may use any package that is installed. Their folders name their releases."""
        packages = sorted(each.name for place in sys.path for each in Path(place).glob("*-info"))
        variables = sorted(item for item in os.environ.items() if item[0].startswith(_VARIABLES))
        settings = self._engine.settings.model_dump_json(exclude={"cache_size"})
        return digest_of([harness_digest(), packages, variables, settings])


def _is_lasting(outcome: Outcome) -> bool:
    cell = outcome.cell
    is_settled = cell.status not in ("incomplete", "invalid", "skipped", "timeout")
    died_by_chance = outcome.worker_died and cell.status != "crash"
    return is_settled and not (died_by_chance or cell.flaky)

"""What a runner has refused during this run, so that it does not sink later packs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from runparity._api.records import Cell
from runparity._api.signature import base_name

if TYPE_CHECKING:
    from runparity._engine.subject import Subject


class Refusals:
    """A wrong guess costs only time: the case is compiled alone."""

    def __init__(self) -> None:
        self._refused: set[tuple[frozenset[str], str]] = set()

    def learn(self, cell: Cell) -> None:
        """From a cell that was compiled alone. Where no operator is blamed, all are together."""
        is_refused = cell.failed and cell.stage in ("compile", "load", "run")
        if (is_refused or cell.retried) and cell.ops:
            own = frozenset(map(base_name, cell.ops))
            self._refused.add((own.intersection(cell.how.operators) or own, cell.dtype))

    def foretell(self, subject: Subject) -> bool:
        own = set(map(base_name, subject.ops))
        return any(dtype == subject.job.dtype and ops <= own for ops, dtype in self._refused)

"""What a runner has refused during this run, so that it does not sink later packs."""

import math
from collections import Counter

from runparity._api.records import Cell
from runparity._api.signature import base_name
from runparity._engine.subject import Subject

# A refused pack costs about as much as this many cases compiled alone.
_COST_OF_A_REFUSAL = 3
_BENEFIT_OF_THE_DOUBT = 32.0
_ENOUGH_REFUSALS = 8
_FADING = 0.9


class Refusals:
    """A wrong guess costs only time: the case is compiled alone."""

    def __init__(self) -> None:
        self._refused = Counter[tuple[frozenset[str], str]]()
        self._taken = Counter[tuple[frozenset[str], str]]()
        # Of late, with older packs fading: the members that packs carried, and how many sank.
        self._carried, self._sunk = _BENEFIT_OF_THE_DOUBT, 0.0

    @property
    def members_per_late_failure(self) -> float:
        return self._carried / self._sunk if self._sunk else math.inf

    def count_pack(self, members: int, *, sank_late: bool) -> None:
        """Late is anything but a refusal at compile time, which comes early and names its nodes."""
        self._carried = self._carried * _FADING + members * (not sank_late)
        self._sunk = self._sunk * _FADING + sank_late

    def learn(self, cell: Cell) -> None:
        """Where no operator is blamed, all are together."""
        own = frozenset(map(base_name, cell.ops))
        is_refused = cell.failed and cell.stage in ("compile", "load", "run")
        if own and (is_refused or cell.retried):
            self._refused[own.intersection(cell.how.operators) or own, cell.dtype] += 1
        elif own and cell.has_verdict:
            self._taken[own, cell.dtype] += 1

    def foretell(self, subject: Subject) -> bool:
        """An operator that is mostly taken, and refused in some rare form, keeps nothing out."""
        own, dtype = set(map(base_name, subject.ops)), subject.job.dtype
        return self._is_mostly_refused(dtype) or any(
            count * _COST_OF_A_REFUSAL > self._times_taken(ops, dtype)
            for (ops, refused_in), count in self._refused.items()
            if refused_in == dtype and ops <= own
        )

    def _is_mostly_refused(self, dtype: str) -> bool:
        """Some runtimes have few kernels for a dtype, and name only the first that is missing."""
        refused, taken = (
            sum(count for (_, kind), count in counts.items() if kind == dtype)
            for counts in (self._refused, self._taken)
        )
        return refused >= _ENOUGH_REFUSALS and refused > taken

    def _times_taken(self, ops: frozenset[str], dtype: str) -> int:
        return sum(n for (own, kind), n in self._taken.items() if kind == dtype and ops <= own)

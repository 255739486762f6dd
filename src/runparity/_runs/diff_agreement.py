"""How a cell's figures on its task moved between two runs."""

import math
from collections.abc import Iterator

from runparity._api.records import Cell
from runparity._api.task_records import Agreement
from runparity._api.tasks import SHARES

# The shortfall from perfect must grow or shrink by this factor, and be more than rounding.
_FACTOR = 2.0
_ROUNDING = 1e-9


def agreement_changes(old: Cell, new: Cell) -> Iterator[tuple[bool, str]]:
    """Whether each change is for the worse, and its words. A share counts whenever it moves."""
    earlier = {(figure.title, figure.against): figure for figure in old.agreement}
    for now in new.agreement:
        if (was := earlier.get((now.title, now.against))) is None:
            continue
        less, more = sorted(map(_shortfall, (was, now)))
        if more > max(less * (1 if now.name in SHARES else _FACTOR), _ROUNDING):
            name = now.title + " against the float model" * (now.against == "float")
            words = f"{name} {was.spell(was.value)} -> {now.spell(now.value)}"
            yield _shortfall(now) == more, words


def _shortfall(figure: Agreement) -> float:
    if figure.name == "snr":
        return math.pow(10, min(-figure.value / 10, 300))
    return figure.value if figure.name == "kl" else 1 - figure.value

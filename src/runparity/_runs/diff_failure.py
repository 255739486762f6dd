"""How a failure changed, when its status, kind and stage did not."""

import math
from collections.abc import Iterator

from runparity._api.records import Cell, VectorResult
from runparity._runs.failure import Failure, differences


def failure_changes(old: Cell | VectorResult, new: Cell | VectorResult) -> Iterator[str]:
    """What baselines go by too, and then where a mismatch moved to, which they do not record."""
    yield from (found.words for found in differences(Failure.of(old), Failure.of(new)))
    if isinstance(old, VectorResult) and isinstance(new, VectorResult) and new.status == "mismatch":
        yield from _moves(old, new)


def _moves(old: VectorResult, new: VectorResult) -> Iterator[str]:
    if old.step is not None and new.step is not None and old.step != new.step:
        yield f"first wrong call {old.step} -> {new.step}"
    elif old.output is not None and new.output is not None and old.output != new.output:
        yield f"first wrong output {old.output} -> {new.output}"
    elif old.wrong_elements and old.worst and new.worst and old.worst.index == new.worst.index:
        got, gets = old.worst.actual, new.worst.actual
        if repr(got) != repr(gets) and not (math.isfinite(got) and math.isfinite(gets)):
            yield f"at {new.worst.index}, {got:.6g} -> {gets:.6g}"

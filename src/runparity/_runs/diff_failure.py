"""How a failure changed, when its status, kind and stage did not."""

import math
from collections.abc import Iterator

from runparity._api.records import Cell, VectorResult
from runparity._api.signature import Signature, headline

# A mismatch has changed when its error, or its count of elements, grew or shrank by this factor.
ERROR_FACTOR = 10.0
COUNT_FACTOR = 1.25


def message_changes(old: Cell | VectorResult, new: Cell | VectorResult) -> Iterator[str]:
    """Another exception, signal, exit status or refusal, or another wrong shape."""
    was, now = (r.how if isinstance(r, Cell) else Signature.of(r) for r in (old, new))
    if not was.equals(now):
        yield f"{headline(new.message)} (was: {headline(old.message)})"


def mismatch_changes(old: VectorResult, new: VectorResult) -> Iterator[str]:
    counts = {
        "wrong elements": (old.wrong_elements, new.wrong_elements),
        "misplaced NaN or infinities": (old.non_finite_errors, new.non_finite_errors),
    }
    for name, (was, now) in counts.items():
        if was is not None and now is not None and _moved(was, now, COUNT_FACTOR):
            yield f"{name} {was:,} -> {now:,}"
    before, after = old.finite_error, new.finite_error
    # Beside misplaced NaN alone, the finite error is only rounding.
    is_rounding = _is_only_special(old) and _is_only_special(new)
    if not (before is None or after is None or is_rounding) and _moved(before, after, ERROR_FACTOR):
        yield f"largest finite error {before:.3g} -> {after:.3g}"
    if old.step is not None and new.step is not None and old.step != new.step:
        yield f"first wrong call {old.step} -> {new.step}"
    elif old.output is not None and new.output is not None and old.output != new.output:
        yield f"first wrong output {old.output} -> {new.output}"
    elif old.wrong_elements and old.worst and new.worst and old.worst.index == new.worst.index:
        got, gets = old.worst.actual, new.worst.actual
        if repr(got) != repr(gets) and not (math.isfinite(got) and math.isfinite(gets)):
            yield f"at {new.worst.index}, {got:.6g} -> {gets:.6g}"


def _moved(old: float, new: float, factor: float) -> bool:
    # Written so that a figure which became NaN, or stopped being NaN, has moved.
    return repr(old) != repr(new) and not (new < old * factor and old < new * factor)


def _is_only_special(vector: VectorResult) -> bool:
    wrong, special = vector.wrong_elements or 0, vector.non_finite_errors or 0
    return vector.kind == "special-values" and 0 < wrong <= special

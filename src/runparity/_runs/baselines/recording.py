"""What a baseline records of a cell's results: only what is the same in all of them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from runparity._api.records import Cell, VectorResult
from runparity._api.vocabulary import WRONG_VALUES
from runparity._runs.baselines.entries import EVERY_VECTOR
from runparity._runs.failure import CUT, Failure, beyond

# A race does not move a value, or its error, by this factor. Memory that holds anything does.
_GARBAGE_SPAN = 1e6
# On one machine, even sums in another order leave a failure's size as it is.
_STEADY = 0.05
_MAX_MESSAGE = 240
_GARBAGE = Failure("mismatch", unstable=True, error=math.inf)
CORRUPTION = Failure(unstable=True, error=math.inf)


def failing_vectors(cell: Cell) -> list[VectorResult]:
    """A case that could not be built has no vectors, and fails as a whole.

    An inconclusive vector counts only if it leaves its cell inconclusive.
    """
    whole = VectorResult(
        name=EVERY_VECTOR, status=cell.status, stage=cell.stage, message=cell.message
    )
    harmless = {"pass", "compiled", "skipped"} | ({"inconclusive"} - {cell.status})
    return [vector for vector in cell.vectors or [whole] if vector.status not in harmless]


def failures_of(cell: Cell, repeats: Sequence[Cell], is_whole: bool) -> dict[str, Failure]:
    """By vector. `is_whole` says that every class of vector ran."""
    results = [cell, *repeats]
    if any(map(_corrupts_memory, results)):
        return {EVERY_VECTOR: CORRUPTION}
    failures = {}
    for vector in (vector for result in results for vector in failing_vectors(result)):
        same = [other for r in results for other in r.vectors if other.name == vector.name]
        failures[vector.name] = _common(same or [vector])
    failures = _with_lucky_garbage(failures)
    if (
        is_whole
        and cell.failed
        and cell.status != "mismatch"
        and len(failures) == len(cell.vectors)
    ):
        first, *others = failures.values()
        if all(other == first or _is_alike(first, other) for other in others):
            return {EVERY_VECTOR: first}
    return failures


def is_repeated_by(known: Mapping[str, Failure], cell: Cell) -> bool:
    """Whether the same vectors fail, with the same figures as far as a baseline keeps them."""

    def figures(failure: Failure) -> str:
        return repr((failure.symptom, failure.error, failure.wrong, failure.non_finite))

    ran = {vector.name for vector in cell.vectors}
    now = {vector.name: _recorded(vector) for vector in failing_vectors(cell)}
    return now.keys() == known.keys() & ran and all(
        figures(failure) == figures(known[name]) and not beyond(known[name], failure)
        for name, failure in now.items()
    )


def spanning(failures: Sequence[Failure]) -> Failure:
    """The unstable failure that covers them all."""
    statuses = {failure.status for failure in failures}
    errors = [failure.error for failure in failures if failure.error]
    counted = [failure for failure in failures if failure.wrong is not None]
    is_garbage = len({bool(failure.non_finite) for failure in counted}) > 1 or not all(
        error < min(errors) * _GARBAGE_SPAN for error in errors
    )
    worded = [f for f in failures if f.is_worded and f.message and not f.is_memory_fault]
    has_one_message = worded and not any(beyond(worded[0], other) for other in worded[1:])
    return Failure(
        status=statuses.pop() if len(statuses) == 1 else None,
        error=math.inf if is_garbage else max(errors, default=0.0 if counted else None),
        wrong=max((failure.wrong or 0 for failure in counted), default=None),
        non_finite=0 if is_garbage else max(failure.non_finite for failure in failures),
        unstable=True,
        message=worded[0].message if has_one_message else "",
    )


def is_wild(expected: float, actual: float) -> bool:
    """Whether an unstable element is too far off for anything but garbage."""
    return not abs(actual - expected) <= _GARBAGE_SPAN * max(abs(expected), 1)


def cut(message: str) -> str:
    """The start of a message, without its last word, which may not be whole."""
    return message.rsplit(maxsplit=1)[0] + CUT


def _recorded(result: VectorResult) -> Failure:
    failure = Failure.of(result)
    if failure.status == "inconclusive":
        return Failure(failure.status, stage=failure.stage)
    if failure.error is not None and math.isfinite(rounded := float(f"{failure.error:.1e}")):
        failure = replace(failure, error=rounded)
    message = failure.message if failure.is_worded else ""
    is_long = len(message) > _MAX_MESSAGE
    return replace(failure, message=cut(message[:_MAX_MESSAGE]) if is_long else message)


def _common(results: Sequence[VectorResult]) -> Failure:
    """Of the results of one vector. One at least is no pass."""
    failed = [result for result in results if result.status not in ("pass", "inconclusive")]
    if not failed:
        return _recorded(next(result for result in results if result.status != "pass"))
    first = Failure.of(failed[0])
    if not first.may_be_stray or all(_is_alike(first, Failure.of(other)) for other in results):
        return _recorded(failed[0])
    elements = [r.worst for r in failed if r.worst and math.isfinite(r.worst.error)]
    garbage = [_GARBAGE] if any(is_wild(e.expected, e.actual) for e in elements) else []
    return spanning([*map(_recorded, failed), *garbage])


def _is_alike(a: Failure, b: Failure) -> bool:
    def figures(failure: Failure) -> tuple[float, ...]:
        return failure.error or 0, failure.wrong or 0, failure.non_finite

    pairs = zip(figures(a), figures(b), strict=True)
    is_close = all(math.isclose(*pair, rel_tol=_STEADY) for pair in pairs)
    return a.symptom == b.symptom and is_close and not beyond(a, b)


def _corrupts_memory(cell: Cell) -> bool:
    """A memory fault beside other failures: which vector meets it depends on the heap."""
    failures = [Failure.of(v) for v in failing_vectors(cell) if v.stage != "compile"]
    return 0 < sum(failure.is_memory_fault for failure in failures) < len(failures)


def _with_lucky_garbage(failures: dict[str, Failure]) -> dict[str, Failure]:
    """Where most vectors are unstable, the wrong values of the others repeated only by luck.

    Where one gave garbage, so may all that are unstable.
    """
    is_mostly_unstable = sum(f.unstable for f in failures.values()) * 2 > len(failures)
    garbage = [_GARBAGE] if any(failure.is_garbage for failure in failures.values()) else []

    def widened(failure: Failure) -> Failure:
        is_lucky = is_mostly_unstable and failure.kind in WRONG_VALUES
        has_values = failure.unstable and failure.wrong is not None
        return spanning([failure, *garbage]) if is_lucky or has_values else failure

    return {name: widened(failure) for name, failure in failures.items()}

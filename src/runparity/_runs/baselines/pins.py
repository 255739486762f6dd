"""What a baseline holds of one failing vector, and when a failure goes beyond that."""

import math
from collections.abc import Mapping, Sequence

from runparity._api.records import Cell, VectorResult
from runparity._api.signature import Signature
from runparity._runs.baselines.entries import Pin

# Errors differ between CPUs, so only another order of magnitude is another failure.
MAX_GROWTH = 10
_MAX_NON_FINITE_GROWTH = 2
# On one machine, even sums in another order leave a failure's size as it is.
_STEADY = 0.05
_STRAY_KINDS = ("values", "special-values", "precision")
_MEMORY_FAULTS = ("SIGSEGV", "SIGBUS", "SIGABRT")


def failing_vectors(cell: Cell) -> list[VectorResult]:
    """A case that could not be built has no vectors, and fails as a whole.

    An inconclusive vector counts only if it leaves its cell inconclusive.
    """
    whole = VectorResult(name="*", status=cell.status, stage=cell.stage)
    harmless = {"pass", "compiled", "skipped"} | ({"inconclusive"} - {cell.status})
    return [vector for vector in cell.vectors or [whole] if vector.status not in harmless]


def corrupts_memory(cell: Cell) -> bool:
    """A memory fault beside other failures: which vector meets it depends on the heap."""
    failures = [vector for vector in failing_vectors(cell) if vector.stage != "compile"]
    faults = [vector for vector in failures if Signature.of(vector).cause in _MEMORY_FAULTS]
    return 0 < len(faults) < len(failures)


def with_lucky_garbage(pins: dict[str, Pin]) -> dict[str, Pin]:
    """Where most vectors give garbage, the wrong values of the others repeated only by luck."""
    if sum(pin.unstable for pin in pins.values()) * 2 <= len(pins):
        return pins
    garbage = Pin(unstable=True, status="mismatch")
    return {name: garbage if pin.kind in _STRAY_KINDS else pin for name, pin in pins.items()}


def pin_of(results: Sequence[VectorResult]) -> Pin:
    """What all the results of one vector have in common. One at least must have failed."""
    failures = [result for result in results if result.status not in ("pass", "inconclusive")]
    first = (failures or results)[0]
    if not failures:
        return Pin(status="inconclusive", stage=first.stage)
    if not _may_be_stray(first) or all(_is_alike(first, other) for other in results):
        error = first.finite_error
        if error is not None and math.isfinite(rounded := float(f"{error:.1e}")):
            error = rounded
        wrong, lost = first.wrong_elements, first.non_finite_errors or 0
        return Pin(
            status=first.status,
            kind=first.kind,
            stage=first.stage,
            error=error,
            wrong=wrong,
            non_finite=lost,
        )
    is_one_status = all(failure.status == first.status for failure in failures)
    return Pin(unstable=True, status=first.status if is_one_status else None)


def beyond(pin: Pin, vector: VectorResult) -> str:
    """How the vector's failure goes beyond the pin, or nothing if it does not."""
    if pin.unstable:
        is_stray = _may_be_stray(vector) or (vector.kind == "overwritten-input" and not pin.status)
        is_known = is_stray and pin.status in (None, vector.status)
        return (
            ""
            if is_known
            else f" was an unstable {pin.status or 'failure'}, and is {_symptom(vector)}"
        )
    if _symptom(pin) != _symptom(vector):
        return f" was {_symptom(pin)}, and is {_symptom(vector)}"
    for what, was, now in (
        ("largest error", pin.error, vector.finite_error),
        (
            "count of wrong elements",
            None if pin.wrong is None else max(pin.wrong, 1),
            vector.wrong_elements,
        ),
    ):
        if was is not None and now is not None and _has_grown(was, now):
            return f": the {what} grew from {was:.3g} to {now:.3g}"
    lost = vector.non_finite_errors or 0
    if pin.wrong is not None and lost > pin.non_finite * _MAX_NON_FINITE_GROWTH:
        return f": misplaced NaN and infinity grew from {pin.non_finite} to {lost}"
    return ""


def is_repeated_by(pins: Mapping[str, Pin], cell: Cell) -> bool:
    """Whether the same vectors fail, with the same figures as far as a pin keeps them."""
    ran = {vector.name for vector in cell.vectors}
    now = {vector.name: pin_of([vector]) for vector in failing_vectors(cell)}
    return now.keys() == pins.keys() & ran and all(
        pin.model_dump_json() == pins[name].model_dump_json() for name, pin in now.items()
    )


def _may_be_stray(result: VectorResult) -> bool:
    """Whether reading or writing outside a tensor could end like this."""
    is_sudden = result.status in ("crash", "error") and result.stage in ("load", "run")
    return is_sudden or result.kind in _STRAY_KINDS


def _is_alike(a: VectorResult, b: VectorResult) -> bool:
    def figures(result: VectorResult) -> tuple[float, ...]:
        return result.finite_error or 0, result.wrong_elements or 0, result.non_finite_errors or 0

    pairs = zip(figures(a), figures(b), strict=True)
    return _symptom(a) == _symptom(b) and all(math.isclose(*p, rel_tol=_STEADY) for p in pairs)


def _has_grown(was: float, now: float) -> bool:
    return was == was and not now <= was * MAX_GROWTH


def _symptom(result: Pin | VectorResult) -> str:
    kind = f" ({result.kind})" if result.kind else ""
    return f"{result.status}{kind} at {result.stage}"

"""The one rule for whether a vector fails as it did before. Baselines and `diff` both ask here."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from runparity._api.records import Cell, VectorResult
from runparity._api.signature import Signature, headline
from runparity._api.vocabulary import WRONG_VALUES, Kind, Stage, Status

# Errors and counts differ between CPUs, so only another order of magnitude is another failure.
MAX_GROWTH = 10
_MAX_NON_FINITE_GROWTH = 2
# It ends a message of which only the start is known.
CUT = "..."
_MEMORY_FAULT = re.compile(r"\bSIG(?:SEGV|BUS|ABRT)\b")
_SHAPE = re.compile(r"\w+\[[\d, ]*\]")


@dataclass(frozen=True)
class Failure:
    """How one vector fails. `error` is the largest finite error; the others count elements.

    An `unstable` failure differs from run to run. It has the largest figures seen, no kind and no
    stage, and a status only if that was always the same.
    """

    status: Status | None = None
    kind: Kind | None = None
    stage: Stage | None = None
    error: float | None = None
    wrong: int | None = None
    non_finite: int = 0
    unstable: bool = False
    message: str = ""

    @classmethod
    def of(cls, result: Cell | VectorResult) -> Self:
        found = cls(result.status, result.kind, result.stage, message=headline(result.message))
        if isinstance(result, Cell):
            return found
        lost = result.non_finite_errors or 0
        return replace(
            found, error=result.finite_error, wrong=result.wrong_elements, non_finite=lost
        )

    @property
    def symptom(self) -> str:
        words = ["unstable" if self.unstable else "", self.status, self.kind and f"({self.kind})"]
        has_stage = self.stage and self.status != "mismatch"
        return " ".join(filter(None, [*words, f"at {self.stage}" if has_stage else ""]))

    @property
    def is_worded(self) -> bool:
        """Whether its message tells it from others. That of wrong values only gives an example."""
        has_values = self.status == "mismatch" and self.kind != "structure"
        return not has_values and self.status != "inconclusive"

    @property
    def is_garbage(self) -> bool:
        """Whether its wrong elements may hold anything, as after a read outside a tensor."""
        return self.unstable and self.error == math.inf

    @property
    def is_memory_fault(self) -> bool:
        is_executing = self.status == "crash" and self.stage != "compile"
        return is_executing and bool(_MEMORY_FAULT.search(self.message))

    @property
    def may_be_stray(self) -> bool:
        """Whether reading or writing outside a tensor could end like this."""
        is_sudden = self.status in ("crash", "error") and self.stage in ("load", "run")
        return is_sudden or self.kind in WRONG_VALUES

    @property
    def is_steady_answer(self) -> bool:
        """Whether the program ran, kept to its own tensors, and gave a wrong answer."""
        return self.status == "mismatch" and not self.unstable and self.kind != "overwritten-input"


class Difference(NamedTuple):
    """A baseline excuses only a difference that `is_milder`."""

    words: str
    is_milder: bool = False


def differences(was: Failure, now: Failure) -> Iterator[Difference]:
    """Nothing, if it is the same failure. What `was` does not record is not compared."""
    if not _has_same_symptom(was, now):
        yield Difference(f"it was {was.symptom}, and is {now.symptom}")
    elif now.is_worded:
        if not _has_same_message(was, now):
            yield Difference(f"{now.message} (was: {was.message})")
    else:
        yield from _size_differences(was, now)


def beyond(was: Failure, now: Failure) -> str:
    """How a failure goes beyond an earlier one, or nothing if it does not."""
    return next((found.words for found in differences(was, now) if not found.is_milder), "")


def _has_same_symptom(was: Failure, now: Failure) -> bool:
    if not was.unstable:
        return was.symptom == now.symptom
    is_stray = now.may_be_stray or (now.kind == "overwritten-input" and not was.status)
    return is_stray and was.status in (None, now.status)


def _has_same_message(was: Failure, now: Failure) -> bool:
    # Which signal a stray access ends in depends on the heap.
    if not was.message or (now.is_memory_fault and (was.is_memory_fault or was.unstable)):
        return True
    old, new = was.message, now.message
    if old.endswith(CUT):
        old = old.removesuffix(CUT)
        new = " ".join(new.removesuffix(CUT).split()[: len(old.split())])
    if now.kind == "structure":
        return (_SHAPE.findall(old) or old.split()) == (_SHAPE.findall(new) or new.split())
    before, after = (
        Signature.of(VectorResult(name="", status=now.status or "error", message=message))
        for message in (old, new)
    )
    return before.repeats(after)


def _size_differences(was: Failure, now: Failure) -> Iterator[Difference]:
    if was.wrong is not None and now.wrong is not None:
        counts = max(was.wrong, 1), max(now.wrong, 1)
        yield from _moved("count of wrong elements", *counts, MAX_GROWTH)
    if was.is_garbage:
        return
    if was.wrong is not None or was.unstable:
        counts = was.non_finite, now.non_finite
        yield from _moved("count of misplaced NaN and infinities", *counts, _MAX_NON_FINITE_GROWTH)
    # Beside misplaced NaN alone, the finite error is only rounding.
    is_rounding = _is_only_special(was) and _is_only_special(now)
    if not (was.error is None or now.error is None or math.isnan(was.error) or is_rounding):
        yield from _moved("largest error", was.error, now.error, MAX_GROWTH)


def _moved(what: str, was: float, now: float, factor: int) -> Iterator[Difference]:
    figures = " to ".join(f"{n:,}" if isinstance(n, int) else f"{n:.3g}" for n in (was, now))
    if now > was * factor or math.isnan(now):
        yield Difference(f"the {what} grew from {figures}")
    elif was > now * factor:
        yield Difference(f"the {what} fell from {figures}", is_milder=True)


def _is_only_special(failure: Failure) -> bool:
    return failure.kind == "special-values" and 0 < (failure.wrong or 0) <= failure.non_finite

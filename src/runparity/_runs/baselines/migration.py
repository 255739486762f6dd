"""Opens baselines of formats 1 and 2, which have a table for each cell and match no message."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from runparity._api.vocabulary import KINDS, STATUSES, Kind, Stage, Status
from runparity._base.files import Table, canonical_key, validate
from runparity._runs.baselines.entries import EVERY_VECTOR, Contents, Entry, Group, Solo
from runparity._runs.baselines.recording import cut, is_wild
from runparity._runs.failure import CUT, Failure

_LAST_FORMAT = 2
# `accept` took so much of a cell's message as its reason. Users may have put their own instead.
_REASON_LENGTH = 160
_NUMBER = r"(-?(?:inf|nan|\d+(?:\.\d+)?(?:e[-+]\d+)?))"
_WRONG_ELEMENT = re.compile(rf"\bexpected {_NUMBER}, got {_NUMBER}(?: at | for |;| \()")
_EXAMPLE = re.compile(r"(?:[^:]*: )*expected \S+, got .* wrong\b.*")
_MESSAGES = {
    "error": re.compile(r"\w*(?:Error|Exception): .+"),
    "crash": re.compile(r"the worker died of SIG[A-Z]+\."),
    "mismatch": re.compile(r"(?:[^:]*: )*expected \w+\[[\d, ]*\], got \w+\[[\d, ]*\]"),
}


def _word(value: Any) -> Any:
    return value.strip().lower().replace("_", "-") if isinstance(value, str) else value


_ANY_CASE = BeforeValidator(_word)


class _Vector(Table):
    status: Annotated[Status | None, _ANY_CASE] = None
    kind: Annotated[Kind | None, _ANY_CASE] = None
    stage: Annotated[Stage | None, _ANY_CASE] = None
    error: float | None = None
    wrong: int | None = None
    non_finite: int = 0
    unstable: bool = False

    @model_validator(mode="after")
    def _says_how(self) -> Self:
        if self.status is None and not self.unstable:
            raise ValueError('it has no status. Add one, as in status = "mismatch".')
        return self


class _Failure(Table):
    cell: str
    platform: str = ""
    cpu_feature: str = ""
    seen_with: str = ""
    defect: str = ""
    reason: str = ""
    vectors: dict[str, _Vector] = Field(min_length=1)


class _Solo(Table):
    cell: str
    reason: str = ""


class _File(Table):
    format: int = _LAST_FORMAT
    failure: list[_Failure] = Field(default_factory=list)
    solo: list[_Solo] = Field(default_factory=list)


def is_older(data: Mapping[str, Any]) -> bool:
    """A file need not give its format."""
    keys = {canonical_key(key): value for key, value in data.items()}
    if "known" in keys:
        return False
    if isinstance(keys.get("format"), int):
        return bool(keys["format"] <= _LAST_FORMAT)
    return "failure" in keys or isinstance(keys.get("solo"), list)


def migrated(data: Mapping[str, Any], source: object) -> Contents:
    file = validate(_File, data, source)
    solo = [Solo(each.cell, each.reason) for each in file.solo]
    return Contents(file.format, list(map(_entry, file.failure)), solo)


def _entry(old: _Failure) -> Entry:
    vectors = {name: Failure(**vars(vector)) for name, vector in old.vectors.items()}
    vectors |= _sized(vectors, old.reason)
    reason = old.reason.strip()
    if name := _author_of(reason, vectors):
        vectors[name], reason = replace(vectors[name], message=message_from(old.reason)), ""
    group = Group(old.defect.strip(), reason, old.seen_with, old.platform, old.cpu_feature)
    return Entry(old.cell, vectors, group)


def message_from(reason: str) -> str:
    """A reason ended at a fixed length, or at the end of a line that only leads up to the next."""
    if len(reason) >= _REASON_LENGTH:
        return cut(reason)
    return reason.strip() + (CUT if reason.strip().endswith(":") else "")


def worst_vector(vectors: Mapping[str, Failure]) -> str:
    """The one that gave its cell's message."""

    def rank(name: str) -> tuple[int, int]:
        failure = vectors[name]
        return STATUSES.index(failure.status or "crash"), KINDS.index(failure.kind or "values")

    return min(vectors, key=rank)


def _author_of(reason: str, vectors: Mapping[str, Failure]) -> str | None:
    """The vector whose message the reason surely is. A refusal's could be anybody's words."""
    name = worst_vector(vectors)
    if not (worst := vectors[name]).is_worded:
        return name if _EXAMPLE.fullmatch(reason) else None
    # Each vector that runs has its own message, and `*` did not say that they were the same.
    is_for_many = name == EVERY_VECTOR and worst.status == "error" and worst.stage == "run"
    pattern = _MESSAGES.get(worst.status or "")
    is_sure = pattern and pattern.fullmatch(reason) and len(vectors) == 1 and not is_for_many
    return name if is_sure else None


def _sized(vectors: Mapping[str, Failure], reason: str) -> dict[str, Failure]:
    """An unstable failure had no figures, but the reason shows one element of the worst vector.

    Unless that is garbage, or memory was corrupted, the entry excuses no NaN or infinity.
    """
    names = [name for name, failure in vectors.items() if failure.unstable]
    bare = {name: Failure(vectors[name].status, unstable=True) for name in names}
    is_garbage = bare.get(EVERY_VECTOR) == Failure(unstable=True)
    error = None
    if names and (element := _WRONG_ELEMENT.search(reason)):
        expected, actual = map(float, element.groups())
        error = abs(actual - expected)
        is_garbage |= is_wild(expected, actual)
    if is_garbage:
        return {name: replace(failure, error=math.inf) for name, failure in bare.items()}
    if error and (worst := worst_vector(vectors)) in bare:
        bare[worst] = replace(bare[worst], error=float(f"{error:.1e}"))
    return bare

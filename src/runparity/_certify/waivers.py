"""The failures that a vendor admits, each with its reason."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from runparity._base.errors import UsageError, unknown
from runparity._base.files import Table, read_toml, validate
from runparity._certify.certificate import MAX_REASON, Fault, Waivable, Waiver
from runparity._certify.profile import FrozenRow, Profile
from runparity._setup.config import Names


def _folded(value: Any) -> Any:
    return [str(item).strip().lower() for item in (value if isinstance(value, list) else [value])]


class _Written(Table):
    rows: Names = Field(min_length=1)
    reason: str = Field(default="", max_length=MAX_REASON)
    vectors: Names = Field(default_factory=list)
    outcomes: Annotated[list[Waivable], BeforeValidator(_folded)] = Field(default_factory=list)

    @model_validator(mode="after")
    def _has_reason(self) -> Self:
        if not self.reason.strip():
            raise ValueError('a waiver needs a reason. Add reason = "...".')
        return self


class _File(Table):
    waivers: list[_Written] = Field(default_factory=list)


def read_waivers(path: Path, profile: Profile, runner: str) -> list[Waiver]:
    waivers = []
    for number, written in enumerate(validate(_File, read_toml(path), path).waivers, 1):
        try:
            rows = {r.id: r for name in written.rows for r in _named(name, profile, runner)}
            known = {vector.name for row in rows.values() for vector in row.vectors}
            for vector in sorted(set(written.vectors) - known):
                raise UsageError(unknown("vector", vector, known))
        except UsageError as error:
            raise UsageError(f"{path}, waiver {number}: {error}") from None
        reason = " ".join(written.reason.split())
        waivers.append(
            Waiver(rows=[*rows], reason=reason, vectors=written.vectors, outcomes=written.outcomes)
        )
    return waivers


def with_waivers(waivers: Sequence[Waiver], row: str, fault: Fault) -> list[Fault]:
    """The fault with its waiver's number, in parts if its vectors have different ones."""
    if (number := _excusing(waivers, row, fault)) or not fault.vectors:
        return [fault.model_copy(update={"waiver": number})]
    parts: dict[int | None, list[str]] = {}
    for vector in fault.vectors:
        alone = fault.model_copy(update={"vectors": [vector]})
        parts.setdefault(_excusing(waivers, row, alone), []).append(vector)
    return [fault.model_copy(update={"waiver": n, "vectors": part}) for n, part in parts.items()]


def _excusing(waivers: Sequence[Waiver], row: str, fault: Fault) -> int | None:
    """The number of the first waiver that covers the fault."""
    if fault.outcome not in get_args(Waivable):
        return None
    for number, waiver in enumerate(waivers, 1):
        has_vectors = not waiver.vectors or set() < set(fault.vectors) <= set(waiver.vectors)
        has_outcome = not waiver.outcomes or fault.outcome in waiver.outcomes
        if row in waiver.rows and has_vectors and has_outcome:
            return number
    return None


def _named(name: str, profile: Profile, runner: str) -> list[FrozenRow]:
    """There are no wildcards: a waiver lists what it excuses."""

    def spellings(row: FrozenRow) -> tuple[str, ...]:
        return row.id, f"{row.id}-{runner}", f"{row.suite}/{row.case}", row.case

    found = [row for row in profile.rows if name.strip() in spellings(row)]
    found = found or [
        r for r in profile.rows if name.strip().lower() in map(str.lower, spellings(r))
    ]
    if not found:
        problem = unknown("row", name, [n for row in profile.rows for n in (row.id, row.case)])
        raise UsageError(f"{problem} `runparity profile show` lists the rows of {profile.label}.")
    return found

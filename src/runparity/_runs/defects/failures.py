"""A failing vector, with what its cell shows of the operators behind it."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from runparity._api.defects import SEVERITIES, Severity
from runparity._api.records import Cell, VectorResult
from runparity._api.signature import base_name
from runparity._api.vocabulary import FAILURES

# The name of the vector that stands for a cell which failed before any ran.
WHOLE = "*"
# They stand beside the operator under test in many cases, and compute nothing.
_BOOKKEEPING = ("assert", "sym_", "lift_fresh", "detach", "alias")
_PLUMBING = re.compile(
    r"clone|contiguous|view|reshape|expand(_as)?|(un)?squeeze|t|transpose|permute|zeros(_like)?"
    r"|empty|to|dropout"
)
_CLASSES = ("ordinary", "huge", "tiny", "boundary", "special")


class Call(NamedTuple):
    """`options` is None where the run is too old to have them."""

    op: str
    dtypes: Sequence[str]
    options: Sequence[str] | None

    @property
    def dtype(self) -> str:
        """Later operands are often indices. That of `where` is not its condition's."""
        return self.dtypes[self.op == "where" and len(self.dtypes) > 1]

    def has(self, wanted: str) -> bool:
        """Whether an option, or its name alone, fits a pattern in lower case."""
        words = (word for option in self.options or () for word in (option, option.split("=")[0]))
        return any(fnmatchcase(word.lower(), wanted) for word in words)

    @property
    def after(self) -> list[str]:
        """The operators whose results it reads."""
        words = (option.partition("=") for option in self.options or ())
        return [value for name, _, value in words if name == "after"]


@dataclass(eq=False)
class Failure:
    cell: Cell
    vector: VectorResult
    calls: Sequence[Call]
    # It is known to go when any one of these is left out.
    passes: Sequence[str] = ()

    @functools.cached_property
    def severity(self) -> Severity:
        return severity_of(self.vector.status, self.vector.kind, self.vector.category)

    @property
    def rank(self) -> tuple[bool, bool, int, int]:
        """The cell's status comes from the first. What is wrong everywhere explains the rest."""
        category = self.vector.category
        is_lesser = self.vector.status != self.cell.status
        return (
            is_lesser,
            category != "ordinary",
            SEVERITIES.index(self.severity),
            _CLASSES.index(category),
        )

    @functools.cached_property
    def operators(self) -> list[str]:
        """Those that may be at fault."""
        names = list(dict.fromkeys(call.op for call in self.calls))
        return [name for name in names if not _PLUMBING.fullmatch(name)] or names


def severity_of(status: str, kind: str | None, category: str) -> Severity:
    if status != "mismatch":
        return "refusal" if status in ("unsupported", "invalid") else "crash"
    if kind in ("precision", "requirement"):
        return "precision"
    return "wrong" if category == "ordinary" else "edge"


def failures_of(cell: Cell) -> list[Failure]:
    """The one that decides the cell's defect is first."""
    if reduced := cell.reduced:
        return [Failure(cell, reduced.result, parse_calls(reduced.calls), reduced.passes)]
    failed = [vector for vector in cell.vectors if vector.status in FAILURES]
    whole = VectorResult(
        name=WHOLE, **cell.model_dump(include={"status", "kind", "stage", "message"})
    )
    calls = _suspects(cell)
    return sorted((Failure(cell, v, calls) for v in failed or [whole]), key=lambda f: f.rank)


def calls_of(cell: Cell) -> list[Call]:
    if cell.calls:
        return parse_calls(cell.calls)
    names = (op.split(".")[op.count(".") > 0].strip("_") for op in cell.ops)
    return [Call(name, [cell.dtype], None) for name in names if not name.startswith(_BOOKKEEPING)]


def parse_calls(described: Sequence[str]) -> list[Call]:
    calls = [Call(op, dtypes.split(","), rest) for op, dtypes, *rest in map(str.split, described)]
    return [call for call in calls if not call.op.startswith(_BOOKKEEPING)]


def _suspects(cell: Cell) -> list[Call]:
    """Those of the first wrong layer, or those that the toolchain blames, or else all."""
    calls = calls_of(cell)
    layer = next((layer for layer in cell.layers if layer.status == "mismatch"), None)
    blamed = layer.ops if layer else cell.how.operators
    return [call for call in calls if base_name(call.op) in blamed] or calls

"""All that evaluating a cell showed. Imports no torch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from runparity._api.records import Cell, Environment, VectorResult
from runparity._api.vocabulary import Record

if TYPE_CHECKING:
    from runparity._judge.expected import References
    from runparity._workers.executor import Response


@dataclass(kw_only=True)
class Addition:
    """What one analysis adds to a cell. A subclass holds what is not to be stored."""

    # Its own part of the cell, and of each vector by name.
    cell: Record | None = None
    vectors: Mapping[str, Record] = field(default_factory=dict)
    notes: Sequence[str] = ()
    vector_notes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Its verdicts on vectors, by name. They count only in a cell that has not failed.
    rulings: Mapping[str, VectorResult] = field(default_factory=dict)
    log: str = ""


_Kind = TypeVar("_Kind", bound=Addition)


@dataclass
class Outcome:
    cell: Cell
    environment: Environment
    log: str = ""
    # For each of the cell's vectors, if any ran. A stream's are not kept.
    responses: list[Response] = field(default_factory=list)
    references: list[References] = field(default_factory=list)
    # A digest of all the outputs, and the SHA-256 of each file that was compiled.
    bits: str = ""
    artifact: dict[str, str] = field(default_factory=dict)
    # Whether a worker died, and was replaced to confirm that.
    worker_died: bool = False
    # The cells of all the repeats, of which `cell` is the worst.
    repeats: list[Cell] = field(default_factory=list)
    additions: list[Addition] = field(default_factory=list)

    def addition(self, kind: type[_Kind]) -> _Kind | None:
        return next((each for each in self.additions if isinstance(each, kind)), None)

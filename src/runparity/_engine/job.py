"""What the engine is asked to evaluate."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from runparity._cases.suites import Row
from runparity._judge.oracle import Oracle, Replayed
from runparity._judge.policy import Rules


@dataclass(frozen=True, eq=False)
class Job:
    """`build` returns what the function of a case does. Without `rules`, the policy gives them."""

    suite: str
    case: str
    dtype: str
    build: Callable[[], Any]
    place: str = ""
    source: str = ""
    tags: Sequence[str] = ()
    oracle: Oracle = field(default_factory=Replayed)
    rules: Rules | None = None
    # The runner's recipes to try, if not all.
    recipes: Sequence[str] = ()
    # The passes that the runner is to leave out.
    without: Sequence[str] = ()
    # The declared case from which a worker can learn the program's own operators.
    origin: Row | None = None
    # Whether the job is that very case, so that another torch can export it again.
    is_original: bool = False
    # Tells a variant from the others of its id.
    mark: str = ""
    # Whether a variant is a whole model still.
    is_whole: bool = False

    @classmethod
    def of(cls, row: Row) -> Job:
        return cls(
            row.suite,
            row.case,
            row.dtype,
            functools.partial(row.definition.make, row.label, row.dtype),
            place=row.place,
            source=row.source,
            tags=row.definition.tags,
            origin=row if row.module else None,
            is_original=bool(row.module),
        )

    @property
    def id(self) -> str:
        return f"{self.suite}/{self.case}-{self.dtype}"

    @property
    def key(self) -> str:
        """By this a job that took PyTorch down is known again, in another process."""
        return self.id + self.mark

    @property
    def has_parts(self) -> bool:
        """Whether its layers may be judged apart. Most variants are a part already."""
        return self.oracle.asks_pytorch and (self.is_whole or not self.mark)

    @property
    def is_users_model(self) -> bool:
        """Not a part of one, nor a row of an installed suite, which is there to test toolchains."""
        is_installed = self.origin is not None and not self.origin.module.endswith(".py")
        return self.has_parts and not is_installed

    @property
    def title(self) -> str:
        return f"case {self.case} ({self.place})" if self.place else f"case {self.case}"

    def variant(self, build: Callable[[], Any], mark: str, recipes: Sequence[str] = ()) -> Job:
        """Another program under the same id, so that the same tolerances apply."""
        return replace(
            self, build=build, mark=mark, recipes=recipes, is_original=False, is_whole=False
        )

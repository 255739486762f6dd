"""What the engine is asked to evaluate."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from runparity._api.cases import Case
from runparity._cases.suites import Row
from runparity._engine.oracle import Oracle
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
    # Which oracle suits a case shows only once that is built.
    oracle: Callable[[Case], Oracle] = lambda case: Oracle()
    # Makes the Evaluator of a cell from its Bench, if the oracle brings none.
    evaluator: Callable[..., Any] | None = None
    # Each makes an Analysis from the Bench of one cell.
    analyses: Sequence[Callable[..., Any]] = ()
    rules: Rules | None = None
    # The runner's recipes to try, if not all.
    recipes: Sequence[str] = ()
    # The passes that the runner is to leave out.
    without: Sequence[str] = ()
    # The declared case from which a worker can learn the program's own operators.
    origin: Row | None = None
    # Tells a variant from the others of its id. Without it, the job is that very case.
    mark: str = ""

    @property
    def id(self) -> str:
        return f"{self.suite}/{self.case}-{self.dtype}"

    @property
    def key(self) -> str:
        """By this a job that took PyTorch down is known again, in another process."""
        return self.id + self.mark

    @property
    def title(self) -> str:
        return f"case {self.case} ({self.place})" if self.place else f"case {self.case}"

    def variant(self, build: Callable[[], Any], mark: str, recipes: Sequence[str] = ()) -> Job:
        """Another program under the same id, so that the same tolerances apply."""
        return replace(self, build=build, mark=mark, recipes=recipes, analyses=())

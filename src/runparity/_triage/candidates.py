"""Choosing, among the trials of a reduction, the smallest whose file shows the failure."""

import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from runparity._base.errors import UsageError
from runparity._graph.literals import Literals
from runparity._graph.source import comment
from runparity._triage.inquiry import GraphTrial
from runparity._triage.runner_calls import CANNOT_TELL
from runparity._triage.script import GONE, Check


@dataclass
class Candidate:
    """A trial as a file, and what that did when it was run."""

    trial: GraphTrial
    literals: Literals
    text: str
    check: Check = field(default=Check(None, False, "its run was interrupted"))
    facts: dict[str, Any] = field(default_factory=dict)
    # What its reader needs to run it.
    lines: list[str] = field(default_factory=list)
    is_fallback: bool = False

    @property
    def doubt(self) -> str:
        """Why it is no reproduction, or else nothing."""
        if self.check.reproduces:
            return ""
        how = "could not tell" if self.check.exit_status == CANNOT_TELL else "did not fail"
        return f"Where it was written, it {how}: {self.check.last_words}"

    def write(self) -> list[Path]:
        """Unless it was seen to fail, the file says so in its heading."""
        if not self.doubt:
            return self.literals.write(self.text)
        heading, _, rest = self.text.partition("\n\n")
        rest = rest.replace(GONE, "This script does not show the failure.")
        return self.literals.write(f"{heading}\n{comment(f'UNCONFIRMED. {self.doubt}')}\n\n{rest}")


def last_confirmed(
    smallest: Candidate,
    earlier: Sequence[GraphTrial],
    tried: Callable[[GraphTrial], Candidate | None],
) -> Candidate:
    """Or else `smallest`. Running a file is slow, so the earlier trials are searched by halves."""
    if smallest.check.reproduces or smallest.check.exit_status == CANNOT_TELL:
        return smallest
    best = smallest

    def is_too_small(trial: GraphTrial) -> bool:
        nonlocal best
        try:
            candidate = tried(trial)
        except UsageError:  # No file can hold this much of the graph.
            return False
        if candidate and candidate.check.reproduces:
            best = replace(candidate, is_fallback=True)
            return False
        return True

    bisect.bisect_left(earlier, True, key=is_too_small)
    return best

"""One failed graph: reduced to the operators that it needs, and written out if it is new."""

from __future__ import annotations

import contextlib
import functools

from runparity._api.records import Cell, Reduction
from runparity._base.errors import UsageError
from runparity._fuzz.folder import CASE_FILE, SCRIPT
from runparity._fuzz.messages import Reply
from runparity._graph.literals import Literals
from runparity._triage.guilty_passes import guilty_passes
from runparity._triage.inquiry import GraphTrial, Inquiry
from runparity._triage.reduce import Shrinker, drawn
from runparity._triage.reproductions import NEEDS_REAL_VALUES, case_text, choose, tried_script
from runparity._triage.runner_calls import CANNOT_TELL
from runparity._triage.sharing import values_of

_SECONDS_FOR_OPERATORS = 45.0
_SECONDS_FOR_TENSORS = 5.0


class FailedGraph:
    def __init__(self, inquiry: Inquiry, history: list[GraphTrial]) -> None:
        self._inquiry, self._history = inquiry, history

    @classmethod
    def of(cls, inquiry: Inquiry) -> FailedGraph | None:
        """Sets the cell's `reduced`. None if the failure does not come again."""
        cell, (graph, *others) = inquiry.cell, inquiry.forms
        start = None if others else GraphTrial.of(graph, inquiry.outcome)
        with contextlib.suppress(UsageError):
            start = start or inquiry.plainest()
        if start is None:
            cell.flaky = True
            return None
        shrinker = Shrinker(inquiry, start, functools.partial(_fails_too, inquiry))
        if not shrinker.within(_SECONDS_FOR_OPERATORS, shrinker.shrink_graph):
            cell.notes.append("there was no time to reduce it to the end")
        small = inquiry.sought = inquiry.smallest = shrinker.best.cell
        passes = [] if inquiry.known_defect() else guilty_passes(inquiry, shrinker.best.graph)
        assert small.worst_vector is not None
        result = small.worst_vector.model_copy()
        cell.reduced = Reduction(calls=small.calls, result=result, passes=passes)
        return cls(inquiry, shrinker.history)

    def deliver(self) -> Reply:
        inquiry = self._inquiry
        start = inquiry.attempt(self._history[-1].graph)
        if not inquiry.fails_alike(start.cell):
            return Reply(notes=["reduced and run again, it did not fail: it may be flaky"])
        shrinker = Shrinker(inquiry, start, inquiry.fails_alike)
        if hides_values := values_of(inquiry.target.row) == "real":
            shrinker.draw_values()
        shrinker.within(_SECONDS_FOR_TENSORS, shrinker.shrink_tensors)
        trial = drawn(inquiry, shrinker.best) if hides_values else shrinker.best
        if trial is None:
            return Reply(notes=[f"{NEEDS_REAL_VALUES} `reduce` and `repro` take --real-values."])
        folder, reply = inquiry.pool.make_folder(), Reply()
        trials = [*self._history[:-1], *shrinker.history[:-1], trial]
        try:
            literals = Literals(folder / CASE_FILE)
            literals.write(case_text(inquiry, trial, literals))
            script = choose(inquiry, folder / SCRIPT, trials, hides_values, tried_script)
        except UsageError as error:
            reply.notes.append(f"not all of its files could be written: {error}")
        else:
            assert script is not None
            script.write()
            if script.check.exit_status != CANNOT_TELL:
                reply.script_shows = script.check.reproduces
        reply.files = {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}
        return reply


def _fails_too(inquiry: Inquiry, part: Cell) -> bool:
    """A wrong intermediate need not be wrong in the way that the output is."""
    whole = inquiry.cell
    if whole.status != "mismatch" or "overwritten-input" in (whole.kind, part.kind):
        return inquiry.fails_alike(part)
    return part.status == "mismatch" and (part.kind != "precision" or whole.kind == "precision")

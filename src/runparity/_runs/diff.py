"""What changed between two runs."""

from collections.abc import Iterator
from typing import Literal, get_args

from runparity._api.records import Cell, Change, Comparison, Run, VectorResult
from runparity._api.vocabulary import FAILURES
from runparity._runs.diff_agreement import agreement_changes
from runparity._runs.diff_environment import (
    bisect_argv,
    cell_differences,
    environment_differences,
    triage_argv,
)
from runparity._runs.diff_failure import failure_changes
from runparity._runs.diff_sweep import sweep_changes
from runparity._runs.upgrade import predates_inconclusive

ChangeKind = Literal["regression", "lost", "changed", "drift", "fix", "added"]
News = tuple[ChangeKind, str]

CHANGE_KINDS: tuple[ChangeKind, ...] = get_args(ChangeKind)
BAD_NEWS: tuple[ChangeKind, ...] = ("regression", "lost")

# Drift: the share of the allowance used grew by this factor, and by this much of the allowance.
DRIFT_FACTOR = 1.5
DRIFT_RISE = 0.2

# How much a status says about the runtime. Passes and the runtime's failures say most.
_EVIDENCE = {"incomplete": 0, "skipped": 0, "invalid": 0, "compiled": 1, "inconclusive": 2}
_VERDICT = 3
# The runtime gave an answer, and nothing was found wrong with it.
_UNFAULTED = ("pass", "inconclusive")
_BUILD_STAGES = ("reference", "export", "compile")


def compare(old: Run, new: Run) -> Comparison:
    old = _under_new_names(old, new)
    old_cells = {cell.id: cell for cell in old.cells}
    changes = []
    for cell in new.cells:
        before = old_cells.pop(cell.id, None)
        if before is None:
            changes.append(_change("added", None, cell))
        elif finding := _classify(before, cell):
            changes.append(_explained(finding, old, before, new, cell))
    changes += [_change("lost", cell, None) for cell in old_cells.values()]
    changes.sort(key=lambda change: (CHANGE_KINDS.index(change.kind), change.after == "pass"))
    return Comparison(
        old_started=old.started, environments=environment_differences(old, new), changes=changes
    )


def _under_new_names(old: Run, new: Run) -> Run:
    """Where each run has one release of a runner that the other lacks, they are one column."""
    before, after = set(old.runners), set(new.runners)
    names = {}
    for base in {runner.partition("@")[0] for runner in before - after}:
        was, now = (
            [runner for runner in only if runner.partition("@")[0] == base]
            for only in (before - after, after - before)
        )
        if len(was) == len(now) == 1:
            names[was[0]] = now[0]
    cells = [
        cell.model_copy(update={"id": f"{cell.row}-{name}", "runner": name})
        if (name := names.get(cell.runner))
        else cell
        for cell in old.cells
    ]
    return old.model_copy(update={"cells": cells})


def verdict(result: Cell | VectorResult | None) -> str:
    if result is None:
        return "absent"
    return f"{result.status} ({result.kind})" if result.kind else result.status


def _evidence(result: Cell | VectorResult) -> int:
    return _EVIDENCE.get(result.status, _VERDICT)


def _change(kind: ChangeKind, old: Cell | None, new: Cell | None) -> Change:
    cell = new or old
    assert cell is not None
    before, after = verdict(old), verdict(new)
    return Change(
        kind=kind, id=cell.id, runner=cell.runner, before=before, after=after, marks=cell.marks
    )


def _explained(finding: News, old: Run, before: Cell, new: Run, cell: Cell) -> Change:
    change = _change(finding[0], before, cell)
    change.detail = finding[1]
    change.context = cell_differences(before, cell)
    if change.kind == "regression":
        category = _regressed_class(before, cell) if before.failed else None
        change.has_spread = category == "ordinary" and not _fails_ordinary(before)
        # A bisection needs a verdict at both ends.
        good = None if before.status == "inconclusive" else old.environments.get(before.environment)
        change.bisect = bisect_argv(new, cell, good, category)
        change.explain = triage_argv(new, cell, "explain", category)
    return change


def _regressed_class(old: Cell, new: Cell) -> str | None:
    """The class of a vector that regressed, if possible one in which none failed before."""
    passed = {v.name for v in old.vectors if v.status in _UNFAULTED}
    failed = {v.category for v in old.vectors if v.status in FAILURES}
    regressed = [v.category for v in new.vectors if v.name in passed and v.status in FAILURES]
    return min(regressed, key=lambda each: (each in failed, each != "ordinary"), default=None)


def _fails_ordinary(cell: Cell) -> bool:
    return any(v.category == "ordinary" and v.status in FAILURES for v in cell.vectors)


def _classify(old: Cell, new: Cell) -> News | None:
    """The worst news about a cell. A failing cell can regress further, in another vector."""
    return min(_findings(old, new), key=lambda found: CHANGE_KINDS.index(found[0]), default=None)


def _findings(old: Cell, new: Cell) -> Iterator[News]:
    missed_before = {gate.requirement for gate in old.missed_gates}
    met_before = {name for figure in old.agreement for name in figure.requirements} - missed_before
    yield from (("regression", g.words) for g in new.missed_gates if g.requirement in met_before)
    if kind := _transition(old, new):
        yield kind, new.message or (_stages(old, new) if kind == "changed" else "")
    if _evidence(old) == _VERDICT == _evidence(new):
        if new.fallback and not old.fallback:
            yield "lost", "the delegate no longer takes any of the graph"
        if old.execution == "native" != new.execution:
            yield "lost", f"now {new.execution}"
        if new.flaky and not old.flaky:
            yield "changed", "its results now vary"
    moves = [*agreement_changes(old, new), *sweep_changes(old, new)]
    if moves and _transition(old, new) != "fix":
        is_worse = any(worse for worse, _ in moves) and not new.failed
        yield "drift" if is_worse else "changed", "; ".join(words for _, words in moves)
    if new.vectors:
        yield from _vector_findings(old, new)
    if old.failed and new.failed:
        yield from (("changed", detail) for detail in failure_changes(old, new))


def _vector_findings(old: Cell, new: Cell) -> Iterator[News]:
    vectors = {vector.name: vector for vector in new.vectors}
    for before in old.vectors:
        now = vectors.pop(before.name, None)
        is_renamed = now and (before.status, now.status) == _UNFAULTED
        if is_renamed and predates_inconclusive(old) and not predates_inconclusive(new):
            continue
        if finding := _vector_finding(before, now, new):
            yield finding[0], f"vector {before.name}: {finding[1]}"
    for added in vectors.values():
        if added.status in FAILURES and old.vectors and old.failed:
            yield "changed", f"vector {added.name}: new, {verdict(added)}"


def _transition(old: Cell | VectorResult, new: Cell | VectorResult) -> ChangeKind | None:
    failed, fails = old.status in FAILURES, new.status in FAILURES
    stopped_compiling = old.status == "compiled" and new.stage in _BUILD_STAGES
    if fails and (old.status in _UNFAULTED or stopped_compiling):
        return "regression"
    if failed and old.stage in _BUILD_STAGES and new.status == "compiled":
        return "changed"  # It builds now, but only running it could show a fix.
    if _evidence(new) < _evidence(old) or (failed and not fails and new.status != "pass"):
        return "lost"
    if failed and fails:
        same = (old.status, old.kind, old.stage) == (new.status, new.kind, new.stage)
        return None if same else "changed"
    if failed:
        return "fix"
    return "added" if fails or _evidence(new) > _evidence(old) else None


def _vector_finding(old: VectorResult, new: VectorResult | None, cell: Cell) -> News | None:
    if new is None:
        return ("lost", "no longer run") if _evidence(old) == _VERDICT else None
    if kind := _transition(old, new):
        if old.status in FAILURES and new.status == "inconclusive" and cell.has_verdict:
            kind = "fix"  # Its failure is gone, and other vectors give the evidence.
        if kind in ("fix", "added") and cell.failed:
            kind = "changed"  # One vector's good news does not make a failing cell a fix.
        return kind, f"{verdict(old)} -> {verdict(new)}"
    if new.status == "pass":
        return _drift(old.allowance_used, new.allowance_used)
    details = list(failure_changes(old, new)) if new.status in FAILURES else []
    return ("changed", "; ".join(details)) if details else None


def _stages(old: Cell, new: Cell) -> str:
    return f"stage {old.stage} -> {new.stage}" if old.stage != new.stage else ""


def _drift(old: float | None, new: float | None) -> News | None:
    if old is None or new is None or not new >= max(old * DRIFT_FACTOR, old + DRIFT_RISE):
        return None
    return "drift", f"uses {new:.0%} of its allowance, up from {old:.0%}"

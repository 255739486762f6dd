"""A comparison of two runs, for the terminal and for scripts."""

import shlex
from collections.abc import Iterator
from typing import Any

import click

from runparity._api.records import Change, Comparison
from runparity._runs.diff import CHANGE_KINDS

_SHOWN = 20
_DETAIL_LENGTH = 200
# By kind of change: the key in JSON, the heading and its colour.
_SECTIONS = {
    "regression": ("regressions", "Regressions", "red"),
    "lost": ("lost", "Lost cells", "red"),
    "changed": ("changed", "Changed failures", "yellow"),
    "drift": ("drift", "Drift", "yellow"),
    "fix": ("fixes", "Fixes", "green"),
    "added": ("added", "Added cells", None),
}


def as_json(comparison: Comparison) -> dict[str, Any]:
    groups = {
        _SECTIONS[kind][0]: [change.model_dump(exclude={"kind"}) for change in changes]
        for kind, changes in _by_kind(comparison).items()
    }
    return {**groups, "environments": comparison.environments}


def as_lines(comparison: Comparison, *, show_all: bool) -> Iterator[str]:
    if comparison.environments:
        yield click.style("Environment", bold=True)
        for runner, differences in comparison.environments.items():
            yield from (plain(f"  {runner}  {difference}") for difference in differences)
        yield ""
    groups = {kind: changes for kind, changes in _by_kind(comparison).items() if changes}
    for kind, changes in groups.items():
        _, heading, colour = _SECTIONS[kind]
        yield click.style(f"{heading} ({len(changes):,})", fg=colour, bold=True)
        shown = changes if show_all or kind == "regression" else changes[:_SHOWN]
        yield from (plain(line) for change in shown for line in _describe(change))
        if len(changes) > len(shown):
            yield f"  and {len(changes) - len(shown):,} more; --all lists them"
        yield ""
    counts = [f"{_SECTIONS[kind][1]}: {len(changes):,}." for kind, changes in groups.items()]
    yield " ".join(counts) or "No cell changed."


def plain(text: str) -> str:
    """Spell out control characters, which would act on the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _by_kind(comparison: Comparison) -> dict[str, list[Change]]:
    return {kind: [c for c in comparison.changes if c.kind == kind] for kind in CHANGE_KINDS}


def _describe(change: Change) -> Iterator[str]:
    statuses = " -> ".join(dict.fromkeys([change.before, change.after]))
    yield f"  {change.id}  {statuses}" + "".join(f" [{mark}]" for mark in change.marks)
    if detail := " ".join(change.detail.split()):
        yield f"      {detail[:_DETAIL_LENGTH]}{'...' if len(detail) > _DETAIL_LENGTH else ''}"
    if change.context:
        yield f"      also: {'; '.join(change.context)}"
    if change.bisect:
        yield f"      $ {shlex.join(change.bisect)}"
    elif change.explain:
        why = "it had no verdict" if change.before == "inconclusive" else "no version changed"
        yield f"      {why}, so there is no release to bisect"
        yield f"      $ {shlex.join(change.explain)}"

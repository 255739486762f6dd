"""What changed around the cells of two runs, and which package to bisect for it."""

import json
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from runparity._api.records import Cell, Environment, Run
from runparity._runs.upgrade import LATER_SETTINGS

# CI machines get a new name every night, and the rest is covered by other fields.
_IGNORED = {"host", "runner", "selector", "harness"}
# The values of these tell a reader nothing, or are private.
_WITHOUT_VALUES = {
    "fingerprint": "the runner's code, options or toolchain changed",
    "options_digest": "the runner's options changed",
    "hardware.hostname": "the device has another host name",
}


def environment_differences(old: Run, new: Run) -> dict[str, list[str]]:
    """Differences in versions, flags, declarations, hardware and policy, by runner."""
    before, after = _settings(old), _settings(new)
    differences = {}
    for runner in filter(before.__contains__, after):
        was, now = before[runner], after[runner]
        lacking = {f for f in LATER_SETTINGS if f not in _fields(was) or f not in _fields(now)}
        changed = [name for name in {**was, **now} if was.get(name) != now.get(name)]
        changed = [name for name in changed if name.partition(".")[0] not in lacking]
        if changed:
            differences[runner] = [_describe(n, was.get(n), now.get(n)) for n in changed]
    return differences


def cell_differences(old: Cell, new: Cell) -> list[str]:
    """What else could explain a change in one cell's result."""
    found = []
    if inputs_differ(old, new):
        found.append("the case's inputs or weights changed")
    if old.ops and new.ops and old.ops != new.ops:
        found.append("the case's operators changed")
    if not found and old.case_digest and new.case_digest and old.case_digest != new.case_digest:
        found.append("the case's graph or tolerance changed")
    if old.strict_export != new.strict_export:
        found.append(f"the export is {'now' if new.strict_export else 'no longer'} strict")
    if old.recipe and new.recipe and old.recipe != new.recipe:
        found.append(f"recipe: {old.recipe} -> {new.recipe}")
    if (was := old.delegation) and (now := new.delegation) and was != now:
        found.append(f"delegated: {was.delegated}/{was.total} -> {now.delegated}/{now.total}")
    if old.overrides != new.overrides and old.vectors and new.vectors:
        found.append("the tolerance overrides changed")
    if old.flaky and not new.flaky:
        found.append("it was flaky before")
    return found


def inputs_differ(one: Cell, other: Cell) -> bool:
    digests = {one.inputs_digest, other.inputs_digest}
    return len(digests) == 2 and "" not in digests


def triage_argv(
    run: Run, cell: Cell, verb: str, category: str | None = None, package: str = ""
) -> list[str] | None:
    """The command, or None if it would refuse the cell.

    It is for one class of vector, or else for the run's. Another's failure would mislead a search.
    """
    if not run.can_triage(cell, verb, package):
        return None
    if category:
        run = run.model_copy(update={"selection": {**run.selection, "vectors": [category]}})
    return shlex.split(run.command(cell, verb)) + (["--package", package] if package else [])


def bisect_argv(
    run: Run, cell: Cell, good: Environment | None, category: str | None = None
) -> list[str] | None:
    """The command that finds the first bad release, or None if no version differs from `good`."""
    bad = run.environments.get(cell.environment)
    if good is None or bad is None:
        return None
    # The runtime is the likeliest culprit, so it comes first.
    ends = [("", good.version, bad.version)]
    ends += [(p, good.versions.get(p, ""), v) for p, v in bad.versions.items()]
    for package, old, new in ends:
        if old and new and old != new:
            command = triage_argv(run, cell, "bisect", category, package)
            return command and [*command, "--good", old, "--bad", new]
    return None


def _settings(run: Run) -> dict[str, dict[str, set[str]]]:
    """Each runner's settings by dotted name. A setting has several values if hosts differ."""
    settings: dict[str, dict[str, set[str]]] = defaultdict(dict)
    for runner, name in dict.fromkeys((cell.runner, cell.environment) for cell in run.cells):
        if environment := run.environments.get(name):
            data = environment.model_dump(mode="json", exclude=_IGNORED)
            data["artifact"] = list(map(str, environment.artifact))
            if environment.version in environment.versions.values():
                del data["version"]
            for setting, value in _flatten(data):
                settings[runner].setdefault(setting, set()).add(value)
    return settings


def _fields(settings: Mapping[str, set[str]]) -> set[str]:
    return {name.partition(".")[0] for name in settings}


def _flatten(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in data.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        elif isinstance(value, list):
            yield from ((prefix + name, str(item)) for item in value)
        elif value not in (None, ""):
            yield prefix + name, value if isinstance(value, str) else json.dumps(value)


def _describe(name: str, old: set[str] | None, new: set[str] | None) -> str:
    if name in _WITHOUT_VALUES:
        return _WITHOUT_VALUES[name]
    name = "the runner's class" if name == "adapter" else name.removeprefix("versions.")
    if old and new and old & new:
        edits = {"added": new - old, "dropped": old - new}
        listed = (f"{verb} {' '.join(sorted(items))}" for verb, items in edits.items() if items)
        return f"{name}: {'; '.join(listed)}"
    was, now = (" | ".join(sorted(values or ["unset"])) for values in (old, new))
    return f"{name}: {was} -> {now}"

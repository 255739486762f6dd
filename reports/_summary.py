"""What every format says of a cell, a runner and a run."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from runparity import Cell, Environment, Run, VectorResult

from ._text import counted

# The statuses that a summary counts together, under their heading.
OUTCOMES = {
    "pass": ("pass",),
    "wrong": ("mismatch",),
    "broke": ("crash", "timeout", "error"),
    "declined": ("unsupported",),
    "no verdict": ("inconclusive", "incomplete", "invalid", "compiled", "skipped"),
}
HEADINGS = {
    "pass": "Pass",
    "wrong": "Ran and was wrong",
    "broke": "Broke",
    "declined": "Declined",
    "no verdict": "No verdict",
}
FIGURES = ("max_abs_error", "max_ulps", "snr_db", "allowance_used")
SUSPECT = "fails on every runner"
CHANGE_NOUNS = {
    "regression": ("regression", "regressions"),
    "lost": ("lost cell", "lost cells"),
    "changed": ("changed failure", "changed failures"),
    "drift": ("drifting cell", "drifting cells"),
    "fix": ("fix", "fixes"),
    "added": ("added cell", "added cells"),
}


def verdict(cell: Cell) -> str:
    return f"{cell.status} ({cell.kind})" if cell.kind else cell.status


def figures(vector: VectorResult) -> dict[str, float | None]:
    """A failure that a figure does not measure, such as an overwritten input, lacks that figure."""
    found: dict[str, float | None] = {name: getattr(vector, name) for name in FIGURES}
    if vector.status != "mismatch":
        return found
    is_perfect = {
        "max_abs_error": vector.max_abs_error == 0,
        "max_ulps": vector.max_ulps == 0,
        "snr_db": vector.snr_db == math.inf,
        "allowance_used": (vector.allowance_used or 0) < 1,
    }
    is_unmeasured = vector.kind in ("overwritten-input", "requirement")
    return {name: None if is_unmeasured or is_perfect[name] else found[name] for name in FIGURES}


def family(cell: Cell) -> str:
    """The case's operator if it has only one, and otherwise its name without parameters."""
    if len(cell.ops) == 1 and cell.ops[0].count(".") == 2:
        return cell.ops[0].split(".")[1]
    return cell.case.partition("[")[0] or cell.case


def operator(cell: Cell) -> str:
    """The one that the case tests. A case with several says nothing sure of any, so it has none."""
    names = {op.split(".")[1] if op.count(".") == 2 else op for op in cell.ops}
    computing = [name for name in names if not name.startswith("_assert")]
    return computing[0] if len(computing) == 1 else ""


@dataclass
class Column:
    """One runner's totals."""

    runner: str
    environments: dict[str, Environment] = field(default_factory=dict)
    statuses: Counter[str] = field(default_factory=Counter)
    marks: Counter[str] = field(default_factory=Counter)
    recipes: Counter[str] = field(default_factory=Counter)

    def count(self, outcome: str) -> int:
        return sum(self.statuses[status] for status in OUTCOMES[outcome])

    @property
    def version(self) -> str:
        return ", ".join(sorted({e.version for e in self.environments.values()} - {""}))

    @property
    def hardware(self) -> str:
        return ", ".join(sorted({_device(e) for e in self.environments.values()} - {""}))

    @property
    def declarations(self) -> list[str]:
        phrases = (p for e in self.environments.values() for p in e.declarations.phrases())
        return list(dict.fromkeys(phrases))

    def facts(self) -> dict[str, str]:
        """Everything recorded about the runner. Values that differ between hosts are listed."""
        values: dict[str, dict[str, None]] = {}
        for environment in self.environments.values():
            for name, value in _facts(environment).items():
                if value:
                    values.setdefault(name, {})[value] = None
        facts = {name: "; ".join(distinct) for name, distinct in values.items()}
        if self.recipes:
            facts["recipes"] = ", ".join(f"{name} ({n:,})" for name, n in self.recipes.items())
        return facts


def columns(run: Run) -> list[Column]:
    by_runner = {runner: Column(runner) for runner in run.runners}
    for cell in run.cells:
        column = by_runner[cell.runner]
        column.statuses[cell.status] += 1
        for mark in cell.marks:
            column.marks[mark] += 1
        if cell.recipe:
            column.recipes[cell.recipe] += 1
        if cell.environment in run.environments:
            column.environments[cell.environment] = run.environments[cell.environment]
    return list(by_runner.values())


def headline(run: Run) -> str:
    """The one sentence for someone who reads nothing else."""
    statuses = Counter[str](cell.status for cell in run.cells)
    failed = sum(cell.failed for cell in run.cells)
    unexpected = sum(cell.unexpected for cell in run.cells)
    parts = [counted(unexpected, "unexpected failure")] if unexpected else []
    if run.is_cut_short:
        parts.insert(0, "Unfinished run")
    if failed > unexpected:
        parts.append(counted(failed - unexpected, "known failure"))
    unjudged = ("inconclusive", "incomplete", "compiled", "skipped")
    parts += [f"{statuses[status]:,} {status}" for status in unjudged if statuses[status]]
    return ", ".join([*parts, f"{statuses['pass']:,} of {counted(len(run.cells), 'cell')} passed"])


def describe_changes(kinds: Mapping[str, int]) -> str:
    parts = [counted(kinds[kind], *nouns) for kind, nouns in CHANGE_NOUNS.items() if kind in kinds]
    return ", ".join(parts) or "No changes"


def tally(lists: Iterable[list[str]]) -> list[tuple[str, str]]:
    """Each text with the number of cells that carry it, commonest first."""
    counts = Counter(text for texts in lists for text in texts)
    return [(text, counted(count, "cell")) for text, count in counts.most_common()]


def notices(run: Run) -> list[str]:
    """What limits the run as a whole."""
    found = [
        f"Incomplete: shard {shard.index}/{shard.count} of plan {shard.plan} is missing."
        for shard in run.missing_shards
    ]
    if run.is_cut_short:
        found.append("Incomplete: the run was stopped before its end, or is still going.")
    if left := sum(cell.status == "incomplete" for cell in run.cells):
        found.append(f"Incomplete: no verdict on {counted(left, 'cell')}.")
    # The answer of a check says these itself.
    cells = [] if run.is_check else run.cells
    if left := sum(len(cell.unmeasured_gates) for cell in cells):
        found.append(f"{counted(left, 'gate')} could not be measured.")
    if left := sum(cell.undecided and cell.status == "inconclusive" for cell in cells):
        found.append(
            f"Unexpectedly inconclusive: {counted(left, 'cell')}. Wrong answers would pass too."
        )
    if run.shard:
        found.append(f"This is shard {run.shard.index}/{run.shard.count} alone.")
    if isinstance(classes := run.selection.get("vectors"), list):
        found.append(f"Only vectors of class {' or '.join(map(str, classes))} are shown.")
    stale = [f"Stale baseline entry: {entry}" for entry in run.stale_baseline_entries]
    return [*found, *run.notes, *stale]


def _device(environment: Environment) -> str:
    hardware = environment.hardware
    named = (hardware[key] for key in ("device", "name", "gpu", "cpu") if hardware.get(key))
    return _show(next(named, hardware.get("platform", "")))


def _facts(environment: Environment) -> dict[str, str]:
    return {
        "execution": environment.declarations.execution,
        "declares": ", ".join(environment.declarations.phrases()),
        "packages": ", ".join(f"{name} {v}" for name, v in environment.versions.items()),
        **{f"build {name}": _show(value) for name, value in environment.details.items()},
        **{name: _show(value) for name, value in environment.hardware.items()},
        **dict(zip(("artifact", "weights"), map(str, environment.artifact), strict=False)),
        "host": environment.host,
        "tolerances": environment.policy,
    }


def _show(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(_show, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

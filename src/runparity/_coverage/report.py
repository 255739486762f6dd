"""The answer of `runparity coverage`, and its JSON."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from runparity._api.records import Run
from runparity._base.errors import UsageError, unknown
from runparity._coverage import defects, verdicts
from runparity._coverage.graph import read_graph
from runparity._coverage.links import Link, link, vocabulary
from runparity._coverage.verdicts import JUDGED, Verdict, Verdicts
from runparity._runs.operator_index import Index, shipped_index
from runparity._runs.store import load_run
from runparity._setup.config import load_config
from runparity._setup.options import RunOptions

NOT_RUN = "not run"


@dataclass
class Report:
    file: str
    dialect: str
    notes: Sequence[str]
    links: list[Link]
    runs: Sequence[str]
    verdicts: Verdicts
    outlook: defects.Outlook | None

    def cells(self, link: Link, runner: str) -> dict[str, Verdict]:
        """By row, narrowest first."""
        found = ((row, self.verdicts.cells.get(row, {}).get(runner)) for row in link.rows)
        return {row: verdict for row, verdict in found if verdict}

    def parts_not_run(self, link: Link, runner: str) -> list[str]:
        """The cases of one part of a fused kernel do not vouch for the others."""
        judged = {row for row, each in self.cells(link, runner).items() if each.status in JUDGED}
        return [part for part, rows in link.by_part.items() if judged.isdisjoint(rows)]

    def tally(self, link: Link, runner: str) -> Counter[str]:
        counts: Counter[str] = Counter(v.status for v in self.cells(link, runner).values())
        return counts + Counter({NOT_RUN: len(link.rows) - counts.total()})


def make_report(
    file: str, inputs: Sequence[str], runs: Sequence[str], options: RunOptions
) -> Report:
    index = Index.load(shipped_index())
    loaded = [load_run(run) for run in runs]
    caveats = [*_drop_superseded(runs, loaded), *_notes_on_vectors(runs, loaded)]
    for run in loaded:
        index.learn(run)
    config = load_config(options.config)
    graph = read_graph(file, inputs, options.dtype, functools.partial(vocabulary, index))
    names = {operator.name for operator in graph.operators}
    for name in set(options.op) - names:
        raise UsageError(unknown(f"operator in {file}", name, names))
    operators = [each for each in graph.operators if each.name in (options.op or names)]
    runners = [name.strip() for name in options.runner] or ([graph.runner] if graph.runner else [])
    if runs:
        known = verdicts.from_runs(loaded)
        known.keep(options.runner)
    else:
        known = verdicts.from_baselines(config, index.rows, runners)
    links = link(operators, index, graph.dialect, options.dtype, graph.dtypes())
    notes = [*graph.notes, *caveats]
    outlook = defects.Outlook.of(graph, config.catalogue(), runners) if graph.calls else None
    if not (outlook or graph.runner or file.lower().endswith(".pt2")):
        notes.append("To list the known defects that it could meet, give the model or its file.")
    return Report(file, graph.name, notes, links, runs, known, outlook)


def _drop_superseded(names: Sequence[str], runs: Sequence[Run]) -> list[str]:
    """A verdict on a case of the same name says nothing of operators that it did not hold."""
    latest = {cell.row: cell.ops for run in runs for cell in run.cells if cell.ops}
    notes = []
    for name, run in zip(names, runs, strict=True):
        kept = [cell for cell in run.cells if not cell.ops or cell.ops == latest[cell.row]]
        if dropped := len(run.cells) - len(kept):
            notes.append(
                f"Left out: {dropped:,} of the cells in {name}, since a later case of the same "
                "name has other operators."
            )
        run.cells = kept
    return notes


def _notes_on_vectors(names: Sequence[str], runs: Sequence[Run]) -> list[str]:
    return [
        f"{name} ran only vectors of class {' or '.join(map(str, classes))}."
        for name, run in zip(names, runs, strict=True)
        if isinstance(classes := run.selection.get("vectors"), list) and classes
    ]


def as_json(report: Report) -> dict[str, Any]:
    """Without a run no operator has verdicts, and the baselines' failures stand apart."""
    known = report.verdicts
    key = "verdicts" if known.from_runs else "known_failures"

    def operator(link: Link) -> dict[str, Any]:
        tallies = {runner: report.tally(link, runner) for runner in known.runners if link.rows}
        if not known.from_runs:
            tallies = {r: t - Counter({NOT_RUN: t[NOT_RUN]}) for r, t in tallies.items()}
        gaps = {r: report.parts_not_run(link, r) for r in known.runners if known.from_runs}
        return {
            "name": link.operator.name,
            "count": link.operator.calls,
            "bookkeeping": not link.operator.parts,
            "parts": link.operator.parts,
            "uncovered_parts": link.uncovered,
            "parts_not_run": {runner: parts for runner, parts in gaps.items() if parts},
            "cases": list(link.rows),
            "alone_in": [row for row, size in link.rows.items() if size == 1],
            "verdicts": {},
            key: {runner: tally for runner, tally in tallies.items() if tally},
        }

    rows = sorted({row for link in report.links for row in link.rows} & known.cells.keys())
    cells = {
        row: {r: verdict._asdict() for r, verdict in known.cells[row].items() if r in known.runners}
        for row in rows
    }
    return {
        "file": report.file,
        "dialect": report.dialect,
        "notes": report.notes,
        "defects": defects.as_json(report.outlook) if report.outlook else None,
        "runs": report.runs,
        "runners": {runner: {"execution": how or None} for runner, how in known.runners.items()},
        "operators": [operator(link) for link in report.links],
        "uncovered": [link.operator.name for link in report.links if link.uncovered],
        "verdicts": {},
        key: cells,
    }

"""Joining shards, or different machines' columns, into one run."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from runparity._api.cases import CATEGORIES
from runparity._api.records import Cell, Environment, Run, Shard, other_shards
from runparity._api.vocabulary import STATUSES
from runparity._base.errors import UsageError
from runparity._runs import ownership
from runparity._runs.defects.catalogue import Catalogue
from runparity._runs.defects.naming import name_defects
from runparity._runs.diff import verdict
from runparity._runs.folders import folder_of, writing_to
from runparity._runs.gates import unmet_gates_of
from runparity._runs.merge_checks import check_parts
from runparity._runs.output import holds_run, log_name, remove_run, require_room_for_run
from runparity._runs.store import load_run, save_run, write_reports
from runparity._runs.upgrade import predates_inconclusive

_EXAMPLES = 3
_JUDGING_OPTIONS = {
    "config": "--config files",
    "tolerances": "--tolerances files",
    "vectors": "--vectors, so their passes do not show the same",
}


class Findings(BaseModel):
    """What a merge met. `different_inputs` lists, by row, the cells that had each digest."""

    cells: int
    complete: bool
    missing_shards: list[Shard]
    incomplete_cells: list[str]
    inconclusive_cells: list[str]
    missed_gates: list[str]
    unmeasured_gates: list[str]
    nothing_judged: bool
    duplicate_shards: list[str]
    duplicate_cells: list[str]
    different_inputs: dict[str, dict[str, list[str]]]
    different_cases: list[str]
    different_runners: list[str]
    different_harness: bool
    missing_logs: list[str]
    unfinished_parts: list[str] = []


class _Part(NamedTuple):
    path: Path
    run: Run


class _Candidate(NamedTuple):
    part: int
    cell: Cell


def merge(
    paths: Sequence[Path], out: Path, *, overwrite: bool = False, catalogue: Catalogue = ()
) -> Findings:
    """Write the merged run, with its logs and reports, to `out`."""
    _check_destination(paths, out, overwrite)
    parts = [_Part(path, load_run(path)) for path in paths]
    runs = [part.run for part in parts]
    doubts = check_parts(dict(parts))
    environments = _unite_environments(runs)
    different_inputs = _different_inputs(runs)
    chosen, duplicates = _choose_cells(parts)
    cells = [candidate.cell for candidate in chosen]
    missing_shards = _missing_shards(runs)
    incomplete = [cell.id for cell in cells if cell.status == "incomplete"]
    undecided = [cell for cell in cells if cell.undecided]
    missed, unmeasured = unmet_gates_of(cells)
    nothing_judged = _is_nothing_judged(runs, cells)
    with writing_to(out):
        remove_run(out)
        findings = Findings(
            cells=len(cells),
            complete=not (
                missing_shards or incomplete or undecided or unmeasured or nothing_judged
            ),
            missing_shards=missing_shards,
            incomplete_cells=incomplete,
            inconclusive_cells=[cell.id for cell in undecided if cell.status == "inconclusive"],
            missed_gates=missed,
            unmeasured_gates=unmeasured,
            nothing_judged=nothing_judged,
            duplicate_shards=_duplicate_shards(parts),
            duplicate_cells=duplicates,
            different_inputs=different_inputs,
            different_cases=doubts.cases,
            different_runners=doubts.runners,
            different_harness=doubts.harness,
            missing_logs=_copy_logs(chosen, parts, out),
        )
        # A part that lists the cells which it left can be made up for by another.
        findings.unfinished_parts = [
            str(path)
            for path, run in parts
            if run.is_cut_short and all(cell.status != "incomplete" for cell in run.cells)
        ]
        findings.complete &= not findings.unfinished_parts
        merged = _merged_run(runs, cells, environments, findings)
        name_defects(merged, catalogue, [defect for run in runs for defect in run.defects])
        save_run(merged, out)
        write_reports(merged, out)
    return findings


def warnings(findings: Findings) -> list[str]:
    """What a reader of the merged run should know, besides whether it is complete."""
    listed = {
        "Shards given twice": findings.duplicate_shards,
        "Cells run twice, of which the worse result is kept": findings.duplicate_cells,
        "Rows whose inputs differ between cells": list(findings.different_inputs),
        "Rows whose graph or tolerance differs between cells": findings.different_cases,
        "Runners whose code, options or toolchain differ between parts": findings.different_runners,
        "Cells whose log is missing or lies outside its run": findings.missing_logs,
    }
    found = [f"{title}: {examples(names)}." for title, names in listed.items() if names]
    if findings.different_harness:
        found.append("The parts were judged by different releases of runparity or torch.")
    return found


def examples(names: Sequence[str]) -> str:
    more = len(names) - _EXAMPLES
    return ", ".join(names[:_EXAMPLES]) + (f" and {more:,} more" if more > 0 else "")


def _check_destination(paths: Sequence[Path], out: Path, overwrite: bool) -> None:
    if any(path.exists() and folder_of(path) == out.resolve() for path in paths):
        raise UsageError(f"{out} holds one of the runs to merge. Name another folder with --out.")
    require_room_for_run(out)
    if holds_run(out) and not overwrite:
        raise UsageError(f"{out} already holds a run. Name another folder, or pass --overwrite.")


def _is_nothing_judged(runs: Sequence[Run], cells: Sequence[Cell]) -> bool:
    """As for `run`. Inconclusive cells are reported by themselves."""
    may_compile = any(run.selection.get("allow_compiled") for run in runs)
    enough = ("inconclusive", *["compiled"] * may_compile)
    return bool(cells) and not any(cell.has_verdict or cell.status in enough for cell in cells)


def _unite_environments(runs: Sequence[Run]) -> dict[str, Environment]:
    """Collect the environments, renaming in the cells any whose id is taken by another."""
    united: dict[str, Environment] = {}
    for number, run in enumerate(runs, 1):
        names = {}
        for name, environment in run.environments.items():
            names[name] = name
            while united.setdefault(names[name], environment) != environment:
                names[name] += f"-{number}"
        for cell in run.cells:
            cell.environment = names.get(cell.environment, "")
    return united


def _choose_cells(parts: Sequence[_Part]) -> tuple[list[_Candidate], list[str]]:
    """One cell for each id, and the ids that were run more than once."""
    by_id: dict[str, list[_Candidate]] = defaultdict(list)
    for number, part in enumerate(parts):
        for cell in part.run.cells:
            by_id[cell.id].append(_Candidate(number, cell))
    chosen, duplicates = [], []
    for name, candidates in by_id.items():
        ran = [c for c in candidates if c.cell.has_verdict or c.cell.status == "inconclusive"]
        if any(c.cell.status == "inconclusive" and not predates_inconclusive(c.cell) for c in ran):
            candidates = [
                c for c in ran if c.cell.status != "pass" or not predates_inconclusive(c.cell)
            ]
        best = min(candidates, key=lambda candidate: _precedence(candidate.cell))
        if sum(c.cell.has_verdict for c in ran) > 1:
            duplicates.append(name)
        if len(ran) > 1:
            results = (f"{verdict(c.cell)} in {parts[c.part].path}" for c in ran)
            best.cell.notes.append(f"Run more than once: {'; '.join(results)}.")
        chosen.append(best)
    return chosen, duplicates


def _precedence(cell: Cell) -> tuple[bool, int, int, bool]:
    """A missed gate stands. Then the cell that got further wins, and then the worse of two."""
    progress = 3 if cell.has_verdict else {"inconclusive": 2, "compiled": 1}.get(cell.status, 0)
    is_fine = not (cell.unexpected or cell.undecided)
    return not cell.missed_gates, -progress, STATUSES.index(cell.status), is_fine


def _different_inputs(runs: Sequence[Run]) -> dict[str, dict[str, list[str]]]:
    rows: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for run in runs:
        for cell in run.cells:
            if cell.inputs_digest:
                rows[cell.row].setdefault(cell.inputs_digest, []).append(cell.id)
    return {row: digests for row, digests in rows.items() if len(digests) > 1}


def _missing_shards(runs: Sequence[Run]) -> list[Shard]:
    held = _held_shards(runs)
    named = [*held, *(shard for run in runs for shard in run.missing_shards)]
    return other_shards(named, held)


def _held_shards(runs: Sequence[Run]) -> list[Shard]:
    held = (shard for run in runs for shard in (run.shard, *run.merged_shards) if shard)
    return list({shard.key: shard for shard in held}.values())


def _duplicate_shards(parts: Sequence[_Part]) -> list[str]:
    paths: dict[tuple[str, int, int], list[str]] = defaultdict(list)
    for part in parts:
        if part.run.shard:
            paths[part.run.shard.key].append(str(part.path))
    return [
        f"{index}/{count} ({' and '.join(found)})"
        for (_, count, index), found in paths.items()
        if len(found) > 1
    ]


def _copy_logs(chosen: Sequence[_Candidate], parts: Sequence[_Part], out: Path) -> list[str]:
    """Point the cells at copies of their logs. Return the ids of those with none to copy."""
    folders = [folder_of(part.path) for part in parts]
    missing = []
    for part, cell in chosen:
        if not cell.log:
            continue
        source = _file_within(folders[part], cell.log)
        # Named afresh, so that no path from a stored run decides where a file is written.
        cell.log = log_name(cell.id) if source else ""
        if source:
            ownership.write(out / cell.log, source.read_bytes())
        else:
            missing.append(cell.id)
    return missing


def _file_within(folder: Path, name: str) -> Path | None:
    try:
        path = (folder / name).resolve()
        return path if path.is_relative_to(folder) and path.is_file() else None
    except (OSError, ValueError, RuntimeError):  # Too long, a null byte, a loop of links.
        return None


def _merged_run(
    runs: Sequence[Run],
    cells: list[Cell],
    environments: dict[str, Environment],
    found: Findings,
) -> Run:
    selection, disputed = _unite_selections(runs)
    used = {cell.environment for cell in cells}
    notes = [note for run in runs for note in run.notes] + warnings(found)
    notes += [f"The parts ran with different {_JUDGING_OPTIONS[name]}." for name in disputed]
    stale = [entry for run in runs for entry in run.stale_baseline_entries]
    finished = "" if found.unfinished_parts else max(run.finished for run in runs)
    later_fields = {name: value for run in runs for name, value in (run.model_extra or {}).items()}
    return Run(
        started=min((run.started for run in runs if run.started), default=""),
        finished=finished,
        selection=selection,
        started_in=list(dict.fromkeys(folder for run in runs for folder in run.started_in)),
        missing_shards=found.missing_shards,
        merged_shards=_held_shards(runs),
        stale_baseline_entries=list(dict.fromkeys(stale)),
        notes=list(dict.fromkeys(notes)),
        environments={name: value for name, value in environments.items() if name in used},
        cells=cells,
        **later_fields,
    )


def _unite_selections(runs: Sequence[Run]) -> tuple[dict[str, Any], list[str]]:
    """The options that hold for all parts, and those left out that a rerun would need."""
    united: dict[str, Any] = {}
    disputed = []
    for name in dict.fromkeys(name for run in runs for name in run.selection):
        values = [run.selection.get(name) for run in runs]
        if all(value == values[0] for value in values):
            united[name] = values[0]
        elif name in _JUDGING_OPTIONS:
            disputed.append(name)
        elif all(isinstance(value, list) and value for value in values):
            items = (item for value in values for item in value or ())
            united[name] = list({repr(item): item for item in items}.values())
    if "vectors" in disputed:
        # Without the option, `baseline accept` would drop known failures on vectors not run.
        chosen = [run.selection.get("vectors") or CATEGORIES for run in runs]
        united["vectors"] = [name for name in CATEGORIES if any(name in part for part in chosen)]
    united.pop("shard", None)
    return united, disputed

"""Writing the reports of stored runs: one run's, or the site of many."""

import os
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from runparity._api.records import Comparison, Night, Run
from runparity._base.errors import UsageError
from runparity._base.plugins import registered
from runparity._runs import ownership
from runparity._runs.defects.catalogue import Catalogue
from runparity._runs.defects.naming import name_defects
from runparity._runs.diff import compare
from runparity._runs.folders import folder_of, writing_to
from runparity._runs.history import History, HistoryBuilder
from runparity._runs.journal import JOURNAL_FILE
from runparity._runs.output import holds_run
from runparity._runs.public import public_view, without_earlier_hosts
from runparity._runs.store import RESULTS_FILE, load_run, report_files, save_run, write_reports
from runparity._runs.vector_class import narrow

_HISTORY_FILE = "history.json"


def publish_run(
    path: Path, out: Path, against: Path | None, category: str | None, catalogue: Catalogue = ()
) -> Run:
    """Write one run's reports to `out`, and return the run as they show it."""
    run, folder = load_run(path), folder_of(path)
    shown = _view(run, category, catalogue)
    if category and not shown.cells:
        raise UsageError(f"{path} has no vector of class {category}. Choose another class.")
    if against:
        shown.comparison = _compare(_view(load_run(against), category, catalogue), shown)
    if out.resolve() != folder and holds_run(out):
        raise UsageError(f"{out} holds another run. Name another folder with --out.")
    is_unsaved = out.resolve() == folder and path.is_dir() and (folder / JOURNAL_FILE).is_file()
    ownership.require_room(*report_files(out), *([out / RESULTS_FILE] if is_unsaved else []))
    with writing_to(out):
        if out.resolve() != folder:
            _point_logs_at(shown, Path(os.path.relpath(folder, out.resolve())))
        elif is_unsaved:
            save_run(run, folder)  # The journal stays: the run may be live, or be resumed.
        write_reports(shown, out)
    return shown


def publish_history(
    paths: Sequence[Path], out: Path, category: str | None, catalogue: Catalogue = ()
) -> History:
    """Write a static site: the history's pages, each run's under runs/, and latest/."""
    named = _named(_oldest_first(paths))
    require_room_for_site(out, named)
    builder = HistoryBuilder()
    names = ["", *named, ""]
    previous = None
    with writing_to(out):
        for place, (name, path) in enumerate(named.items()):
            run = _view(load_run(path), category, catalogue)
            run.comparison = _compare(previous, run) if previous else None
            for cell in run.cells:
                cell.log = ""  # The site holds each log's end, but not the files.
            earlier, later, failing = names[place], names[place + 2], builder.failing()
            night = Night(name=name, site="../..", earlier=earlier, later=later, failing=failing)
            run.night = night
            builder.add(name, public_view(run))
            write_reports(run, out / "runs" / name, ".html")
            previous = run
        night.site = ".."
        write_reports(run, out / "latest")
        history = builder.build()
        ownership.write(out / _HISTORY_FILE, history.model_dump_json())
        for page in registered("history").values():
            ownership.write(out / page.name, page.load()(history))
    return history


def require_room_for_site(out: Path, names: Iterable[str]) -> None:
    pages = (out / name for name in (_HISTORY_FILE, *registered("history")))
    ownership.require_room(*pages, folders=[out / "runs"])
    copies = {out / "runs" / name: ".html" for name in names} | {out / "latest": ""}
    for folder, suffix in copies.items():
        if holds_run(folder):
            raise UsageError(f"{folder} holds a run, and the site needs that path. Change --out.")
        ownership.require_room(*report_files(folder, suffix), folders=[folder])


def _view(run: Run, category: str | None, catalogue: Catalogue) -> Run:
    shown = narrow(run.model_copy(deep=True), category) if category else run
    name_defects(shown, catalogue)
    return shown


def _compare(old: Run, new: Run) -> Comparison:
    return without_earlier_hosts(compare(old, new), old, new)


def _point_logs_at(run: Run, folder: Path) -> None:
    for cell in run.cells:
        if cell.log:
            cell.log = (folder / cell.log).as_posix()


def _oldest_first(paths: Sequence[Path]) -> list[Path]:
    """By start time, or as given if a run has none. Every run is checked before any is written."""
    distinct = list({path.resolve(): path for path in paths}.values())
    started = {path: load_run(path).started for path in distinct}
    try:
        return sorted(distinct, key=lambda p: datetime.fromisoformat(started[p]).astimezone(UTC))
    except (ValueError, OverflowError):
        return distinct


def _named(paths: Sequence[Path]) -> dict[str, Path]:
    """Name each run after its folder, in a form that suits an address."""
    named: dict[str, Path] = {}
    for path in paths:
        is_folder = path.is_dir() or path.stem == "results"
        label = folder_of(path).name if is_folder else path.stem
        name = stem = re.sub(r"[^\w.-]+", "-", label).strip("._-").lower() or "run"
        number = 1
        while name in named:
            number += 1
            name = f"{stem}-{number}"
        named[name] = path
    return named

"""What `explain`, `reduce` and `repro` share: finding the cell, and printing the answer."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import click

from runparity._base.errors import UsageError
from runparity._base.imports import import_export
from runparity._base.text import printable
from runparity._graph.literals import data_file
from runparity._runs import ownership
from runparity._setup.options import RunOptions
from runparity._triage.inquiry import Inquiry, open_inquiry
from runparity._triage.target import Target, find_target
from runparity._workers.guard import guarded


class Answer(NamedTuple):
    facts: dict[str, Any]
    lines: Iterable[str]
    exit_status: int = 0


def answer(
    work: Callable[[Inquiry], Answer], if_passing: dict[str, Any], given: dict[str, Any]
) -> None:
    """`given` are the command's `target_options` and --json. `work` gets only a failed cell."""
    source, keyword, as_json = given.pop("source"), given.pop("keyword"), given.pop("as_json")
    facts, text, status = look_into(source, keyword, RunOptions(**given), work, if_passing)
    click.echo(json.dumps(facts, indent=2, allow_nan=False) if as_json else text)
    raise click.exceptions.Exit(status)


def look_into(
    source: str,
    keyword: str,
    options: RunOptions,
    work: Callable[[Inquiry], Answer],
    if_passing: dict[str, Any],
) -> tuple[dict[str, Any], str, int]:
    """The answer as JSON and in words, and its exit status."""
    # What a case prints must not end up in the JSON.
    with contextlib.redirect_stdout(sys.stderr):
        import_export()
        target = find_target(source, keyword, options)
        return guarded(lambda: _look_into(target, work, if_passing))


def _look_into(
    target: Target, work: Callable[[Inquiry], Answer], if_passing: dict[str, Any]
) -> tuple[dict[str, Any], str, int]:
    with open_inquiry(target) as inquiry:
        cell = inquiry.cell
        found = work(inquiry) if cell.failed else Answer(if_passing, [])
        defect = inquiry.known_defect() if cell.failed else None
    known = (
        [f"Known defect: {defect.title} ({defect.id}) {defect.upstream}".strip()] if defect else []
    )
    lines = [f"{cell.id}: {cell.how}", "  " + cell.message.partition("\n")[0], ""]
    if not cell.failed:
        lines = [f"{cell.id} passes, so there is no failure to look into."]
    if target.stored and target.stored.case_digest not in ("", cell.case_digest):
        lines.insert(1, "  The case has changed since the stored run, so this is another program.")
    if target.stored and target.stored.how.symptom != cell.how.symptom:
        lines.insert(1, f"  In the stored run it was {target.stored.how}.")
    if cell.execution != "native":
        lines.insert(1, f"  {cell.execution}, not run on the real target")
    fields = {"id", "status", "kind", "stage", "message", "execution"}
    facts = {**cell.model_dump(include=fields), **found.facts, "trials": inquiry.trials}
    facts["defect"] = defect and defect.id
    return facts, printable("\n".join([*lines, *found.lines, *known])), found.exit_status


def check_destination(path: Path, overwrite: bool) -> None:
    """Before the search, so that none is wasted."""
    if path.suffix.lower() != ".py" or path.is_dir():
        raise UsageError(f"--out {path} is not a Python file's name. End it in .py.")
    ownership.require_room(path, data_file(path))
    if path.exists() and not overwrite:
        raise UsageError(f"{path} exists. Choose another --out, or give --overwrite.")
    if blocker := next((folder for folder in path.parents if folder.is_file()), None):
        raise UsageError(f"--out {path}: {blocker} is a file, not a folder. Check the path.")

"""For each defect of a run: a script that shows it, and a report to go with that."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from runparity._api.defects import Defect
from runparity._api.records import Cell, Environment, Run
from runparity._base.errors import UsageError
from runparity._base.files import write_atomically
from runparity._base.plugins import is_shipped
from runparity._base.text import printable
from runparity._runs.folders import writing_to
from runparity._runs.public import without_places
from runparity._setup.options import RunOptions
from runparity._triage.answers import look_into
from runparity._triage.markdown import fenced
from runparity._triage.reproductions import NEEDS_REAL_VALUES, write_repro

_SECONDS_EACH = 60.0
_MOST_CELLS = 20
_LONGEST_INLINE = 20_000


def write_drafts(
    run: Run,
    source: Path,
    defects: Sequence[Defect],
    folder: Path,
    config: str | None,
    real_values: bool,
) -> bool:
    """Whether every script shows its defect. What the folder already has is left alone."""
    cells, all_show = {cell.id: cell for cell in run.cells}, True
    for number, defect in enumerate(defects, 1):
        stem = re.sub(r"[^\w.-]+", "_", f"{defect.id}.{defect.runner}")
        script, report = folder / f"{stem}.py", folder / f"{stem}.md"
        _say(f"{number} of {len(defects)}: {report}")
        if script.exists() or report.exists():
            _say("  is there already. Remove it and its script to have them written again.")
            continue
        try:
            with writing_to(folder):
                all_show &= _write(run, source, defect, cells, script, config, real_values)
        except UsageError as error:
            _say(f"  was not written: {error}")
            all_show = False
    return all_show


def _write(
    run: Run,
    source: Path,
    defect: Defect,
    cells: dict[str, Cell],
    script: Path,
    config: str | None,
    real_values: bool,
) -> bool:
    cell = cells[defect.every_cell[0]]
    options = RunOptions(config=config)
    if len({vector.defect for vector in cell.vectors} - {""}) > 1:
        # The cell's worst vector may be another defect's.
        options.vectors = [next(v.category for v in cell.vectors if v.defect == defect.id)]
    facts, _, _ = look_into(
        str(source),
        cell.id,
        options,
        lambda asked: write_repro(asked, script, _SECONDS_EACH, real_values),
        {},
    )
    if "files" not in facts:
        raise UsageError(f"{cell.id} passes now.")
    if not facts["files"]:
        _say(f"  {NEEDS_REAL_VALUES} To write it with them, add --real-values.")
        return False
    environment = run.environments.get(cell.environment, Environment())
    # The id of a user's case names their model, and tells a stranger nothing.
    ids = [name for name in defect.every_cell if is_shipped("suites", cells[name].source)]
    write_atomically(script.with_suffix(".md"), _report(defect, ids, environment, script, facts))
    if not facts["reproduces"]:
        _say("  its script does NOT show the failure here, so do not file it as it is.")
    return bool(facts["reproduces"])


def _report(
    defect: Defect,
    ids: Sequence[str],
    environment: Environment,
    script: Path,
    facts: dict[str, Any],
) -> str:
    # Reducing has tested a guess.
    is_refuted = defect.is_guess and facts["defect"] != defect.id
    title = (
        f"{facts['status'].capitalize()} in {', '.join(facts['ops'])}"
        if is_refuted
        else without_places(defect.title, environment)
    )
    cautions = {
        f"It has been reported: <{defect.upstream}>": defect.upstream and not is_refuted,
        "The script is unconfirmed. Its heading says why.": not facts["reproduces"],
        "The script holds real weights and samples. See that they may be shared.": facts["values"]
        == "real",
        f"The run was {facts['execution']}, not on the real target.": facts["execution"]
        != "native",
    }
    text, data = script.read_text("utf-8"), [Path(file).name for file in facts["files"]]
    hardware = (environment.hardware.get(key) for key in ("device", "cpu", "platform"))
    setting = [f"{name} {version}" for name, version in environment.versions.items()]
    setting.append(f"runparity's runner {defect.runner}")
    parts = [
        "# " + re.sub(r"[<>\[\]@]", lambda mark: f"&#{ord(mark[0])};", " ".join(title.split())),
        *(f"**{caution}**" for caution, holds in cautions.items() if holds),
        "## What happens",
        fenced(f"{', '.join(dict.fromkeys(facts['ops']))}\n{facts['reduced_message']}".strip()),
        "## To reproduce",
        fenced(text.strip(), "python") if len(text) <= _LONGEST_INLINE else f"Run `{script.name}`.",
        *(f"It reads its tensors from `{name}`, so attach that." for name in data[1:]),
        *(["Its values are drawn at random."] if facts["values"] == "drawn" else []),
        "## Environment",
        fenced("\n".join([*setting, *map(str, filter(None, hardware))])),
    ]
    if ids:
        parts.append(f"## Cells of runparity that show it: {len(ids):,}")
        parts.append(fenced("\n".join(ids[:_MOST_CELLS])))
    return printable("\n\n".join(parts)) + "\n"


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)

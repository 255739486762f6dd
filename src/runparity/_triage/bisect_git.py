"""One step of `git bisect run`."""

from typing import NamedTuple

from runparity._api.records import Cell
from runparity._api.vocabulary import FAILURES, KINDS
from runparity._base.errors import UsageError, unknown
from runparity._setup.config import load_config
from runparity._setup.runners import locate_runner, with_name
from runparity._triage.bisect_releases import uncached_engine
from runparity._triage.bisect_sighting import Sighting, is_same
from runparity._triage.target import Target
from runparity._workers.pool import Pool

GOOD, BAD, CANNOT_TELL = 0, 1, 125
_SYMPTOMS = {*FAILURES, *KINDS} - {"invalid"}


class Ruling(NamedTuple):
    status: int
    reason: str


def git_step(target: Target, symptom: str | None, repeats: int, pool: Pool) -> Ruling:
    """The failure to follow is `symptom`, or else the stored cell's, or else any mismatch."""
    stored = target.stored if target.stored and target.stored.failed and not symptom else None
    symptom = (symptom or "mismatch").strip().lower()
    if symptom not in _SYMPTOMS:
        raise UsageError(unknown("symptom", symptom, _SYMPTOMS))
    spec, pinned = locate_runner(target.options.runner[0], load_config(target.options.config))
    # A stored cell of a release gives only the failure to follow.
    if pinned is not None and target.stored is None:
        raise UsageError(f"release {pinned} is the same at every commit. Leave out @{pinned}.")
    sighting = Sighting()
    with uncached_engine(target, pool) as engine:
        try:
            sighting.evaluate(engine, target.job, with_name(spec, pool), repeats)
        except UsageError as error:  # This commit's toolchain may not even import.
            sighting.problem = str(error)
    if not sighting.is_steady:
        return Ruling(CANNOT_TELL, str(sighting))
    if _is_good(sighting.cell, stored, symptom):
        return Ruling(GOOD, str(sighting))
    cell = sighting.cell
    if is_same(cell, stored) if stored else symptom in (cell.status, cell.kind):
        return Ruling(BAD, str(sighting))
    followed = stored.how if stored else symptom
    return Ruling(
        CANNOT_TELL, f"{sighting}\nThat is not the {followed} being followed (--symptom)."
    )


def _is_good(cell: Cell, stored: Cell | None, symptom: str) -> bool:
    """Where nothing can execute, building is all that can go right."""
    is_of_build = stored.stage == "compile" if stored else symptom == "unsupported"
    return cell.status == "pass" or (cell.status == "compiled" and is_of_build)

"""Running a profile on one runner, until every row has its repeats."""

import json
import platform
from collections.abc import Sequence
from importlib import metadata
from typing import Protocol

from runparity._api.records import Cell
from runparity._base.host import host_hardware
from runparity._certify import evidence
from runparity._certify.bundle import Bundle
from runparity._certify.certificate import Certificate, System, Waiver
from runparity._certify.engine import ProfileEngine
from runparity._certify.signing import PrivateKey
from runparity._runs.journal import now

# A lost device fails every row, each after its own wait.
_MAX_FAULTS_IN_A_ROW = 3


class Display(Protocol):
    def plan(self, total: int) -> None: ...
    def advance(self, cell: Cell) -> None: ...


class Unfinished(Exception):
    """Some rows have no verdict, through no fault of the runtime's."""

    def __init__(self, faults: list[str]) -> None:
        self.faults = faults


def certify(
    engine: ProfileEngine,
    bundle: Bundle,
    waivers: Sequence[Waiver],
    key: PrivateKey | None,
    display: Display,
) -> Certificate:
    """Raises Unfinished. Trials with a verdict are never run again, so none can be bettered."""
    with bundle.claimed(_system(engine, bundle)):
        if unfinished := _run(engine, bundle, display):
            raise Unfinished(unfinished)
        return bundle.issue(waivers, key)


def _system(engine: ProfileEngine, bundle: Bundle) -> System:
    tools = {name: metadata.version(name) for name in ("runparity", "torch")}
    return System(
        profile_sha256=bundle.profile.digest,
        started=now(),
        environment=json.loads(engine.environment.model_dump_json()),
        host=host_hardware(),
        tools={**tools, "python": platform.python_version()},
    )


def _run(engine: ProfileEngine, bundle: Bundle, display: Display) -> list[str]:
    plan = [
        (row, [name for name in evidence.trial_names(index, row.id) if not bundle.has(name)])
        for index, row in enumerate(bundle.profile.rows)
    ]
    display.plan(sum(len(names) for _, names in plan))
    unfinished, in_a_row = [], 0
    for row, names in plan:
        for name in names:
            outcome = engine.run(row)
            display.advance(outcome.cell)
            if outcome.cell.status in evidence.NO_VERDICT:
                unfinished.append(f"{outcome.cell.id}: {outcome.cell.message}")
                in_a_row += 1
                break
            bundle.add(name, outcome)
            in_a_row = 0
        if in_a_row == _MAX_FAULTS_IN_A_ROW:
            break
    return unfinished

"""Whether the parts of a merge tested the same things, by the same rules."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from runparity._api.records import Environment, Run
from runparity._base.errors import UsageError

_CURE = "Run the older part again, or leave it out."


class _Sightings:
    """The first part in which each value of each thing was seen."""

    def __init__(self) -> None:
        self._parts: dict[tuple[str, Hashable], dict[str, Path]] = defaultdict(dict)

    def add(self, name: str, value: str, part: Path, *circumstances: Hashable) -> None:
        """Values are compared only under equal circumstances. An empty one is unknown."""
        if value:
            self._parts[name, circumstances].setdefault(value, part)

    def conflicts(self) -> Iterator[tuple[str, str]]:
        """Each thing that has two values, and where."""
        for (name, _), parts in self._parts.items():
            if len(parts) > 1:
                first, second, *_ = parts.values()
                yield (
                    name,
                    f"within {first}" if first == second else f"between {first} and {second}",
                )

    def names(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self.conflicts()))


class Doubts(NamedTuple):
    """What differs between the parts, perhaps only because their machines do."""

    cases: list[str]
    runners: list[str]
    harness: bool


def check_parts(parts: Mapping[Path, Run]) -> Doubts:
    """Refuse what surely changed."""
    sure, cases, runners, harnesses = (_Sightings() for _ in range(4))
    for path, run in parts.items():
        ran = [cell for cell in run.cells if cell.status not in ("incomplete", "skipped")]
        used = dict.fromkeys((cell.runner, cell.environment) for cell in ran)
        for runner, environment in ((r, run.environments.get(name)) for r, name in used):
            if environment is None:
                continue
            policy, _, digest = environment.policy.rpartition(" ")
            sure.add(f"the tolerance policy {policy}", digest if policy else "", path)
            release = json.dumps([environment.version, environment.versions], sort_keys=True)
            what = f"the code, options or toolchain of runner {runner}"
            sure.add(what, environment.fingerprint, path, release, *_machine(environment))
            runners.add(runner, environment.fingerprint, path, release)
            harnesses.add("", environment.harness, path)
        machines = {name: _machine(environment) for name, environment in run.environments.items()}
        for cell in ran:
            # Another CPU or another torch can draw other weights for the same case.
            machine = machines.get(cell.environment, ())
            sure.add(f"the case {cell.row}", cell.case_digest, path, *machine)
            cases.add(cell.row, cell.case_digest, path, cell.inputs_digest)
    for what, where in sure.conflicts():
        raise UsageError(f"{what} changed {where}, so their results do not compare. {_CURE}")
    return Doubts(cases.names(), runners.names(), bool(harnesses.names()))


def _machine(environment: Environment) -> tuple[str, ...]:
    hardware = (str(environment.hardware.get(key)) for key in ("cpu", "features", "platform"))
    return environment.host, environment.harness, *hardware

"""The search for the first release at which a cell's outcome changes."""

from collections.abc import Callable, Sequence
from typing import Literal

from packaging.version import Version

from runparity._base.errors import UsageError
from runparity._triage.bisect_sighting import Sighting, is_same

Verdict = Literal["found", "range", "ends-agree", "flaky"]
Side = Literal["unchanged", "changed", "skipped"]
# Brings a release's sighting up to that many evaluations.
Look = Callable[[Version, Sighting, int], None]

_SEARCH_REPEATS = 2


class Bisection:
    """An outcome that the answer rests on must show `repeats` times."""

    def __init__(self, old: Version, new: Version, look: Look, repeats: int) -> None:
        self.old, self.new = old, new
        self.sightings: dict[Version, Sighting] = {}
        self.candidates: list[Version] = []
        self._look, self._repeats = look, repeats

    def run(self, between: Callable[[], Sequence[Version]]) -> Verdict:
        """`between` gives the releases between the ends, oldest first."""
        if stop := self._check_ends():
            return stop
        releases = between()
        while not any(self.sightings[end].flaky for end in (self.old, self.new)):
            last, first = self.bounds()
            self.candidates = [*(v for v in releases if last < v < first), first]
            if untried := [v for v in self.candidates if v not in self.sightings]:
                self._see(untried[len(untried) // 2], _SEARCH_REPEATS)
            elif all(self._see(version, self._repeats).is_steady for version in (last, first)):
                return "found" if len(self.candidates) == 1 else "range"
        self.candidates = []
        return "flaky"

    def bounds(self) -> tuple[Version, Version]:
        """The last release known to be unchanged, and the first known to be changed."""
        first = min(v for v in self.sightings if self.side(v) == "changed")
        last = max(v for v in self.sightings if v < first and self.side(v) == "unchanged")
        return last, first

    def side(self, version: Version) -> Side:
        sighting = self.sightings[version]
        if not sighting.is_steady:
            return "skipped"
        if is_same(sighting.cell, self.sightings[self.old].cell):
            return "unchanged"
        return "changed" if is_same(sighting.cell, self.sightings[self.new].cell) else "skipped"

    def _check_ends(self) -> Verdict | None:
        for times in (_SEARCH_REPEATS, self._repeats):
            old, new = self._see(self.old, times), self._see(self.new, times)
            if old.flaky or new.flaky:
                return "flaky"
            if not is_same(old.cell, new.cell):
                return None
        return "ends-agree"

    def _see(self, version: Version, times: int) -> Sighting:
        sighting = self.sightings.setdefault(version, Sighting())
        self._look(version, sighting, min(times, self._repeats))
        if sighting.problem and version in (self.old, self.new):
            raise UsageError(
                f"{sighting.problem.rstrip('.')}. Both ends need a verdict, and {version} has none."
            )
        return sighting

"""What a baseline holds, whatever the format of its file."""

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from runparity._base.dtypes import dtype_name, is_dtype
from runparity._runs.failure import Failure

EVERY_VECTOR = "*"


class Group(NamedTuple):
    """What some entries share. Only the limits are matched. `defect` is an id in a catalogue."""

    defect: str = ""
    reason: str = ""
    seen_with: str = ""
    platform: str = ""
    cpu_feature: str = ""

    def applies_to(self, hardware: Mapping[str, Any]) -> bool:
        if self.platform:
            parts = set(self.platform.strip().lower().replace("macos", "darwin").split("-"))
            if not parts <= set(str(hardware.get("platform", "")).lower().split("-")):
                return False
        if not self.cpu_feature:
            return True
        feature = self.cpu_feature.strip().lower()
        return (feature.lstrip("!") in hardware.get("features", [])) != feature.startswith("!")


class Entry(NamedTuple):
    """How one cell is known to fail, by vector."""

    cell: str
    vectors: dict[str, Failure]
    group: Group

    def failure_of(self, vector: str) -> Failure | None:
        by_lower_name = {name.lower(): failure for name, failure in self.vectors.items()}
        exact = self.vectors.get(vector)
        return exact or by_lower_name.get(vector.lower()) or self.vectors.get(EVERY_VECTOR)


class Solo(NamedTuple):
    """A cell that would sink a pack, although no failure says so. It only saves time."""

    cell: str
    reason: str = ""


@dataclass
class Contents:
    """A file's entries, in its order."""

    format: int
    failures: list[Entry] = field(default_factory=list)
    solo: list[Solo] = field(default_factory=list)


def cell_key(cell_id: str) -> str:
    """The id in one spelling."""
    return "-".join(map(_canonical_dtype, without_release(cell_id).lower().split("-")))


def without_release(cell_id: str) -> str:
    """Versions are recorded, not matched."""
    return re.sub(r"@\d[\w.+!]*$", "", cell_id.strip())


def is_for(written: str, cell_id: str, existing: Container[str]) -> bool:
    """Of two ids with one key: another spelling counts unless it is another cell's own."""
    return written == without_release(cell_id) or written not in existing


def _canonical_dtype(word: str) -> str:
    return dtype_name(word) if is_dtype(word) else word

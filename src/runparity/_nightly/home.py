"""The folder that carries the nights: `parts/`, `history/` and `site/`, each by channel."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from runparity._runs import ownership
from runparity._runs.folders import remove_if_empty
from runparity._runs.output import holds_run, remove_run

BISECTIONS = "bisect.txt"


@dataclass(frozen=True)
class Home:
    path: Path

    @property
    def site(self) -> Path:
        return self.path / "site"

    def part(self, channel: str, name: str) -> Path:
        return self.path / "parts" / channel / name

    def parts(self, channel: str) -> list[Path]:
        return sorted(filter(holds_run, (self.path / "parts" / channel).glob("*")))

    def draft(self, channel: str) -> Path:
        """Where a night is put together, before it is part of the history."""
        return self.path / "history" / channel / ".draft"

    def next_night(self, channel: str) -> Path:
        moment = datetime.now(UTC)
        while (folder := self.path / "history" / channel / f"{moment:%Y-%m-%d-%H%M%S}").exists():
            moment += timedelta(seconds=1)
        return folder

    def nights(self, channel: str) -> list[Path]:
        """Only dated folders: a run that someone keeps beside them must not expire."""
        files = (self.path / "history" / channel).glob("????-??-??*/results.json")
        return sorted(file.parent for file in files)

    def open_channels(self) -> list[str]:
        return sorted(f.name for f in (self.path / "parts").glob("*") if self.parts(f.name))

    def published_channels(self) -> list[str]:
        return sorted(f.name for f in (self.path / "history").glob("*") if self.nights(f.name))


def discard(run: Path) -> None:
    """Remove what runparity wrote there."""
    remove_run(run)
    ownership.remove([run / BISECTIONS])
    remove_if_empty(run)

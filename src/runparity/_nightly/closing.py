"""Makes one night of its parts, judges it, and adds it to the history."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from runparity._api.records import Run
from runparity._api.status import FAILED, exit_status
from runparity._base.text import counted
from runparity._nightly.bisections import bisections
from runparity._nightly.home import BISECTIONS, Home, discard
from runparity._nightly.missing import add_missing_runners, name_of
from runparity._runs import ownership
from runparity._runs.defects.catalogue import Catalogue
from runparity._runs.diff import compare
from runparity._runs.merge import merge
from runparity._runs.store import load_run, save_run, write_reports


@dataclass
class Outcome:
    """`run` holds the comparison with the last night. `lost` are the ids of cells."""

    folder: Path
    run: Run
    missing_runners: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)

    @property
    def status(self) -> int:
        return exit_status(self.run) or (FAILED if self.lost else 0)

    def reasons(self) -> list[str]:
        """Why it fails, in short."""
        run = self.run
        counts = {
            "unexpected failure": sum(cell.unexpected for cell in run.cells),
            "missing runner": len(self.missing_runners),
            "missing shard": len(run.missing_shards),
            "lost cell": len(self.lost),
        }
        found = [counted(count, noun) for noun, count in counts.items() if count]
        return found or (["a verdict is missing"] if self.status else [])


@dataclass
class Closer:
    home: Home
    catalogue: Catalogue
    retired: Collection[str]
    bisect_seconds: float
    say: Callable[[str], None]

    def close(self, channel: str, parts: Sequence[Path]) -> Outcome:
        """The history gets the night last, so what an interrupted one found is still news."""
        draft = self.home.draft(channel)
        discard(draft)
        merge(parts, draft, catalogue=self.catalogue)
        outcome = Outcome(self.home.next_night(channel), load_run(draft))
        if earlier := self.home.nights(channel):
            self._compare(outcome, load_run(earlier[-1]), draft)
        draft.rename(outcome.folder)
        return outcome

    def _compare(self, outcome: Outcome, last: Run, draft: Path) -> None:
        run, retired = outcome.run, set(map(name_of, self.retired))
        outcome.missing_runners = add_missing_runners(run, last, retired)
        if outcome.missing_runners:
            save_run(run, draft)
            write_reports(run, draft)
        run.comparison = compare(last, run)
        changes, gone = run.comparison.changes, {*retired, *outcome.missing_runners}
        outcome.lost = [c.id for c in changes if c.kind == "lost" and name_of(c.runner) not in gone]
        log = ""
        for text in bisections(changes, self.bisect_seconds):
            self.say(text)
            log += text
        if log:
            ownership.write(draft / BISECTIONS, log)

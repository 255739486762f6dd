"""Keeps what a runner has built of a user's model, if they ask."""

import re
import shutil
from pathlib import Path

from runparity._engine.analysis import Analysis, Answer
from runparity._engine.outcome import Addition, Outcome
from runparity._workers.compiler import Build


class KeptFiles(Analysis):
    _folder: Path | None = None

    def see(self, answer: Answer, build: Build) -> None:
        job, keep = self.subject.job, self.subject.case.provenance.keep
        if keep and not self._folder:
            name = f"{job.case}-{job.dtype}-{self.bench.column.spec.name}"
            self._folder = Path(keep, re.sub(r"[^\w.@+-]+", "_", name))
            shutil.copytree(build.folder, self._folder, dirs_exist_ok=True)

    def conclude(self, outcome: Outcome) -> Addition | None:
        return Addition(notes=[f"its files are in {self._folder}"]) if self._folder else None

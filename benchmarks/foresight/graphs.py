"""The calls of the suites' rows, and of the catalogue's examples."""

import json
import runpy
import sys
from pathlib import Path

import torch

from runparity._cases.export import without_dumps
from runparity._cases.suites import find_rows
from runparity._coverage.details import detailed_calls
from runparity._engine.subject import Subject
from runparity._jobs import job_for

FINDINGS = Path(__file__).parents[1] / "findings"


class Graphs:
    """With `file`, the exports of an earlier run are used again."""

    def __init__(self, file: Path | None) -> None:
        self._file = file
        self._known = json.loads(file.read_text()) if file and file.exists() else {}
        self.rows = {
            row.id: row
            for row in find_rows(["smoke", "ops", "models", "rewrites", "quantised", "sweeps"])[0]
        }
        sys.path.append(str(FINDINGS))
        self._module_of = runpy.run_path(str(FINDINGS / "confirm.py"))["module_of"]

    def of_row(self, row: str) -> list[str]:
        return self._calls(row, lambda: Subject(job_for(self.rows[row]), 600).exported)

    def of_example(self, example: str) -> list[str]:
        return self._calls(example, lambda: torch.export.export(*self._module_of(example)))

    def save(self) -> None:
        if self._file:
            self._file.write_text(json.dumps(self._known))

    def _calls(self, key, export) -> list[str]:
        if key not in self._known:
            with without_dumps():
                self._known[key] = list(detailed_calls(export()))
        return self._known[key]

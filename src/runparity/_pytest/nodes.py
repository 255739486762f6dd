"""Cells as pytest items."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from runparity._base.errors import UsageError
from runparity._cases.suites import Row
from runparity._engine.outcome import Outcome
from runparity._workers.specs import RunnerSpec


class CellFailed(Exception):
    """Its text is the whole report: a traceback of the harness would say nothing."""


class CellItem(pytest.Item):
    """Evaluated in `setup`, since pytest calls a failure there an error."""

    outcome: Outcome | None = None
    explanation = ""
    evaluate: Callable[[CellItem], None]

    def __init__(self, *, row: Row, spec: RunnerSpec, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.row, self.spec = row, spec
        self.extra_keyword_matches.update(row.definition.tags)

    def setup(self) -> None:
        self.evaluate(self)
        assert self.outcome is not None
        if self.outcome.cell.status == "incomplete" or self.outcome.cell.undecided:
            raise CellFailed(self.explanation)

    def runtest(self) -> None:
        assert self.outcome is not None
        cell = self.outcome.cell
        headline = cell.message.partition("\n")[0]
        if cell.unexpected:
            raise CellFailed(self.explanation)
        if cell.baseline == "known":
            pytest.xfail(f"known {cell.status}: {headline}")
        if cell.status != "pass":
            raise pytest.skip.Exception(f"{cell.status}: {headline}", _use_item_location=True)

    def teardown(self) -> None:
        self.outcome = None

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        return self._repr_failure_py(excinfo, style)

    def _repr_failure_py(
        self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None
    ) -> Any:
        # pytest describes errors in setup through this method, not through repr_failure.
        if isinstance(excinfo.value, CellFailed):
            return str(excinfo.value)
        if isinstance(excinfo.value, pytest.xfail.Exception):
            return excinfo.value.msg
        return super()._repr_failure_py(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        line = self.row.definition.location.rpartition(":")[2]
        return self.path, int(line) - 1 if line.isdigit() else 0, self.name


class CaseFile(pytest.File):
    """`find` returns the rows, and the runners to cross them with."""

    def __init__(
        self, *, find: Callable[[], tuple[Sequence[Row], Sequence[RunnerSpec]]], **arguments: Any
    ) -> None:
        super().__init__(**arguments)
        self._find = find

    def collect(self) -> Iterator[CellItem]:
        try:
            rows, runners = self._find()
        except UsageError as error:
            raise self.CollectError(str(error)) from None
        for row in rows:
            for spec in runners:
                yield CellItem.from_parent(self, name=row.cell_id(spec.name), row=row, spec=spec)

"""Finds the cells, and selects among them."""

from __future__ import annotations

import ast
import functools
import hashlib
import re
from collections.abc import Callable, Generator, Sequence
from pathlib import Path

import pytest

from runparity._base.errors import UsageError
from runparity._base.imports import long_lived_objects
from runparity._cases.suites import (
    Row,
    Suite,
    check_unique,
    declares_cases,
    find_rows,
    registered_suites,
    rows_in_file,
    suite_of_file,
)
from runparity._pytest.nodes import CaseFile, CellItem
from runparity._pytest.settings import Settings
from runparity._setup.selection import select_rows, using_operators
from runparity._workers.specs import RunnerSpec

_DECLARES_TESTS = re.compile(rb"^((async )?def test|class Test)", re.MULTILINE)


class Collection:
    """`known_rows` are all those of the suites that were touched, selected or not."""

    def __init__(self, settings: Callable[[], Settings], has_suite_option: bool) -> None:
        self._settings, self._has_suite_option = settings, has_suite_option
        self._loaded: dict[Suite, list[Row]] = {}
        self._named: list[Row] = []
        self.known_rows: list[Row] = []
        self.plan = ""

    @functools.cached_property
    def _registered(self) -> list[Suite]:
        return list(registered_suites().values())

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        if self._has_suite_option:
            settings = self._settings()
            try:
                with long_lived_objects():
                    found = find_rows(settings.suites(), settings.optional_suites)
            except UsageError as error:
                raise pytest.UsageError(str(error)) from None
            self._named, self.known_rows = found

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> pytest.CollectReport | None:
        """With --suite there are no paths, which would differ between hosts."""
        if not (self._has_suite_option and isinstance(collector, pytest.Session)):
            return None
        by_suite: dict[str, list[Row]] = {}
        for row in self._named:
            by_suite.setdefault(row.suite, []).append(row)
        files: list[pytest.Item | pytest.Collector] = [
            CaseFile.from_parent(
                collector,
                path=collector.path / name,
                name=name,
                nodeid=name,
                find=functools.partial(self._with_runners, rows),
            )
            for name, rows in by_suite.items()
        ]
        return pytest.CollectReport(collector.nodeid, "passed", None, files)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collect_directory(self, path: Path, parent: pytest.Collector) -> pytest.Dir | None:
        """pytest would import a suite's package a second time, under another name."""
        places = (suite.location() for suite in self._registered)
        if any(path.resolve() in (place, place.parent) for place in places):
            return pytest.Dir.from_parent(parent, path=path)
        return None

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(
        self, file_path: Path, parent: pytest.Collector
    ) -> Generator[None, Sequence[pytest.Collector], Sequence[pytest.Collector]]:
        others = yield
        if file_path.suffix != ".py":
            return others
        suite = suite_of_file(file_path, self._registered)
        kept: Sequence[pytest.Collector] = []
        if suite in self._registered:
            is_named = any(map(parent.session.isinitpath, (file_path, suite.location())))
            if suite.name in self._settings().optional_suites and not is_named:
                return []
        elif not declares_cases(file_path):
            return others
        elif _DECLARES_TESTS.search(file_path.read_bytes()):
            if not _decorates_a_case(file_path):
                return others
            kept = others
        find = functools.partial(self._find_in_file, suite, file_path)
        return [*kept, CaseFile.from_parent(parent, path=file_path, find=find)]

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        if not (self._named or self._loaded):
            return
        cells = [item for item in items if isinstance(item, CellItem)]
        try:
            kept = set(self._select(cells, config.getoption("keyword")))
        except UsageError as error:
            items.clear()  # pytest still announces them, which would start a run.
            raise pytest.UsageError(str(error)) from None
        if dropped := [cell for cell in cells if cell not in kept]:
            config.hook.pytest_deselected(items=dropped)
            items[:] = [item for item in items if item in kept or not isinstance(item, CellItem)]

    def _select(self, cells: list[CellItem], keyword: str) -> list[CellItem]:
        settings = self._settings()
        options = settings.options
        rows = list(dict.fromkeys(cell.row for cell in cells))
        check_unique(rows)
        allowed = set(select_rows(self.known_rows, options, settings.optional_tags, keyword))
        rows = [row for row in rows if row in allowed]
        if options.op:
            rows = using_operators(rows, options.op)
        chosen = set(rows)
        if planned := "\n".join(cell.name for cell in cells if cell.row in chosen):
            self.plan = hashlib.sha256(planned.encode()).hexdigest()[:16]
        if shard := options.shard_numbers():
            # Rows stay whole, so that each is exported once; dealing them out evens the cost.
            chosen = set(rows[shard[0] - 1 :: shard[1]])
        finished = set(settings.finished)
        return [cell for cell in cells if cell.row in chosen and cell.name not in finished]

    def _find_in_file(self, suite: Suite, file: Path) -> tuple[Sequence[Row], Sequence[RunnerSpec]]:
        if suite not in self._loaded:
            with long_lived_objects():
                self._loaded[suite] = suite.rows()
            self.known_rows += self._loaded[suite]
        return self._with_runners(rows_in_file(self._loaded[suite], file))

    def _with_runners(self, rows: Sequence[Row]) -> tuple[Sequence[Row], Sequence[RunnerSpec]]:
        return rows, self._settings().runners


def _decorates_a_case(path: Path) -> bool:
    """A file of tests may only mention cases, in strings or inside its tests."""
    try:
        statements = ast.parse(path.read_bytes()).body
    except (SyntaxError, ValueError):
        return True  # Loading it will report the line.
    decorators = (d for node in statements for d in getattr(node, "decorator_list", []))
    return any(re.match(r"(\w+\.)?case\b", ast.unparse(decorator)) for decorator in decorators)

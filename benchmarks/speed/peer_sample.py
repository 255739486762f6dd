"""A pytest plug-in that times evenly spaced tests of ExecuTorch's own operator suite."""

import time
from collections.abc import Generator

import pytest

_TESTS = 41
_totals = {"programs": 0, "seconds": 0.0, "tests": 0}


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items[:] = [items[index * len(items) // _TESTS] for index in range(_TESTS)]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Function) -> Generator[None]:
    started = time.monotonic()
    try:
        yield
    finally:
        _totals["tests"] += 1
        # The first test warms the toolchain up, and is not counted.
        if _totals["tests"] > 1:
            _totals["seconds"] += time.monotonic() - started
            _totals["programs"] += len(item.funcargs["test_runner"]._results)  # type: ignore[attr-defined]


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    programs, seconds = _totals["programs"], _totals["seconds"]
    terminalreporter.line(f"peer: {programs} programs, {seconds / programs:.2f} s each")

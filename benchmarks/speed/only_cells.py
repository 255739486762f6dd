"""A pytest plug-in that keeps the cells listed in the file $BENCHMARK_CELLS."""

import os
from pathlib import Path

import pytest


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    wanted = set(Path(os.environ["BENCHMARK_CELLS"]).read_text().splitlines())
    items[:] = [item for item in items if item.name in wanted]

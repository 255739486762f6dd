"""`--op` believes the shipped index, so it must be what exporting gives."""

import pytest

from runparity._cases.suites import find_rows
from runparity._engine.subject import Subject
from runparity._jobs import job_for
from runparity._runs.operator_index import EXPORTED, Index, shipped_index

CURE = "Run the suite, then: python -m runparity._coverage RUN"


@pytest.mark.parametrize("step", [40, pytest.param(1, marks=pytest.mark.slow)])
def test_the_index_is_current(step):
    index = Index.load(shipped_index())
    rows = [row for row in find_rows(["smoke", "ops", "models"])[0] if row.id in index.rows]
    assert len(rows) > 1800
    for row in rows[::step]:
        assert list(index.rows[row.id][EXPORTED]) == Subject(job_for(row), 300).ops, CURE

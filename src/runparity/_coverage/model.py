"""Loads and exports a model as `check` does, and tells its graph."""

from collections.abc import Sequence
from typing import NamedTuple

from runparity._base.imports import import_export
from runparity._cases.programs import graphs
from runparity._cases.suites import Row
from runparity._check.cases import definition_of
from runparity._check.dry_run import try_model
from runparity._check.model import Model
from runparity._check.planning import CELL_TIMEOUT
from runparity._check.request import Request
from runparity._coverage.details import detailed_calls
from runparity._engine.job import Job
from runparity._engine.subject import Subject
from runparity._jobs import job_for
from runparity._workers.guard import guarded


class Exported(NamedTuple):
    """`printed` is the graph as text. `calls` has the first module that makes each."""

    printed: str
    calls: dict[str, str]


def export_model(request: Request, dtypes: Sequence[str]) -> Exported:
    """The model's own code runs in a child, since it may crash."""
    import_export()
    return guarded(lambda: _export(request, dtypes))


def _export(request: Request, dtypes: Sequence[str]) -> Exported:
    loaded: list[Model] = []
    subjects: list[Subject] = []

    def subject_of(job: Job) -> Subject:
        subjects[:] = [Subject(job, CELL_TIMEOUT)]
        return subjects[0]

    definition = definition_of(request, dtypes, loaded.append)
    printed, calls = "", dict[str, str]()
    for dtype in dtypes:
        loaded.clear()
        job = job_for(Row("coverage", "", "", definition, "", dtype))
        try_model(request, "", job, subject_of, loaded)
        printed = printed or "\n".join(map(str, graphs(subjects[0].exported)))
        calls |= detailed_calls(subjects[0].exported)
    return Exported(printed, calls)

"""Gives a job the oracle that suits its case, and its analyses."""

import functools
from collections.abc import Callable

from runparity._api.cases import Case
from runparity._api.sweeps import Sweep
from runparity._base.plugins import registered
from runparity._cases.suites import Row
from runparity._engine.analysis import Analysis, Bench
from runparity._engine.job import Job
from runparity._engine.oracle import Oracle
from runparity._files.evaluator import evaluator_for
from runparity._files.mistakes import Mistakes
from runparity._inside.advice import UnquantisingAdvice
from runparity._inside.analysis import FileLayers
from runparity._models.accuracy import AccuracyAnalysis
from runparity._models.cost import CostAnalysis
from runparity._models.float32_advice import Float32Advice
from runparity._models.free_running import FreeRunning
from runparity._models.hypotheses import Hypotheses
from runparity._models.kept_files import KeptFiles
from runparity._models.kept_references import CachingOracle
from runparity._models.layers import Layers
from runparity._models.races import Races
from runparity._models.task_figures import TaskFigures, has_task
from runparity._sweeps.oracle import Swept

# The tag of a graph that a hunt made. Like the rows of installed suites, it only tests toolchains.
GENERATED = "generated"


def job_for(
    row: Row,
    *,
    layers: bool = False,
    advises: bool = False,
    places_failures: bool = True,
    cache_size: int = 0,
) -> Job:
    """`layers` is the option --layers. `advises` adds what only a run reports to its user."""
    # Each sees what those before it have added.
    analyses: list[Callable[[Bench], Analysis]] = [
        Races,
        FreeRunning,
        Mistakes,
        functools.partial(Layers, is_asked=layers, places_failures=places_failures),
        functools.partial(FileLayers, is_asked=layers, places_failures=places_failures),
        TaskFigures,
        AccuracyAnalysis,
        Hypotheses,
    ]
    if advises:
        analyses += [KeptFiles, CostAnalysis, Float32Advice, UnquantisingAdvice]
    is_users_model = row.source not in registered("suites") and GENERATED not in row.definition.tags
    return Job(
        row.suite,
        row.case,
        row.dtype,
        functools.partial(row.definition.make, row.label, row.dtype),
        place=row.place,
        source=row.source,
        tags=row.definition.tags,
        oracle=functools.partial(oracle_for, is_users_model=is_users_model, cache_size=cache_size),
        evaluator=evaluator_for,
        analyses=analyses,
        origin=row if row.module else None,
    )


def oracle_for(case: Case, *, is_users_model: bool = True, cache_size: int = 0) -> Oracle:
    if isinstance(case.vectors, Sweep):
        return Swept(case.vectors)
    if cache_size and has_task(case):
        return CachingOracle(cache_size, is_users_model=is_users_model)
    return Oracle(is_users_model=is_users_model)

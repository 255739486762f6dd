"""Carries out a plan, and writes its run if that is wanted."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from runparity._api.answers import OWN_MODEL
from runparity._api.records import Cell, Environment, Run
from runparity._base.errors import UsageError
from runparity._check.case_file import case_text, placed, require_room
from runparity._check.planning import Plan
from runparity._check.recording import Draft, recording
from runparity._engine.outcome import Outcome
from runparity._runs.baselines.baseline import Baseline, Scope, read_baselines
from runparity._runs.defects.naming import name_defects
from runparity._runs.journal import NOT_RUN, now, planned
from runparity._runs.output import Output
from runparity._setup.options import RunOptions
from runparity._setup.runners import choose_runners
from runparity._setup.settings import baseline_paths
from runparity._workers.guard import Lost
from runparity._workers.pool import Pool
from runparity._workers.specs import RunnerSpec

if TYPE_CHECKING:
    from runparity._check.evaluation import Evaluation


class Listener:
    """Hears how a check goes. By default it shows nothing."""

    def say(self, line: str) -> None: ...
    def plan(self, cells: int) -> None: ...
    def advance(self, cell: Cell) -> None: ...
    def finish(self, run: Run, output: Output | None) -> None: ...


def run_check(plan: Plan, pool: Pool, listener: Listener, *, writes: bool) -> Run:
    options, config = plan.options, plan.config
    text = _case_text(plan)
    runners = choose_runners(options.runner, config, pool, newest=options.newest)
    if all(reasons := [pool.describe(spec).unavailable for spec in runners]) and not options.runner:
        raise UsageError(f"no runtime is installed. For {runners[0].name}: {reasons[0]}")
    baselines = {} if options.no_baseline else read_baselines(baseline_paths(options, config))
    catalogue = config.catalogue()
    with _evaluating(plan, pool, runners, listener) as (evaluation, rows):
        pairs = [(row, spec) for row in rows for spec in runners if _serves(spec, rows[row], pool)]
        run = Run(cells=[planned(row, spec.name) for row, spec in pairs], started=now())
        columns = {Scope(row.partition("/")[0], s.name, "", s.adapter) for row, s in pairs}
        baseline = Baseline(baselines, columns, (cell.id for cell in run.cells))
        listener.plan(len(pairs))
        with (
            recording(run, options, text) if writes else contextlib.nullcontext(Draft(run)) as draft
        ):
            try:
                for row, spec in pairs:
                    try:
                        outcome = evaluation.evaluate(row, spec)
                    except Lost as loss:
                        outcome = Outcome(planned(row, spec.name), Environment())
                        outcome.cell.message = str(loss)
                    baseline.mark(outcome.cell, outcome.environment.hardware, not options.vectors)
                    draft.add(outcome)
                    listener.advance(outcome.cell)
            finally:
                for cell in run.cells:
                    cell.tags = cell.tags or [OWN_MODEL]
                    if cell.message.startswith(NOT_RUN):
                        cell.message = f"{NOT_RUN}: the run was interrupted."
                name_defects(run, catalogue)
                run.finished = now()
                draft.save()
                listener.finish(run, draft.output)
    return run


@contextlib.contextmanager
def tried(plan: Plan, pool: Pool, listener: Listener) -> Iterator[RunOptions]:
    """For a check that pytest is to run: yield the options that name its file."""
    text = _case_text(plan)
    if Output(plan.options).earlier is None:
        with _evaluating(plan, pool, [], listener):
            pass
    pool.close()
    with placed(plan.options, text) as options:
        yield options


def _case_text(plan: Plan) -> str:
    """Empty for a model that no file can name."""
    text = "" if plan.request.is_held else case_text(plan.request, plan.options.dtype)
    if text and (plan.options.out or plan.options.resume):
        require_room(Output(plan.options), text)
    return text


@contextlib.contextmanager
def _evaluating(
    plan: Plan, pool: Pool, runners: Sequence[RunnerSpec], listener: Listener
) -> Iterator[tuple["Evaluation", dict[str, Sequence[str]]]]:
    listener.say(f"Loading {plan.request.source.name} ...")
    for spec in runners:
        pool.warm_up(spec)
    # Here, while the workers import it too, so that the child of every check has it.
    from runparity._base.torch_internals import import_exporter
    from runparity._check.evaluation import Evaluation

    import_exporter()
    for spec in runners if pool.is_lasting else ():
        pool.make_ready(spec)
    with contextlib.closing(Evaluation(plan, pool)) as evaluation:
        told, rows = evaluation.dry_run()
        for line in told:
            listener.say(line)
        yield evaluation, rows


def _serves(spec: RunnerSpec, addresses: Sequence[str], pool: Pool) -> bool:
    found = pool.describe(spec).artifact
    return found is None or not addresses or found.address in addresses

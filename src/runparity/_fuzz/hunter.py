"""One process of a hunt: it makes graphs, tries them on the engine, and reduces what fails."""

from collections import Counter
from collections.abc import Iterable

from runparity._api.records import Cell
from runparity._engine.engine import Engine
from runparity._engine.job import Job
from runparity._engine.outcome import Outcome
from runparity._fuzz.cases import row_of, tags_of
from runparity._fuzz.experience import Experience
from runparity._fuzz.failed_graph import FailedGraph
from runparity._fuzz.generator import Generated, Generator
from runparity._fuzz.graph_facts import traits
from runparity._fuzz.messages import Briefing, Catch, Examine, Reply, Request, Screen
from runparity._runs.defects.failures import failures_of, parse_calls
from runparity._runs.defects.recognition import Recogniser
from runparity._setup.options import RunOptions
from runparity._setup.runners import require_available
from runparity._triage.inquiry import Inquiry
from runparity._triage.target import Target
from runparity._workers.attempt import Failure
from runparity._workers.pool import Pool
from runparity._workers.specs import RunnerSpec

# One error sinks a pack, so these are smaller than a run's.
_CHOSEN_A_ROUND = 20
_KNOWN, _INVALID = "would meet a known defect", "did not export"


class Hunter:
    def __init__(self, briefing: Briefing, engine: Engine, pool: Pool) -> None:
        self._briefing, self._engine, self._pool = briefing, engine, pool
        engine.warm_up(briefing.runners.values())
        self._generator = Generator(briefing.lineage)
        self._targets: dict[int, Target] = {}
        self._failed: FailedGraph | None = None

    def answer(self, request: Request) -> Reply:
        if isinstance(request, Screen):
            return self._screen(request)
        if isinstance(request, Examine):
            return self._examine(request)
        return self._failed.deliver() if self._failed else Reply()

    def _screen(self, request: Screen) -> Reply:
        spec, engine = self._briefing.runners[request.runner], self._engine
        require_available(spec, self._pool)
        engine.release(target.job for target in self._targets.values())
        self._targets, self._failed, dropped = {}, None, Counter[str]()
        column = engine.column(spec)
        recogniser = Recogniser(self._briefing.catalogue, spec.name, column.environment)
        waiting = {made.number: made for made in self._generator.round(request.round)}
        for made in _best_first(waiting, request.experience):
            target = self._target(made, spec)
            if reason := self._objection(target.job, recogniser):
                dropped[reason] += 1
                engine.release([self._targets.pop(made.number).job])
            elif len(self._targets) == _CHOSEN_A_ROUND:
                break
        numbers = {target.job.case: number for number, target in self._targets.items()}
        jobs = [target.job for target in self._targets.values()]
        may_pack = self._briefing.packs and column.description.packs
        passed = [each.cell for each in (engine.evaluate_packed(jobs, spec) if may_pack else [])]
        catches = [Catch(number=numbers.pop(cell.case), cell=cell) for cell in passed]
        return Reply(
            environment=column.environment,
            catches=catches,
            left=list(numbers.values()),
            dropped=dropped,
            notes=self._generator.notes(),
        )

    def _objection(self, job: Job, recogniser: Recogniser) -> str:
        try:
            calls = self._engine.subject(job).calls
        except Failure:
            return _INVALID
        return _KNOWN if recogniser.foresees(parse_calls(calls)) else ""

    def _examine(self, request: Examine) -> Reply:
        spec, self._failed = self._briefing.runners[request.runner], None
        if request.number not in self._targets:
            # The process that chose it has died since.
            if (made := self._generator.make(request.number)) is None:
                return Reply()
            self._target(made, spec)
        target = self._targets[request.number]
        outcome = self._engine.evaluate(target.job, spec)
        cell = outcome.cell
        if cell.status == "invalid":
            return Reply(dropped={_INVALID: 1})
        self._engine.refusals[spec.name].learn(cell)
        if cell.failed and cell.status not in ("unsupported", "timeout"):
            self._look_into(target, spec, outcome, request.met)
        catch = Catch(number=request.number, cell=cell, log=outcome.log)
        return Reply(environment=outcome.environment, catches=[catch])

    def _look_into(self, target: Target, spec: RunnerSpec, outcome: Outcome, met: set[str]) -> None:
        catalogue = self._briefing.catalogue
        inquiry = Inquiry(self._engine, self._pool, spec, target, catalogue, outcome)
        if outcome.cell.status != "error" or not _is_familiar(outcome.cell, inquiry, met):
            self._failed = FailedGraph.of(inquiry)

    def _target(self, made: Generated, spec: RunnerSpec) -> Target:
        lineage = self._briefing.lineage
        row = row_of(made, lineage.seed, tags_of(lineage))
        self._targets[made.number] = target = Target(row, RunOptions(runner=[spec.selector]))
        return target


def _is_familiar(error: Cell, inquiry: Inquiry, met: set[str]) -> bool:
    """An error says what it is in its own words, so only the first of its kind is reduced."""
    matches = inquiry.recogniser.matches(failures_of(error)[0])
    return error.how.wording in met or any(not match.is_guess for match in matches)


def _best_first(waiting: dict[int, Generated], experience: Experience) -> Iterable[Generated]:
    """Each that is taken counts as reached, so that the next is of another kind."""
    expected = experience.model_copy(deep=True)
    known = {number: sorted({*traits(made.graph), *made.tags}) for number, made in waiting.items()}
    while known:
        best = max(known, key=lambda number: expected.promise(known[number]))
        expected.reached.update(t for t in known.pop(best) if not expected.refused[t])
        yield waiting[best]

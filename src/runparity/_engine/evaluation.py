"""One evaluation of one cell, whether its artifact is its own or a pack's."""

from collections.abc import Sequence

from runparity._api.runner import LoweredOp
from runparity._base.tensors import digest_of
from runparity._cases.flatten import FlatVector
from runparity._engine.analysis import Analysis, Bench
from runparity._engine.cells import conclude, new_cell, record_operators, with_additions
from runparity._engine.evaluator import Evaluator
from runparity._engine.outcome import Addition, Outcome
from runparity._workers.compiler import Build
from runparity._workers.executor import Response

# These may come of a stray write, which must not reach the next cell.
_SPOILING_KINDS = ("values", "overwritten-input")


class Evaluation:
    """`add` each response, `finish` the verdict on the whole, and then `analyse`."""

    def __init__(self, bench: Bench) -> None:
        self.bench, subject, column = bench, bench.subject, bench.column
        make_evaluator = subject.oracle.evaluator or subject.job.evaluator or Evaluator
        self.evaluator: Evaluator = make_evaluator(bench)
        self.analyses: list[Analysis] = [make(bench) for make in subject.job.analyses]
        self.outcome = Outcome(new_cell(subject.job, column, subject), column.environment)
        self.outcome.cell.overrides = list(bench.rules.overrides)

    def add(self, vector: FlatVector, response: Response, build: Build) -> None:
        outputs = (output for call in response.outputs for output in call)
        self.outcome.bits = digest_of([self.outcome.bits, *outputs])
        if answer := self.evaluator.add(vector, response):
            for analysis in self.analyses:
                analysis.see(answer, build)

    def finish(self, operators: Sequence[LoweredOp]) -> None:
        outcome, evaluator = self.outcome, self.evaluator
        own = evaluator.finish()
        outcome.additions += [own] if own else []
        outcome.responses, outcome.references = evaluator.responses, evaluator.references
        record_operators(outcome.cell, operators)
        conclude(outcome.cell, evaluator.results, self.bench.subject, evaluator.failures)
        if any(vector.kind in _SPOILING_KINDS for vector in evaluator.results):
            self.bench.column.executor.distrust()

    def analyse(self) -> Outcome:
        outcome, whole = self.outcome, self.outcome.cell

        def add(*more: Addition) -> None:
            outcome.additions += more
            outcome.log += "".join(addition.log for addition in more)
            outcome.cell = with_additions(whole, outcome.additions, self.bench.subject)

        add()
        for analysis in self.analyses:
            if addition := analysis.conclude(outcome):
                add(addition)
        return outcome

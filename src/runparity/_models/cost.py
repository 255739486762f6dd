"""What a user's model costs on a runner: time, size and memory."""

import numpy as np

from runparity._api.parts import Cost, CostPart
from runparity._base.text import first_line
from runparity._engine.analysis import Analysis, Answer
from runparity._engine.oracle import fed
from runparity._engine.outcome import Addition, Outcome
from runparity._models.task_figures import has_task
from runparity._workers.attempt import Failure
from runparity._workers.compiler import Build


class CostAnalysis(Analysis):
    """Measured on the first call of the first sample that gives outputs."""

    _found: Addition | None = None

    def see(self, answer: Answer, build: Build) -> None:
        if self._found or not (answer.has_values and has_task(self.subject.case)):
            return
        column = self.bench.column
        given = sum(stamp.size for stamp in column.environment.artifact)
        cost = Cost(artifact_bytes=given or build.size, compile_seconds=build.seconds)
        self._found = Addition(cell=CostPart(cost=cost))
        # A simulator's time says nothing of the target, and a device's would include the transfer.
        if self.bench.declared.execution != "native" or column.is_remote:
            return
        first = answer.vector.calls[0]
        inputs = self.bench.wiring.inputs_for(fed(first, [], first))
        try:
            timing = column.executor.time(build, inputs, self.bench.new_attempt())
        except Failure as failure:
            self._found.notes = [f"it could not be timed: {first_line(failure.message)}"]
            return
        low, median, high = np.percentile(timing.call_seconds, [25, 50, 75]) * 1000
        cost.latency_ms, cost.latency_spread_ms = float(median), (float(low), float(high))
        cost.timed_calls, cost.threads = len(timing.call_seconds), timing.threads
        cost.load_seconds, cost.peak_memory_bytes = timing.load_seconds, timing.peak_bytes

    def conclude(self, outcome: Outcome) -> Addition | None:
        return self._found

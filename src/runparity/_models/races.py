"""Executes a threaded program again and again, since a race may show in one call of a hundred."""

import contextlib

from runparity._api.cases import bytes_of
from runparity._engine.analysis import Analysis, Answer, Bench
from runparity._engine.outcome import Addition, Outcome
from runparity._workers.compiler import Build

# A cell's further calls take and give about so much in all, within these bounds on their number.
_BYTES = 2**27
_FEWEST_CALLS, _MOST_CALLS = 8, 200


class Races(Analysis):
    """Other bits are no fault, since threads may add in another order. A wrong answer is."""

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        # A sweep's inputs are too many to run twice.
        self._is_threaded = bench.column.description.threads > 1 and not self.subject.oracle.width
        self._is_done = False
        self._found: Addition | None = None

    def allows_pack(self) -> bool:
        return not self._is_threaded

    def see(self, answer: Answer, build: Build) -> None:
        """One vector will do: a race depends on the sizes, and seldom on the values."""
        if self._is_done or not (self._is_threaded and answer.has_values and answer.expected):
            return
        self._is_done, vector = True, answer.vector
        size = bytes_of([vector.calls, answer.response.outputs]) + 1
        count = min(max(_BYTES // size, _FEWEST_CALLS), _MOST_CALLS)
        # By the digest of the response.
        verdicts, wrong = {answer.response.digest: answer.verdict}, []
        is_stateful = self.subject.exported.graph_signature.buffers or self.bench.wiring.is_stateful
        sharing = self.bench.column.executor.sharing(build, self.bench.new_attempt())
        with contextlib.nullcontext() if is_stateful else sharing:
            for _ in range(count):
                (response,) = self.bench.execute(build, [vector.calls])
                if response.failure:
                    raise response.failure
                if (digest := response.digest) not in verdicts:
                    verdicts[digest] = self.bench.verdict(vector, response.outputs)[0]
                wrong += [verdicts[digest]] if verdicts[digest].status == "mismatch" else []
        if wrong and len(verdicts) > 1:
            note = f"its answer varies between calls: {len(wrong)} of {count} more were wrong"
            wrong[0].step = wrong[0].step if vector.calls[1:] else None
            self._found = Addition(notes=[note], rulings={vector.name: wrong[0]})

    def conclude(self, outcome: Outcome) -> Addition | None:
        return self._found

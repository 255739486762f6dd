"""What a sequence of calls comes to when the runtime gets its own outputs back.

It judges nothing: after a near tie, an honest runtime takes another path.
"""

from collections.abc import Callable, Sequence

from torch import Tensor

from runparity._api.parts import Drift, SequencePart
from runparity._api.task_records import Generation
from runparity._engine.analysis import Analysis, Answer, Bench
from runparity._engine.outcome import Addition, Outcome
from runparity._judge.accuracy import snr
from runparity._judge.agreement import divergence
from runparity._workers.compiler import Build

_Calls = Sequence[Sequence[Tensor]]


class FreeRunning(Analysis):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._parts: dict[str, SequencePart] = {}

    def see(self, answer: Answer, build: Build) -> None:
        decode = self.subject.case.decode if answer.has_values else None
        calls, free, part = answer.vector.free_calls, answer.response, SequencePart()
        if calls and (decode or answer.verdict.status in ("pass", "inconclusive")):
            (free,) = self.bench.execute(build, [calls])
            part.drift = _drift(answer.eager, free.outputs)
        if decode:
            part.generation = self._generation(decode, answer, free.outputs)
        if part.drift or part.generation:
            self._parts[answer.vector.name] = part

    def conclude(self, outcome: Outcome) -> Addition | None:
        notes = {name: [str(p.drift)] for name, p in self._parts.items() if not p.generation}
        return Addition(vectors=self._parts, vector_notes=notes) if self._parts else None

    def _generation(
        self, decode: Callable[[list[int]], str], answer: Answer, free: _Calls
    ) -> Generation:
        """Each call gives logits, then a token."""
        logits, led = [call[0] for call in answer.eager], answer.response.outputs
        own, other = ([int(call[1]) for call in side] for side in (answer.eager, free))
        words = logits[0].numel()

        def text(tokens: list[int]) -> str:
            """A wrong token may lie outside the vocabulary."""
            known = next((i for i, t in enumerate(tokens) if not 0 <= t < words), len(tokens))
            return decode(tokens[:known]) + "".join(f"<{t}>" for t in tokens[known : known + 1])

        pairs = zip(logits, led, strict=False)
        kl = [divergence(wanted, call[0]).item() for wanted, call in pairs]
        found = Generation(expected=text(own), actual=text(other), tokens=len(other), kl=kl)
        at = next((i for i, (a, b) in enumerate(zip(own, other, strict=False)) if a != b), None)
        if at is not None:
            scores = logits[at].double().flatten()
            found.parts_at, found.choices = at, [text([own[at]]), text([other[at]])]
            found.status = "inconclusive"
            if at < len(led):
                found.status = self.bench.judge(
                    answer.vector, [answer.expected[at]], [led[at]]
                ).status
            if 0 <= other[at] < words:
                found.margin = (scores[own[at]] - scores[other[at]]).item()
        return found


def _drift(eager: _Calls, free: _Calls) -> Drift:
    drift = Drift(calls=len(free))
    for call, (own, outputs) in enumerate(zip(eager, free, strict=False)):
        drift.snr_db.append(snr(own, outputs))
        if drift.parts_at is None and not _has_same_integers(own, outputs):
            drift.parts_at = call
    return drift


def _has_same_integers(eager: Sequence[Tensor], outputs: Sequence[Tensor]) -> bool:
    return all(
        own.is_floating_point() or own.is_complex() or own.tolist() == other.tolist()
        for own, other in zip(eager, outputs, strict=False)
    )

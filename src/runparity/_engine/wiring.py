"""How a subject's calls reach an artifact, and its outputs come back."""

from collections.abc import Callable, Sequence

from torch import Tensor

from runparity._cases.flatten import Call
from runparity._engine.oracle import fed
from runparity._workers.executor import Feed, Response

Execute = Callable[[Sequence[Feed]], list[Response]]


class Wiring:
    """What a runner compiled takes the calls as they are. A user's own file needs a subclass."""

    # Whether the artifact keeps something between calls, although the module may not.
    is_stateful = False

    def inputs_for(self, call: Sequence[Tensor]) -> list[Tensor]:
        """What a fresh instance of the artifact takes for this call."""
        return list(call)

    def outputs_of(self, call: Sequence[Tensor], outputs: Sequence[Tensor]) -> list[Tensor]:
        """The artifact's answer to those inputs, in the form of the module's."""
        return list(outputs)

    def responses(self, vectors: Sequence[Sequence[Call]], execute: Execute) -> list[Response]:
        return execute(list(map(feed_of, vectors)))


def feed_of(calls: Sequence[Call]) -> Feed:
    def next_inputs(outputs: Sequence[Sequence[Tensor]]) -> Sequence[Tensor] | None:
        try:
            return fed(calls[len(outputs)], outputs[-1] if outputs else [], calls[0])
        except IndexError:
            return None  # The calls have ended, or the judge will report a missing output.

    return next_inputs

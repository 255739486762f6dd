"""Whether repeats of one cell agree."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from runparity._api.signature import Result

Variation = Literal["verdicts", "outputs", "death"]


class Repeat(NamedTuple):
    """`bits` is a digest of all the outputs. `worker_died` is a death that did not recur."""

    vectors: Sequence[Result]
    bits: str
    worker_died: bool


def variation(repeats: Sequence[Repeat]) -> Variation | None:
    """The gravest way in which they differ."""
    if len({tuple((v.status, v.kind) for v in repeat.vectors) for repeat in repeats}) > 1:
        return "verdicts"
    if len({repeat.bits for repeat in repeats}) > 1:
        return "outputs"
    statuses = {vector.status for repeat in repeats for vector in repeat.vectors}
    if any(repeat.worker_died for repeat in repeats) and statuses.isdisjoint(("crash", "timeout")):
        return "death"
    return None

"""Whether a cell meets what its user requires of the model's task."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from runparity._api.task_records import Agreement
from runparity._api.tasks import Requirement

# The statuses of a cell whose program may have given outputs.
_ANSWERED = ("pass", "mismatch", "inconclusive")


class Gate(NamedTuple):
    """A requirement that a cell is not shown to meet. `words` say why, as a whole sentence."""

    requirement: str
    outcome: Literal["missed", "unmeasured"]
    words: str


def unmet_gates(
    required: Sequence[str], figures: Sequence[Agreement], status: str, samples: int
) -> Iterator[Gate]:
    for written in dict.fromkeys(required):
        gate = Requirement.parse(written)
        measured = [f for f in figures if f.against == "reference" and f.answers(gate)]
        doubts = [_doubt(gate.figure, figure, status, samples) for figure in measured]
        doubts = doubts or [_doubt(gate.figure, None, status, samples)]
        if missed := next((f for f in measured if not gate.holds(f.measured_for(gate))), None):
            found = f"{missed.title} is {missed.spell(missed.measured_for(gate))}"
            found += f" on {missed.worst[0][0]}" if gate.is_on_worst and missed.worst else ""
            yield Gate(written, "missed", f"the gate {written} is missed: {found}")
        elif doubt := next(filter(None, doubts), ""):
            yield Gate(written, "unmeasured", f"the gate {written} could not be measured: {doubt}")


def _doubt(name: str, figure: Agreement | None, status: str, samples: int) -> str:
    if figure is None and status in _ANSWERED:
        return f"these outputs give no {name}"
    if figure is None:
        return f"the runner gave no outputs ({status})"
    # An image without a box on either side is measured too.
    if figure.samples * 2 < samples and name != "boxes":
        return f"{name} rests on only {figure.samples:,} of {samples:,} samples"
    if figure.predictions < figure.unanswered:
        total = figure.predictions + figure.unanswered
        return (
            f"PyTorch has a finite answer for only {figure.predictions:,} of {total:,} predictions"
        )
    return ""

"""What every format says of a user's model: its gates and its worst samples."""

import math

from runparity import Agreement, Answer, Cell, VectorResult

_TERMS = {
    "top1": "top1 is the share of predictions with the same first choice as PyTorch.",
    "boxes": "boxes is the share of confident boxes that both sides find.",
    "cosine": "cosine is 1 where the outputs point the same way.",
    "signal to noise": "More dB of signal to noise is nearer: 20 more is a tenth of the error.",
}


def terms(answer: Answer) -> list[str]:
    """The meanings of the figures in the answer's table."""
    said = " ".join(line.agreement for line in answer.lines)
    found = [meaning for name, meaning in _TERMS.items() if name in said]
    if any(line.latency for line in answer.lines):
        found.append("Latency is the median of warm calls, on the machine that ran the check.")
    return found


def gates(cell: Cell, figure: Agreement) -> dict[str, str]:
    """A figure that holds on too few of the samples does not meet its gate."""
    unmeasured = {gate.requirement for gate in cell.unmeasured_gates}
    return {
        gate: "not met" if not holds else "not measured" if gate in unmeasured else "met"
        for gate, holds in figure.requirements.items()
    }


def yardstick(cell: Cell) -> str:
    """What a quantised model was measured against, since there are two candidates."""
    if not any(vector.stage == "compare" for vector in cell.vectors):
        return ""
    if cell.quantised:
        held = f" It is held to {' and '.join(cell.gates)}, not to rounding." if cell.gates else ""
        return (
            f"The file has {cell.quantised}, and was measured against the float model in "
            f"PyTorch.{held}"
        )
    has_steps = any(vector.max_steps is not None for vector in cell.vectors)
    if has_steps or any("quantize" in op for op in cell.ops):
        return (
            "It was measured against the same quantised model in PyTorch. So the verdict does not "
            "say how near it is to the float model."
        )
    return ""


def worst_first(cell: Cell) -> list[VectorResult]:
    """Its samples: those that failed, then those with no verdict, each the noisiest first."""

    def rank(vector: VectorResult) -> tuple[bool, bool, float]:
        snr = math.inf if vector.snr_db is None else vector.snr_db
        return vector.status == "pass", vector.status == "inconclusive", snr

    return sorted(cell.vectors, key=rank)


def is_settled(cell: Cell) -> bool:
    """Whether there is nothing to look into."""
    return cell.status == "pass" and not cell.undecided

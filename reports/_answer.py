"""What every format says of a user's model: its gates, its cause, and its worst samples."""

import math

from runparity import Agreement, Answer, Cell, Run, VectorResult

_UNKNOWN = "The cause is not known yet."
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


def cause(run: Run, cell: Cell) -> tuple[str, str]:
    """Of a failure: some sentences, and the command that they lead up to, if any."""
    if not cell.failed or cell.status == "invalid":
        return "", ""
    faults = dict.fromkeys(vector.hypothesis for vector in cell.vectors if vector.hypothesis)
    said = [f"Cause: {fault}." for fault in faults]
    defect = next((each for each in run.defects if cell.id in each.cells), None)
    if defect and not defect.is_new:
        verb = "may be" if defect.is_guess or cell.id in defect.guessed else "is"
        said.append(f"This {verb} a known defect: {defect.title} ({defect.id}).")
        said += [f"Release {defect.fixed_in} fixes it."] if defect.fixed_in else []
    # A missed gate, a refusal and a wrong shape say their own cause.
    if said or cell.kind in ("requirement", "structure") or cell.status == "unsupported":
        return " ".join(said), ""
    if run.environment_of(cell).artifact:
        return (
            f"{_UNKNOWN} To narrow it down, check the model on this runtime without the file. If "
            "that passes, suspect how the file was made.",
            "",
        )
    if not cell.source:
        return f"{_UNKNOWN} To find it, check FILE.py:function, and run runparity explain.", ""
    return f"{_UNKNOWN} To find it:", run.command(cell, "explain")


def worst_first(cell: Cell) -> list[VectorResult]:
    """Its samples: those that failed, then those with no verdict, each the noisiest first."""

    def rank(vector: VectorResult) -> tuple[bool, bool, float]:
        snr = math.inf if vector.snr_db is None else vector.snr_db
        return vector.status == "pass", vector.status == "inconclusive", snr

    return sorted(cell.vectors, key=rank)


def is_settled(cell: Cell) -> bool:
    """Whether there is nothing to look into."""
    return cell.status == "pass" and not cell.undecided

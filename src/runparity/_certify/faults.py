"""Why a row is no pass, and how accurate it was."""

from collections.abc import Iterator, Sequence

from runparity._api import flakiness
from runparity._api.records import VectorResult, worst_of
from runparity._certify.certificate import Fault, VectorFigures
from runparity._certify.evidence import COMPARED, REPEATS
from runparity._certify.profile import FrozenRow
from runparity._certify.trials import Judged

_MAX_DETAIL = 300
_OUTCOMES = {"compiled": "not executed", "skipped": "not executed"}


def faults_of(runs: Sequence[Judged]) -> Iterator[Fault]:
    """The worst run of each vector stands. Vectors that fail in the same words share a fault."""
    if len(runs) < REPEATS:
        yield Fault(outcome="missing", detail=f"{len(runs)} of {REPEATS} runs have a result")
    failed: dict[tuple[str, str], list[str]] = {}
    for results in zip(*(run.vectors for run in runs), strict=True):
        if (worst := worst_of(results)).status not in ("pass", "inconclusive"):
            outcome = _OUTCOMES.get(worst.status, worst.status)
            failed.setdefault((outcome, _detail(worst)), []).append(worst.name)
    for (outcome, detail), vectors in failed.items():
        yield Fault.model_validate({"outcome": outcome, "detail": detail, "vectors": vectors})
    if reason := next(filter(None, map(_lack_of_evidence, runs)), ""):
        yield Fault(outcome="inconclusive", detail=reason)
    if detail := variation(runs):
        yield Fault(outcome="unrepeatable", detail=detail)
    for shares in (run.trial.cell.delegation for run in runs):
        if shares and shares.delegated < max(shares.total, 1):
            left = f"{shares.total - shares.delegated} of {shares.total}"
            yield Fault(outcome="fallback", detail=f"{left} operators ran off the claimed device")
            break
    if unplaced := max((run.trial.cell.placement.get("unknown", 0) for run in runs), default=0):
        detail = f"the runtime did not say where {unplaced} operators ran"
        yield Fault(outcome="fallback", detail=detail)


def variation(runs: Sequence[Judged]) -> str:
    """How the runs differ, if they do."""
    texts = {
        "verdicts": f"the runs fared differently: {', '.join(r.trial.cell.status for r in runs)}",
        "outputs": "the runs gave different outputs",
        "death": "a worker died in one of the runs, and a fresh one did not",
    }
    way = flakiness.variation(
        [flakiness.Repeat(r.vectors, r.bits, r.trial.worker_died) for r in runs]
    )
    return texts[way] if way else ""


def accuracy_of(row: FrozenRow, runs: Sequence[Judged]) -> Iterator[VectorFigures]:
    for index, vector in enumerate(row.vectors):
        results = [run.vectors[index] for run in runs]
        agrees = bool(results) and all(result.status == "pass" for result in results)
        accuracy = VectorFigures(name=vector.name, category=vector.category, agrees=agrees)
        compared = [result for result in results if result.status in ("pass", "mismatch")]
        for name in ("allowance_used", "max_ulps", "max_abs_error"):
            figures = (getattr(result, name) for result in compared)
            setattr(accuracy, name, max((x for x in figures if x is not None), default=None))
        yield accuracy


def _lack_of_evidence(run: Judged) -> str:
    """Why a wrong answer would pass the row. A vector that caught one has tested its outputs."""
    compared = [
        vector.model_copy(update={"status": "pass"}) if vector.status == "mismatch" else vector
        for vector in run.vectors
        if vector.status in COMPARED
    ]
    if compared and (worst := worst_of(compared)).status == "inconclusive":
        return f"{worst.name}: {_detail(worst)}"
    return ""


def _detail(result: VectorResult) -> str:
    """From the figures, so that a reworded diagnosis leaves issued pages checkable."""
    if result.status != "mismatch" or result.kind in ("structure", "overwritten-input"):
        return result.message.partition("\n")[0][:_MAX_DETAIL]
    if not result.wrong_elements or result.worst is None:
        return "each element is within its allowance, but the RMS error or the bias is not"
    wanted, got = (
        f"{value:.9g}" if isinstance(value, float) else value
        for value in (result.worst.expected, result.worst.actual)
    )
    text = f"{result.wrong_elements} of {result.elements} wrong, such as {got} for {wanted}"
    operands = ", ".join(map(str, result.worst.operands))
    return f"{text} at the input {operands}" if operands else text

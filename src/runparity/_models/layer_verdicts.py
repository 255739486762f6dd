"""What the verdicts on a model's layers say of the whole."""

from collections.abc import Container, Sequence

from runparity._api.parts import Layer
from runparity._api.records import Cell, VectorResult
from runparity._graph.parts import Partition
from runparity._models.layer_figures import LayerTrial


def rulings(
    cell: Cell, partition: Partition, trials: Sequence[LayerTrial], unsure: Container[str]
) -> dict[str, VectorResult]:
    """By vector. `unsure` are those on which PyTorch's answer is not the only right one."""
    is_all_tested = all(
        any(trial.verdicts[part.name].status == "pass" for trial in trials)
        for part in partition.parts
    )
    found = {}
    for vector in cell.vectors:
        own = [trial for trial in trials if trial.moment.sample.name == vector.name]
        if faulty := next((trial for trial in own if trial.first_fault), None):
            found[vector.name] = _blamed(vector, faulty)
        elif is_all_tested and vector.name not in unsure and _can_vouch(vector, own):
            passed = {"status": "pass", "by_parts": True, "message": "", "untested": []}
            found[vector.name] = vector.model_copy(update={**passed, "step": None, "output": None})
    return found


def summary(layers: Sequence[Layer], has_whole_failed: bool) -> str:
    count = len(layers)
    wrong = [layer for layer in layers if layer.status == "mismatch"]
    untested = [layer for layer in layers if layer.status == "inconclusive"]
    if wrong:
        name, ops = wrong[0].name, ", ".join(wrong[0].ops)
        place = name if ops == name else f"{name} ({ops})"
        share = f"{len(wrong)} of {count} layers"
        return f"it begins in layer {place}: on PyTorch's own inputs, {share} are wrong"
    text = f"on PyTorch's own inputs, {count - len(untested)} of {count} layers pass"
    if untested:
        return f"{text}; the first that gives no verdict is {untested[0].name}"
    if has_whole_failed:
        return (
            f"{text}, so suspect fusion, memory or state between them, or small errors that add up"
        )
    return text


def _blamed(whole: VectorResult, trial: LayerTrial) -> VectorResult:
    """The first faulty layer's verdict, in the place of the whole's."""
    assert trial.first_fault is not None
    layer = trial.first_fault.name
    verdict = trial.verdicts[layer]
    update = {
        **{name: getattr(whole, name) for name in ("calls", "notes", "blank", "flat_tolerance")},
        "step": trial.moment.call if whole.calls > 1 else None,
        "layer": layer,
        "by_parts": True,
        "untested": [],
        "message": f"layer {layer}, on PyTorch's inputs: {verdict.message}",
    }
    return verdict.model_copy(update=update)


def _can_vouch(vector: VectorResult, trials: Sequence[LayerTrial]) -> bool:
    """Most layers must be tested on this very vector, in each of its calls."""
    verdicts = [verdict for trial in trials for verdict in trial.verdicts.values()]
    is_tested = sum(verdict.status == "pass" for verdict in verdicts) * 2 > len(verdicts)
    return vector.status == "inconclusive" and len(trials) == vector.calls and is_tested

"""From the model's tape and a tapped run to the record of each layer."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from torch import Tensor

from runparity._api.parts import Accuracy, Layer
from runparity._inside.file_tensors import (
    FileTensor,
    FileTensors,
    Match,
    between,
    distance,
    size_of,
)
from runparity._inside.judging import Finding
from runparity._inside.noise import Precision
from runparity._inside.pairing import Result, Walk
from runparity._inside.stretch import Stretch
from runparity._inside.tape import MOVING, Step, Tape
from runparity._judge.accuracy import snr

_NOT_FOUND = "no tensor of the file was found to be its result"
# Even 8 bits that are put to the best use give less, and float16 gives more.
_UNQUANTISED_DB = 60
# Of two parts of an error, one that is so many times the other has 80% of its power.
_MOSTLY = 2


@dataclass(eq=False)
class Row:
    """`steps` are those that no earlier row has. Without a `match`, it was not found."""

    layer: Layer
    steps: Sequence[Step]
    match: Match | None = None
    # Makes its stretch again. A row keeps no tensors, or memory would grow with depth.
    stretch: Callable[[], Stretch] | None = None
    # A share of its result's size that lies between its error and that of a correct layer.
    limit: float = math.inf

    @property
    def anchors(self) -> list[Step]:
        return [step for step in self.steps if step.is_anchor]


def examine(
    tape: Tape, file: FileTensors, outputs: Mapping[int, Tensor], precision: Precision
) -> tuple[list[Row], list[FileTensor]]:
    """With the file's tensors that were paired.

    `outputs` are the tapped run's, in the model's form, by their place among the model's. Only
    those that are finite in PyTorch are among them.
    """
    finite = {place: output for place, output in outputs.items() if output.isfinite().all()}
    answers = {tape.outputs[place].index: file.answer(output) for place, output in finite.items()}
    walk, clean = Walk(tape, file, answers, precision), tape.play()
    by_cut: dict[Step, Row] = {}
    told: set[Step] = set()
    # By step, the wrong layers that it depends on.
    blamed: dict[int, set[Row]] = {}
    for result in walk:
        stretch, found, earlier = result.stretch, result.finding, by_cut.get(result.stretch.last)
        steps = [step for step in stretch.steps if step not in told and not step.is_exact]
        steps = list(earlier.steps) if earlier else steps
        row = by_cut[stretch.last] = Row(_layer(steps, result), steps)
        if row.layer.status == "mismatch":
            # The fault may lie in a step that an earlier layer shares, and had too little of.
            row.layer = _layer([step for step in stretch.steps if not step.is_exact], result)
        played = tape.play() if earlier else clean
        total = next(values[step.index] for step, values in played if step is stretch.last)
        if found:
            _measure(row, stretch, found, total, precision)
            inner = [*between(found.match.tensor, walk.paired), found.match.tensor]
            row.layer.nodes = list(dict.fromkeys(each.node for each in inner if each.node))
        told.update(steps)
        upstream = {each for index in stretch.pins for each in blamed[index]}
        if found and not found.is_amiss and stretch.last.role != "output":
            _acquit_bypassed(upstream, found.match.tensor)
        blamed[stretch.last.index] = upstream | ({row} if row.layer.status == "mismatch" else set())
    rows = [r for r in by_cut.values() if r.anchors or _is_notable(r.layer, r.steps, precision)]
    if left := [step for step in tape.steps.values() if step.is_anchor and step not in told]:
        rows.append(Row(_layer(left, None), left))
    rows = [each for row in rows for each in _apart(row)]
    if len(finite) < len(outputs):
        _blame_overflow(rows, file, walk.paired)
    _tell_apart(rows, tape)
    return rows, sorted(walk.paired, key=lambda tensor: tensor.place)


def _layer(steps: Sequence[Step], result: Result | None) -> Layer:
    found = result and result.finding
    suspect = found.suspect if found and result and result.is_confirmed else None
    working = [step for step in steps if step.role not in MOVING]
    head = _head(working, suspect.step if suspect else None)
    layer = Layer(
        name=head.title,
        module=head.module_class,
        ops=list(dict.fromkeys(step.kind for step in working)),
        modules=list(
            dict.fromkeys(name for step in working for name in (*step.folded, step.module))
        ),
        status="inconclusive",
        message=_NOT_FOUND,
    )
    if result and found:
        _rule(layer, found, steps, result.is_confirmed)
    return layer


def _head(steps: Sequence[Step], suspected: Step | None) -> Step:
    """The step that names a layer: the anchor nearest before the fault, or else the first."""
    anchors = [step for step in steps if step.is_anchor]
    before = [step for step in anchors if suspected and step.index <= suspected.index]
    # A batch norm is folded into the convolution before it.
    leading = [step for step in before if step.kind != "batch_norm"]
    return (leading[-1:] or anchors or steps)[0]


def _rule(layer: Layer, found: Finding, steps: Sequence[Step], is_confirmed: bool) -> None:
    layer.allowance_used = found.used
    is_wrong = found.is_amiss and is_confirmed
    if found.excuse and found.is_amiss:
        layer.message = f"it differs, but {found.excuse}"
    elif is_wrong:
        layer.status, layer.kind = "mismatch", "values"
        layer.fault = found.suspect.words if found.suspect else ""
        layer.message = _fault_in_words(found, [step for step in steps if step.is_anchor])
        if folded := [name for step in steps for name in step.folded]:
            names = ", ".join(dict.fromkeys(folded))
            layer.message += f", unless the fault is in the constants that it gets from {names}"
    elif found.is_tested and found.used <= 1:
        layer.status, layer.message = "pass", ""
    else:
        layer.message = "rounding could explain any answer here"


def _fault_in_words(found: Finding, anchors: Sequence[Step]) -> str:
    figure = snr([found.expected], [found.actual]) or 0.0
    size = f"signal to noise {figure:.0f} dB"
    if found.suspect:
        return f"{found.suspect.words} ({size})"
    heads = [step for step in anchors if step.kind != "batch_norm"]
    if heads[1:]:
        names = ", ".join(dict.fromkeys(step.module or step.kind for step in heads))
        return f"other values ({size}), in one of the layers that the file fuses: {names}"
    if any(step.has_weights for step in heads):
        return f"other weights or settings ({size})"
    return f"other values ({size})"


def _measure(
    row: Row, stretch: Stretch, found: Finding, total: Tensor, precision: Precision
) -> None:
    figure = "delivered_db" if precision.is_lossy else "runtime_db"
    row.layer.own = Accuracy(**{figure: snr([stretch.own], [found.actual])})
    row.layer.total = Accuracy(**{figure: snr([total], [found.actual])})
    row.match, steps, pins = found.match, stretch.steps, stretch.pins
    inputs = {index: value for index, value in stretch.given.items() if index not in pins}
    row.stretch = functools.partial(Stretch.of, steps, pins, inputs)
    held = found.match.range
    cut_off = size_of(stretch.own - held.clipped(stretch.own)) if held else 0
    if row.layer.status == "pass" and cut_off > _MOSTLY * size_of(found.actual - found.expected):
        row.layer.message = "its range cuts values off"
    if found.is_amiss:
        error = distance(found.expected, found.actual)
        honest = error / found.used if found.used > 1 else distance(found.expected, found.repaired)
        row.limit = math.sqrt(error * honest)


def _acquit_bypassed(upstream: Iterable[Row], later: FileTensor) -> None:
    """If the file gets to a later layer without a tensor, that was not the earlier one's result."""
    for row in upstream:
        if row.match and not (later is row.match.tensor or later.follows(row.match.tensor)):
            withdraw(row.layer, _NOT_FOUND)


def withdraw(layer: Layer, reason: str) -> None:
    layer.status, layer.kind, layer.fault, layer.message = "inconclusive", None, "", reason


def _is_notable(layer: Layer, steps: Sequence[Step], precision: Precision) -> bool:
    """Of sums, activations and pools, only those that differ or are quantised themselves."""
    if layer.status == "mismatch" or (layer.allowance_used or 0) > 1:
        return True
    own = layer.own.delivered_db
    is_working = any(step.role not in (*MOVING, "output") for step in steps)
    return is_working and bool(precision.bits) and own is not None and own < _UNQUANTISED_DB


def _apart(row: Row) -> Iterator[Row]:
    """A row for each layer of a stretch that was not found."""
    if row.match:
        yield row
        return
    groups: list[list[Step]] = []
    for step in row.anchors:
        if step.kind == "batch_norm" and groups:
            groups[-1].append(step)
        else:
            groups.append([step])
    yield from (Row(_layer(group, None), group) for group in groups)


def _blame_overflow(
    rows: Sequence[Row],
    file: FileTensors,
    paired: Mapping[FileTensor, Step],
) -> None:
    """NaN and infinity match nothing, so the place where they begin is found in the file."""
    first = next((tensor for tensor in file.all if not tensor.is_finite), None)
    if first is None:
        return
    inner = [*between(first, paired), first]
    last = max((paired[r].index for each in inner for r in each.reads if r in paired), default=-1)
    later = (row for row in rows if row.steps[-1].index > last and row.layer.status != "pass")
    if row := next(later, None):
        row.layer.status, row.layer.kind = "mismatch", "special-values"
        row.layer.fault = "NaN or infinity begins here or just before"
        row.layer.message = f"{row.layer.fault}, in the file's {first.node or first.name}"
        row.layer.nodes, row.layer.allowance_used = [first.node], math.inf
    for layer in (row.layer for row in later):
        withdraw(layer, "it comes after NaN or infinity")


def _tell_apart(rows: Sequence[Row], tape: Tape) -> None:
    """A bare operator, or a module that is called often, is named after the layer before it."""
    calls = Counter(step.title for step in tape.steps.values())
    seen: Counter[str] = Counter()
    for row in rows:
        layer, before = row.layer, row.steps[0]
        while not before.is_anchor and before.reads:
            before = tape.steps[max(before.reads)]
        if not row.anchors and before.is_anchor and (calls[layer.name] > 1 or not layer.module):
            layer.name += f" after {before.title}"
        seen[layer.name] += 1
        layer.name += f" #{seen[layer.name]}" if seen[layer.name] > 1 else ""

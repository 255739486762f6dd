"""Usual faults of a layer. One is named only if PyTorch, given that fault, answers as the file."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from runparity._inside.file_tensors import size_of
from runparity._inside.stretch import Stretch
from runparity._inside.tape import Step

_NONE = "no activation"
_ACTIVATIONS: Mapping[str, Callable[[Tensor], Tensor]] = {
    _NONE: torch.clone,
    "ReLU": functional.relu,
    "ReLU6": functional.relu6,
    "leaky ReLU": functional.leaky_relu,
    "ELU": functional.elu,
    "GELU": functional.gelu,
    "the tanh form of GELU": functools.partial(functional.gelu, approximate="tanh"),
    "the sigmoid form of GELU": lambda x: x * torch.sigmoid(1.702 * x),
    "SiLU": functional.silu,
    "hard swish": functional.hardswish,
    "a sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
}
# A fault under the noise counts if it is so many standard errors from none. Channels are the
# samples, since the rounding of one channel's weights moves all its elements together.
_STANDARD_ERRORS = 6
# Fewer channels give no standard error to speak of.
_FEWEST_CHANNELS = 8
# Quantisers that clip weights shrink a layer's output by up to a few percent.
_CLIPPED = 0.04


class Suspect(NamedTuple):
    """`answer` is PyTorch's with the fault. `is_plain` if it shows even under the noise."""

    words: str
    step: Step
    answer: Tensor
    is_plain: bool = False


def quiet_suspects(stretch: Stretch, actual: Tensor, epsilon: float) -> Iterator[Suspect]:
    """Those that can be told from quantising by their direction, however small they are."""
    expected = stretch.expected[stretch.last.index]
    for shifts in _biases(stretch):
        edits = {step.index: functools.partial(_unshifted, step) for step in shifts}
        answer = stretch.edited(edits)
        share, error = _fit(stretch, actual - expected, answer - expected)
        is_plain = share > _STANDARD_ERRORS * error and abs(share - 1) < 0.25
        is_plain &= not _may_round_away(stretch, shifts[-1], epsilon)
        yield Suspect("its bias is missing", shifts[0], answer, is_plain)
    for step in dict.fromkeys([*stretch.anchors, stretch.last]):
        yield _scaled(stretch, step, actual)


def other_activations(stretch: Stretch) -> Iterator[Suspect]:
    last, before = stretch.last, _before_activation(stretch)
    if before is None:
        return
    for name, function in _ACTIVATIONS.items():
        answer = stretch.held(last.index, function(before).reshape(last.shape))
        words = f"it has {name}, which the model does not have here"
        yield Suspect("its activation is missing" if name == _NONE else words, last, answer)


def loud_suspects(stretch: Stretch, actual: Tensor) -> Iterator[Suspect]:
    """Those that can only give a name to an error that is already too large."""
    last, expected = stretch.last, stretch.expected[stretch.last.index]
    yield from other_activations(stretch)
    if last.kind == "add" and len(last.reads) == 2:
        for term in (stretch.expected[index].expand_as(expected) for index in last.reads):
            yield Suspect("one term of its sum is missing", last, stretch.held(last.index, term))
    head = next(iter(stretch.anchors), last)
    ours, theirs = (by_channel(stretch, each) for each in (expected, actual))
    if ours.shape[1] >= _FEWEST_CHANNELS:
        shifted = ours + (theirs - ours).mean(1, keepdim=True)
        yield Suspect("it has another bias", head, _restored(stretch, shifted))
        centred = ours - ours.mean(1, keepdim=True)
        slope = (centred * theirs).sum(1, keepdim=True) / centred.square().sum(1, keepdim=True)
        fitted = centred * slope.nan_to_num(0.0, 0.0, 0.0) + theirs.mean(1, keepdim=True)
        yield Suspect("some of its channels have another scale", head, _restored(stretch, fitted))


def by_channel(stretch: Stretch, tensor: Tensor) -> Tensor:
    """One row for each."""
    moved: Tensor = torch.atleast_1d(tensor).movedim(_channel_axis(stretch), 0)
    return moved.reshape(len(moved), -1)


def _restored(stretch: Stretch, rows: Tensor) -> Tensor:
    axis, shape = _channel_axis(stretch), stretch.last.shape
    moved = torch.empty(shape or [1], device="meta").movedim(axis, 0).shape
    return rows.reshape(moved).movedim(0, axis).reshape(shape)


def _channel_axis(stretch: Stretch) -> int:
    alike = [step for step in stretch.anchors if step.shape == stretch.last.shape]
    return alike[-1].channel_axis if alike else -1


def _biases(stretch: Stretch) -> Iterator[list[Step]]:
    """Each constant that is added, and together those that folding would make one."""
    groups: dict[int, list[Step]] = {}
    for step in stretch.steps:
        inherited = groups.get(step.reads[0], []) if step.role in ("shift", "factor") else []
        groups[step.index] = [*inherited, step] if step.role == "shift" else inherited
        if step.role == "shift" and not step.is_exact:
            yield from ([[step], groups[step.index]] if inherited else [[step]])


def _may_round_away(stretch: Stretch, shift: Step, epsilon: float) -> bool:
    """A small bias is lost if it is added to a value that is rounded before and after."""
    before = stretch.expected[shift.reads[0]]
    # Such a sum has the codes of the value before it, so either may have been taken for the result.
    ranges = filter(None, map(stretch.ranges.get, (shift.reads[0], shift.index)))
    gap = max([epsilon * size_of(before), *(float(held.step.max()) for held in ranges)])
    return size_of(stretch.expected[shift.index] - before) < gap


def _unshifted(step: Step, values: Mapping[int, Tensor]) -> Tensor:
    return values[step.reads[0]].expand(step.shape)


def _scaled(stretch: Stretch, step: Step, actual: Tensor) -> Suspect:
    def answer_with(factor: float) -> Tensor:
        return stretch.edited({step.index: lambda _: stretch.expected[step.index] * factor})

    factor, error, answer = 1.0, 0.0, stretch.expected[stretch.last.index]
    # An activation bends the line, so the fit is repeated from where it leads.
    for _ in range(3):
        change, error = _fit(stretch, actual - answer, (answer_with(factor + 0.1) - answer) * 10)
        factor += change
        if abs(factor - 1) < 1e-5:
            break
        answer = answer_with(factor)
        if abs(change) < _CLIPPED and size_of(actual - answer) > abs(change) * size_of(answer) / 4:
            break
    effect = size_of(answer - stretch.expected[stretch.last.index]) / max(abs(factor - 1), 1e-30)
    # Values that round to zero shrink a result, by about the share of its power that is noise.
    shrinking = (size_of(actual - answer) / max(effect, 1e-30)) ** 2
    is_plain = abs(factor - 1) > _CLIPPED + 2 * shrinking + _STANDARD_ERRORS * error
    # Nothing is left of a result that is smaller than one step of a later quantiser.
    size = size_of(stretch.expected[step.index])
    is_plain &= all(held.step.max() < size for i, held in stretch.ranges.items() if i >= step.index)
    is_weighted = step.role == "product" and step.has_weights
    what = "its weights are" if is_weighted else "its result is"
    return Suspect(f"{what} scaled by {factor:.4g}", step, answer, is_plain)


def _fit(stretch: Stretch, error: Tensor, direction: Tensor) -> tuple[float, float]:
    """How many times the direction the error holds, and the jackknife's standard error of that."""
    along, power = (
        by_channel(stretch, each * direction).sum(1).double() for each in (error, direction)
    )
    if not power.sum() > 0:
        return 0.0, float("inf")
    share, count = float(along.sum() / power.sum()), int((power > 0).sum())
    if count < _FEWEST_CHANNELS:
        return share, float("inf")
    without_each = (along.sum() - along) / (power.sum() - power)
    return share, float((without_each - share).square().sum().sqrt().nan_to_num(float("inf")))


def _before_activation(stretch: Stretch) -> Tensor | None:
    """What the activation at its end is applied to. If it has none, its own result."""
    steps, index = {step.index: step for step in stretch.steps}, stretch.last.index
    waiting = {index}
    while waiting:
        step = steps.get(index := max(waiting))
        is_bending = step is not None and step.role in ("pointwise", "view")
        if len(waiting) == 1 and not is_bending:
            break
        if step is None or not is_bending:
            return None
        waiting = (waiting - {index}) | set(step.reads)
    value = stretch.values[index]
    return value if value.numel() == stretch.own.numel() and value.is_floating_point() else None

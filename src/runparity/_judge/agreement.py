"""How well a runtime agrees with PyTorch on the model's task. It loosens no verdict."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from runparity._api.task_records import Agreement
from runparity._api.tasks import BY_CLASS, SHARES, TASKS, Requirement, is_better_lower
from runparity._judge.boxes import Boxes, agreeing, boxes_in
from runparity._judge.findings import PIECE

_Z = 1.96
_FEWEST_FOR_A_SPREAD = 10
_WORST_SHOWN = 3
_FIVE = 5
# From so many axes on, an output is a map of an image or a volume, with its classes first.
_MAP_AXES = 4

Calls = Sequence[Sequence[Tensor]]


class _Share(NamedTuple):
    """One sample's part in a figure, which is the sum of the totals over that of the weights."""

    name: str
    total: float
    weight: float
    predictions: int


class _Key(NamedTuple):
    figure: str
    output: str


class Meter:
    """Keeps a few numbers of each sample. `gates` ask for figures beyond those of the task.

    `names` are those of the outputs, as far as they have any.
    """

    def __init__(
        self,
        task: str,
        gates: Sequence[Requirement],
        against: Literal["reference", "float"],
        names: Sequence[str] = (),
    ) -> None:
        self._task, self._gates, self._against, self._names = task, gates, against, names
        self._shares: dict[_Key, list[_Share]] = {}
        self._unanswered: Counter[_Key] = Counter()
        # PyTorch's first choices.
        self.choices: set[int] = set()

    def add(self, name: str, expected: Calls, actual: Calls, counted: Tensor | None) -> None:
        """`counted` marks the rows, or the tokens, that are no padding."""
        terms: dict[_Key, list[tuple[Tensor, Tensor]]] = {}
        for call in zip(expected, actual, strict=False):
            for key, own, other in self._measured(*call):
                rows = self._rows(key.figure, own, counted), self._rows(key.figure, other, counted)
                split = (t.split(max(1, PIECE // t.shape[1])) for t in rows)
                for pieces in zip(*split, strict=True):
                    terms.setdefault(key, []).append(self._terms(key, *pieces))
            if self._wants_boxes and (counts := _boxes(*call, counted)) is not None:
                terms.setdefault(_Key("boxes", ""), []).append(counts)
        for key, pairs in terms.items():
            totals, weights = (torch.cat(side) for side in zip(*pairs, strict=True))
            if len(totals):
                weight = weights.sum().item()
                count = int(weight) if key.figure == "boxes" else len(totals)
                share = _Share(name, totals.sum().item(), weight, count)
                self._shares.setdefault(key, []).append(share)

    def figures(self) -> list[Agreement]:
        return [self._figure(key, shares) for key, shares in self._shares.items()]

    @property
    def _wants_boxes(self) -> bool:
        return self._task == "detector" or any(gate.figure == "boxes" for gate in self._gates)

    def _measured(
        self, expected: Sequence[Tensor], actual: Sequence[Tensor]
    ) -> Iterator[tuple[_Key, Tensor, Tensor]]:
        """With the classes on the last axis. Labels count only where there are no floats."""
        floats = [index for index, output in enumerate(expected) if output.is_floating_point()]
        indices = floats or range(len(expected))
        for index in (index for index in indices if index < len(actual)):
            own, other = expected[index], actual[index]
            if own.shape != other.shape or not own.numel() or own.is_complex():
                continue
            title = next(iter(self._names[index:]), "") or str(index)
            gates = [gate for gate in self._gates if gate.output in ("", title)]
            is_named = len(indices) > 1 or any(gate.output for gate in gates)
            output = title if is_named else ""
            if not floats:
                if "top1" in (gate.figure for gate in gates) or self._task == "classifier":
                    yield _Key("top1", output), own[..., None], other[..., None]
                continue
            axes = (gate.axis for gate in gates if gate.axis is not None)
            axis = next(axes, 1 if own.dim() >= _MAP_AXES else -1)
            classes = own.shape[axis] if -own.dim() <= axis < own.dim() else 1
            has_classes = index == floats[0] or "logits" in title
            for figure in self._figures_of(own, classes, gates, has_classes):
                if figure in BY_CLASS:
                    yield _Key(figure, output), own.movedim(axis, -1), other.movedim(axis, -1)
                else:
                    yield _Key(figure, output), own, other

    def _terms(self, key: _Key, wanted: Tensor, got: Tensor) -> tuple[Tensor, Tensor]:
        if not wanted.is_floating_point():
            return (wanted == got)[:, 0].double(), torch.ones(len(wanted))
        # Where PyTorch itself has no answer, there is nothing to agree with.
        has_answer = wanted.amax(1).isfinite()
        if not has_answer.all():
            self._unanswered[key] += int((~has_answer).sum())
            wanted, got = wanted[has_answer], got[has_answer]
        if key.figure == "top1":
            self.choices.update(wanted.argmax(1).tolist())
        return _TERMS[key.figure](wanted, got)

    def _figures_of(
        self, output: Tensor, classes: int, gates: Sequence[Requirement], has_classes: bool
    ) -> list[str]:
        is_plain = self._task != "any" or output.dim() == 2
        usual = [n for n in TASKS[self._task] if n not in BY_CLASS or (is_plain and has_classes)]
        asked = [g.figure for g in gates if g.figure not in BY_CLASS or g.output or has_classes]
        fewest = {"top1": 2, "kl": 2, "top5": _FIVE + 1}
        names = [n for n in dict.fromkeys([*usual, *asked]) if classes >= fewest.get(n, 0)]
        # The cosine of two numbers tells only their signs.
        is_one_number = torch.atleast_2d(output).shape[1:].numel() == 1
        return [
            name for name in names if name != "boxes" and (name != "cosine" or not is_one_number)
        ]

    def _rows(self, figure: str, output: Tensor, counted: Tensor | None) -> Tensor:
        """One row for each prediction."""
        output = torch.atleast_2d(output.detach())
        output = output.float() if output.itemsize == 1 and output.is_floating_point() else output
        kept = torch.ones(output.shape[:-1], dtype=torch.bool)
        if counted is not None and counted.shape != kept.shape[: counted.dim()]:
            counted = counted.reshape(len(counted), -1).any(1)
        if counted is not None and len(counted) == len(kept):
            kept &= counted.reshape(*counted.shape, *[1] * (kept.dim() - counted.dim()))
        if figure not in ("cosine", "snr"):
            return output[kept]
        if not kept.all():
            output = output.masked_fill(~kept[..., None], 0.0)
        if figure == "cosine" and self._task == "embedding" and output.dim() == 3:
            output = output.sum(1, dtype=torch.float64)
        has_tokens = kept.reshape(len(kept), -1).any(1)
        return output.flatten(1) if has_tokens.all() else output.flatten(1)[has_tokens]

    def _figure(self, key: _Key, shares: Sequence[_Share]) -> Agreement:
        name = key.figure
        told = _decibels if name == "snr" else float
        mean = _ratio(sum(s.total for s in shares), sum(s.weight for s in shares))
        count = sum(share.predictions for share in shares)
        ends = [*_spread(shares, mean), *(_wilson(mean, count) if name in SHARES else ())]
        highest = 1.0 if name in (*SHARES, "cosine") else math.inf
        ends = [told(min(max(end, -1.0 if name == "cosine" else 0.0), highest)) for end in ends]
        perfect = {"kl": 0.0, "snr": math.inf}.get(name, 1.0)
        own = [(share.name, told(_ratio(share.total, share.weight))) for share in shares]
        own.sort(key=lambda pair: pair[1], reverse=is_better_lower(name))
        return Agreement(
            name=name,
            output=key.output,
            against=self._against,
            value=told(mean),
            low=min(ends, default=None),
            high=max(ends, default=None),
            predictions=count,
            unanswered=self._unanswered[key],
            samples=len(shares),
            worst=[pair for pair in own[:_WORST_SHOWN] if pair[1] != perfect],
        )


def _boxes(
    expected: Sequence[Tensor], actual: Sequence[Tensor], counted: Tensor | None
) -> tuple[Tensor, Tensor] | None:
    """For each image with a box on either side. An answer that holds no boxes finds none."""
    if (own := boxes_in(expected)) is None:
        return None
    other = boxes_in(actual) or [Boxes(*(tensor[:0] for tensor in each)) for each in own]
    counts = torch.tensor(list(map(agreeing, own, other)), dtype=torch.float64).reshape(-1, 2)
    counts = counts[counted] if counted is not None and counted.shape == (len(counts),) else counts
    found, total = counts[counts[:, 1] > 0].unbind(1)
    return found, total


def _top1(own: Tensor, other: Tensor) -> Tensor:
    """Any of PyTorch's equal first choices will do."""
    chosen = own.gather(1, other.argmax(1, keepdim=True))[:, 0]
    return (chosen == own.amax(1)) & ~other.isnan().any(1) & other.amax(1).isfinite()


def _top5(own: Tensor, other: Tensor) -> Tensor:
    as_high = ~(other < other.gather(1, own.argmax(1, keepdim=True)))
    return _top1(own, other) | (as_high.sum(1) <= _FIVE)


def _sums(terms: Callable[[Tensor, Tensor], Tensor], own: Tensor, other: Tensor) -> Tensor:
    """Along each row, which may be a whole large output."""
    pieces = zip(own.split(PIECE, 1), other.split(PIECE, 1), strict=True)
    return torch.stack([terms(a.double(), b.double()).sum(1) for a, b in pieces]).sum(0)


def _cosine(own: Tensor, other: Tensor) -> Tensor:
    lengths = _sums(torch.mul, own, own).sqrt() * _sums(torch.mul, other, other).sqrt()
    cosine = (_sums(torch.mul, own, other) / lengths).nan_to_num(0.0)
    return torch.where(_sums(torch.ne, own, other) == 0, 1.0, cosine.clamp(-1, 1))


def divergence(own: Tensor, other: Tensor) -> Tensor:
    """KL, for each row of logits."""
    wanted, got = own.double().log_softmax(1), other.double().log_softmax(1)
    terms = torch.where(wanted > -math.inf, wanted.exp() * (wanted - got), 0.0)
    return terms.sum(1).nan_to_num(math.inf, math.inf, math.inf).clamp(min=0)


def _noise_and_power(own: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    def noise(a: Tensor, b: Tensor) -> Tensor:
        return torch.where(a == b, 0.0, a - b).nan_to_num(math.inf, math.inf, math.inf).square()

    def power(a: Tensor, _: Tensor) -> Tensor:
        return a.nan_to_num(0.0, 0.0, 0.0).square()

    return _sums(noise, own, other), _sums(power, own, other)


_Terms = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def _evenly(values: Callable[[Tensor, Tensor], Tensor]) -> _Terms:
    return lambda own, other: (values(own, other).double(), torch.ones(len(own)))


_TERMS: dict[str, _Terms] = {
    "top1": _evenly(_top1),
    "top5": _evenly(_top5),
    "cosine": _evenly(_cosine),
    "kl": _evenly(divergence),
    "snr": _noise_and_power,
}


def _ratio(total: float, weight: float) -> float:
    return total / weight if weight else math.inf if total else 0.0


def _decibels(noise: float) -> float:
    return 0.0 - 10 * math.log10(noise) if noise else math.inf


def _spread(shares: Sequence[_Share], mean: float) -> list[float]:
    """By sample, since the tokens of one are not independent."""
    count, weight = len(shares), sum(share.weight for share in shares)
    if count < _FEWEST_FOR_A_SPREAD or not (weight and math.isfinite(mean)):
        return []
    residual = math.hypot(*(share.total - mean * share.weight for share in shares))
    # The first term of Student's t.
    reach = (_Z + (_Z**3 + _Z) / (4 * (count - 1))) * residual / weight
    reach *= math.sqrt(count / (count - 1))
    return [mean - reach, mean + reach]


def _wilson(share: float, count: int) -> list[float]:
    """It stays wide where every prediction agrees, and the spread is 0."""
    pull = _Z**2 / count
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return [share, *((share + pull / 2 + side) / (1 + pull) for side in (-reach, reach))]

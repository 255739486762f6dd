"""How well a runtime agrees with PyTorch on the model's task. It loosens no verdict."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from runparity._api.task_records import Agreement
from runparity._api.tasks import SHARES, TASKS, is_better_lower
from runparity._judge.findings import PIECE

_Z = 1.96
_FEWEST_FOR_A_SPREAD = 10
_WORST_SHOWN = 3
_FIVE = 5

Calls = Sequence[Sequence[Tensor]]


class _Share(NamedTuple):
    """One sample's part in a figure, which is the sum of the totals over that of the weights."""

    name: str
    total: float
    weight: float
    predictions: int


class Meter:
    """Keeps a few numbers of each sample. `asked` are figures beyond those of the task."""

    def __init__(
        self, task: str, asked: Sequence[str], against: Literal["reference", "float"]
    ) -> None:
        self._task, self._asked, self._against = task, asked, against
        self._shares: dict[str, list[_Share]] = {}
        self._unanswered: Counter[str] = Counter()
        # PyTorch's first choices.
        self.choices: set[int] = set()

    def add(self, name: str, expected: Calls, actual: Calls, counted: Tensor | None) -> None:
        """`counted` marks the rows, or the tokens, that are no padding."""
        terms: dict[str, list[tuple[Tensor, Tensor]]] = {}
        for own, other in _first_floats(expected, actual):
            for figure in self._figures_of(own):
                rows = self._rows(figure, own, counted), self._rows(figure, other, counted)
                for pieces in zip(
                    *(t.split(max(1, PIECE // t.shape[1])) for t in rows), strict=True
                ):
                    terms.setdefault(figure, []).append(self._terms(figure, *pieces))
        for figure, pairs in terms.items():
            totals, weights = (torch.cat(side) for side in zip(*pairs, strict=True))
            if len(totals):
                share = _Share(name, totals.sum().item(), weights.sum().item(), len(totals))
                self._shares.setdefault(figure, []).append(share)

    def figures(self) -> list[Agreement]:
        return [self._figure(name, shares) for name, shares in self._shares.items()]

    def _terms(self, figure: str, wanted: Tensor, got: Tensor) -> tuple[Tensor, Tensor]:
        # Where PyTorch itself has no answer, there is nothing to agree with.
        has_answer = wanted.amax(1).isfinite()
        if not has_answer.all():
            self._unanswered[figure] += int((~has_answer).sum())
            wanted, got = wanted[has_answer], got[has_answer]
        if figure == "top1":
            self.choices.update(wanted.argmax(1).tolist())
        return _TERMS[figure](wanted, got)

    def _figures_of(self, output: Tensor) -> list[str]:
        classes = output.shape[-1] if output.dim() else 1
        is_plain = self._task != "any" or output.dim() == 2
        usual = [n for n in TASKS[self._task] if is_plain or n not in SHARES]
        fewest = {"top1": 2, "kl": 2, "top5": _FIVE + 1}
        names = [n for n in dict.fromkeys([*usual, *self._asked]) if classes >= fewest.get(n, 0)]
        # The cosine of two numbers tells only their signs.
        is_one_number = torch.atleast_2d(output).shape[1:].numel() == 1
        return [name for name in names if not (name == "cosine" and is_one_number)]

    def _rows(self, figure: str, output: Tensor, counted: Tensor | None) -> Tensor:
        """One row for each prediction."""
        output = torch.atleast_2d(output.detach())
        output = output.float() if output.itemsize == 1 else output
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

    def _figure(self, name: str, shares: Sequence[_Share]) -> Agreement:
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
            against=self._against,
            value=told(mean),
            low=min(ends, default=None),
            high=max(ends, default=None),
            predictions=count,
            unanswered=self._unanswered[name],
            samples=len(shares),
            worst=[pair for pair in own[:_WORST_SHOWN] if pair[1] != perfect],
        )


def _first_floats(expected: Calls, actual: Calls) -> Iterator[tuple[Tensor, Tensor]]:
    for own, other in zip(expected, actual, strict=False):
        pairs = (pair for pair in zip(own, other, strict=False) if pair[0].is_floating_point())
        pair = next(pairs, None)
        if pair and pair[0].shape == pair[1].shape and pair[0].numel():
            yield pair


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
    return -10 * math.log10(noise) if noise else math.inf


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

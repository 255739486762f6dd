"""The verdict on one stretch: PyTorch on the file's own inputs, against the file's result."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from runparity._inside.faults import (
    Suspect,
    by_channel,
    loud_suspects,
    other_activations,
    quiet_suspects,
)
from runparity._inside.file_tensors import (
    FileTensor,
    FileTensors,
    Match,
    between,
    size_of,
)
from runparity._inside.noise import Precision, sampled_error
from runparity._inside.quantisers import ranges_within
from runparity._inside.stretch import Pin, Stretch
from runparity._inside.tape import Step

# An error below this share of a result always passes. It is 32 epsilons of float32, which covers
# the polynomials that kernels use for exp, erf and tanh.
NEGLIGIBLE = 2.0**-18
# An error may be so many times that of the worst rough run, which is itself only a sample.
_MARGIN = 2
# One channel has far fewer elements, and is the worst of hundreds.
_CHANNEL_MARGIN = 6
# The rough runs before a layer is called wrong. A correct one nearly always passes on the first.
_RUNS = 6
# A suspect explains an error if it leaves less than this share of it, or only noise.
LEFT = 0.25
# One code in 8 bits. A quantised file may approximate an activation by so much.
_ONE_CODE = 2.0**-7
_HIDDEN = "the file quantises a value within it that the model does not compute"


@dataclass
class Finding:
    """`used` is the share of its allowance that the error takes, and `noise` the error's size."""

    match: Match
    actual: Tensor
    expected: Tensor
    used: float
    noise: float
    # Whether zeros in place of the result would have failed.
    is_tested: bool
    # Why nothing can be said against it, if so.
    excuse: str = ""
    suspect: Suspect | None = None

    @property
    def is_amiss(self) -> bool:
        return self.used > 1 or self.suspect is not None

    @property
    def repaired(self) -> Tensor:
        """What the file would hold without the fault."""
        return self.actual + self.expected - self.suspect.answer if self.suspect else self.expected


class Judge:
    """`paired` grows, and holds the file's tensors that have a counterpart."""

    def __init__(
        self, file: FileTensors, precision: Precision, paired: Mapping[FileTensor, Step]
    ) -> None:
        self._file, self._precision, self._paired = file, precision, paired

    def finding(self, bare: Stretch, match: Match) -> Finding:
        pins = {i: self._as_read(pin, match.tensor) for i, pin in bare.pins.items()}
        known = {**self._paired, **{each: None for pin in pins.values() for each in pin.forks}}
        ranges, are_all = ranges_within(bare, match, self._file, known)
        stretch = replace(bare, pins=pins, ranges=ranges)
        actual, expected = match.load(), stretch.expected[stretch.last.index]
        error, size = size_of(actual - expected), size_of(expected)
        if error <= NEGLIGIBLE * size:
            return Finding(match, actual, expected, error / (NEGLIGIBLE * size or 1), error, True)
        for allowance, by_channels in self._allowances(stretch, match):
            worst = (_channel_sizes(stretch, actual - expected) / by_channels).max()
            if (used := max(error / allowance, float(worst))) <= 1:
                break
        found = Finding(match, actual, expected, used, min(error, allowance), allowance < size)
        found.excuse = _excuse(stretch, match.tensor, self._precision) if are_all else _HIDDEN
        if used > 1 or (self._precision.is_lossy and found.is_tested):
            found.suspect = _suspect(stretch, found, allowance, self._precision.epsilon)
        return found

    def _as_read(self, pin: Pin, reader: FileTensor) -> Pin:
        """A converter may fold a norm's scale and bias into the products that follow it.

        Those then read the tensor before the two, and quantise that one.
        """
        source = pin.tensor
        if source is None or reader is source or reader.follows(source):
            return pin
        earlier = [
            each
            for each in between(source, self._paired)
            if reader.follows(each) and each.path and each.shape == source.shape
        ]
        if not earlier or self._paired[source].role not in ("shift", "factor"):
            return pin
        fork = earlier[-1]
        codes = [each for each in fork.readers if each.grid and each.shape == fork.shape]
        before, noise = fork.load(), 0.0
        if self._precision.bits:
            errors = (size_of(each.load() - before) for each in codes)
            noise = max([float(before.abs().max()) * _ONE_CODE / math.sqrt(12), *errors])
        # The scale damps the few huge values, so the usual one tells what it does to noise.
        scale = float(source.load().abs().median() / before.abs().median().clamp(min=1e-30))
        return replace(pin, forks=[fork, *codes], doubt=max(pin.doubt, noise * scale))

    def _allowances(self, stretch: Stretch, match: Match) -> Iterator[tuple[float, Tensor]]:
        """For the whole and for each channel, after each further run."""
        size = NEGLIGIBLE * size_of(stretch.expected[stretch.last.index]) / _MARGIN + 1e-30
        channels = torch.tensor(0.0)
        known = sum(t.is_by_channel for t in (*between(match.tensor, self._paired), match.tensor))
        convolutions = sum(step.kind == "convolution" for step in stretch.anchors)
        precision = self._precision._replace(is_by_channel=known == convolutions)
        for seed in range(_RUNS):
            error = sampled_error(stretch, precision, seed).nan_to_num(1e15, 1e15, -1e15)
            size = max(size, size_of(error))
            channels = torch.maximum(channels, _channel_sizes(stretch, error))
            yield _MARGIN * size, _CHANNEL_MARGIN * channels.clamp(min=size)


def _suspect(stretch: Stretch, found: Finding, allowance: float, epsilon: float) -> Suspect | None:
    def left(suspect: Suspect) -> float:
        return size_of((found.actual - suspect.answer).nan_to_num(1e15, 1e15, -1e15))

    quiet = sorted(quiet_suspects(stretch, found.actual, epsilon), key=left)
    error = size_of(found.actual - found.expected)
    if found.used <= 1:
        plain = [suspect for suspect in quiet if suspect.is_plain]
        # The allowance of a lone activation is mostly doubt about its input, which a fit dispels.
        if not stretch.anchors and error > _ONE_CODE * size_of(found.expected):
            others = sorted(other_activations(stretch), key=left)
            plain += [suspect for suspect in others if left(suspect) < LEFT * error]
        return next(iter(plain), None)
    explaining = [
        suspect
        for suspect in itertools.chain(quiet, loud_suspects(stretch, found.actual))
        if left(suspect) <= allowance and (suspect.is_plain or left(suspect) < LEFT * error)
    ]
    # The simpler ones come first, and one with more freedom must do clearly better.
    best = min(map(left, explaining), default=0.0)
    enough = max(2 * best, NEGLIGIBLE * size_of(found.expected))
    return next((suspect for suspect in explaining if left(suspect) <= enough), None)


def _excuse(stretch: Stretch, tensor: FileTensor, precision: Precision) -> str:
    if not all(pin.is_sure for pin in stretch.pins.values()):
        return "it is not sure what the file gives it as its input"
    sources = [each for pin in stretch.pins.values() for each in (pin.tensor, *pin.forks) if each]
    is_fed = any(tensor is source or tensor.follows(source) for source in sources)
    if sources and not is_fed and stretch.last.role != "output":
        return "the file does not compute this tensor from its inputs"
    if any(step.is_open for step in stretch.steps):
        return "it rounds, ranks or compares values, so a near tie may fall either way"
    if precision.is_lossy and any(step.role == "opaque" for step in stretch.steps):
        return "it is not known where the file rounds within such an operator"
    # A table's rows are only looked up, and get no more error than any other constant.
    folded = [n for step in stretch.steps for n, kind in step.folded.items() if kind != "embedding"]
    if precision.is_lossy and folded:
        return f"it inherits the error of {folded[-1]}, which does not depend on the inputs"
    return ""


def _channel_sizes(stretch: Stretch, tensor: Tensor) -> Tensor:
    return by_channel(stretch, tensor).square().mean(1).sqrt()

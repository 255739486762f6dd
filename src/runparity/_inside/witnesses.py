"""Tells whether a file's tensor is a step's counterpart, by what the file computes next.

A tensor may be near the model's and yet be another, as when a converter moves a scale or a bias
into the next layer. Or it may be far from it and be the counterpart, if the layer is wrong. The
counterpart is the one from which PyTorch's next layers reproduce the file's next tensors.
"""

import heapq
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from torch import Tensor

from runparity._inside.file_tensors import (
    SAME_VALUE,
    FileTensor,
    FileTensors,
    Match,
    Range,
    distance,
)
from runparity._inside.judging import NEGLIGIBLE
from runparity._inside.stretch import Pin
from runparity._inside.tape import ELEMENTWISE, MOVING, Step, Tape, run

# A moved scale or bias is back in its place within two products that have weights.
_DEPTH = 2
_MOST_WITNESSES = 10
# A witness that also needs more products than this, from other branches, costs too much.
_MOST_OTHER_PRODUCTS = 8
# A difference that shrinks to this share of itself has no effect, like a key's bias in attention.
_VANISHED = 1e-3


class Witness(NamedTuple):
    """A later cut. `depth` counts the products with weights on the way to it.

    It `is_telling` if weights or other values enter on the way: any tensor explains its own ReLU.
    """

    step: Step
    depth: int
    is_telling: bool
    is_elementwise: bool


class Scene(NamedTuple):
    """`outputs` are the file's, by the index of the model's output step."""

    tape: Tape
    cuts: Mapping[int, Step]
    file: FileTensors
    outputs: Mapping[int, Match]
    pins: Mapping[int, Pin]


class Sequel:
    """What the witnesses give if the cut has this value. Each is computed when first asked for."""

    def __init__(self, lookahead: "Lookahead", start: Tensor) -> None:
        self.start, self._lookahead = start, lookahead
        self._values = {lookahead.cut.index: start}

    def at(self, witness: Witness) -> Tensor:
        return self._lookahead.compute(witness.step.index, self._values)

    def clip(self, witness: Witness, held: Range) -> None:
        """As the file does, for the sake of later witnesses."""
        self._values[witness.step.index] = held.clipped(self.at(witness))


class Lookahead:
    def __init__(self, scene: Scene, cut: Step, own: Tensor) -> None:
        self._scene, self.cut = scene, cut
        self._after = {cut.index}
        # The values that do not depend on the cut's.
        self._shared: dict[int, Tensor] = {}
        self.witnesses = list(itertools.islice(self._find(), _MOST_WITNESSES))
        self.own = Sequel(self, own)

    def compute(self, index: int, values: dict[int, Tensor]) -> Tensor:
        tape, pins = self._scene.tape, self._scene.pins
        if index not in values:
            steps, sources = tape.behind(index, {*values, *self._shared, *pins})
            for each in sources:
                if each not in values and each not in self._shared:
                    self._shared[each] = pins[each].load() if each in pins else tape.inputs[each]
            found = run(steps, {**self._shared, **values})
            for step in steps:
                (values if step.index in self._after else self._shared)[step.index] = found[
                    step.index
                ]
        return values[index]

    def claims(self, match: Match, gap: float) -> bool:
        """Whether the tensor is rather that of an activation or a sum that was fused to the cut."""
        for witness in self.witnesses:
            if witness.is_elementwise and witness.step.role != "output":
                later, _ = self._scene.file.nearest(self.own.at(witness), [match.tensor])[0]
                if later <= min(gap, SAME_VALUE):
                    return True
        return False

    def is_settled(self) -> bool:
        """Whether PyTorch's own value leads to the file's next tensors."""
        telling = (witness for witness in self.witnesses if witness.is_telling)
        gaps = (self._gap(self.own, witness, None) for witness in itertools.islice(telling, 2))
        return any(gap <= NEGLIGIBLE for gap in gaps)

    def misfit(self, match: Match) -> float:
        """Low if the file's next tensors follow from this one, up to the next weights."""
        sequel, total = Sequel(self, match.load()), 0.0
        for witness in self.witnesses:
            total += math.log(min(max(self._gap(sequel, witness, match.tensor), 1e-7), 1))
            if witness.depth:
                break
        return total

    def votes(
        self, tensor: FileTensor, value: Tensor, rival: Tensor | None = None
    ) -> Iterator[bool]:
        """Of each witness that can tell: whether the file went on from the value or its rival.

        Without a rival, PyTorch's own value is that.
        """
        first, second = Sequel(self, value), self.own if rival is None else Sequel(self, rival)
        at_start = distance(second.start, first.start)
        for witness in self.witnesses:
            apart = distance(second.at(witness), first.at(witness))
            gaps = [self._gap(sequel, witness, tensor) for sequel in (first, second)]
            # Chance moves the difference of the gaps by about 2 * gap * apart / root(elements).
            least = min(gaps) * max(0.25, 4 / math.sqrt(witness.step.shape.numel()))
            if apart < at_start * _VANISHED and min(gaps) < at_start * _VANISHED:
                yield False
            elif min(gaps) < SAME_VALUE and apart > least:
                lead = _lead(gaps[0], gaps[1], apart)
                if lead < -0.5 or (lead > 0.5 and witness.is_telling):
                    yield lead > 0

    def _gap(self, sequel: Sequel, witness: Witness, after: FileTensor | None) -> float:
        """From the nearest of the file's tensors that follow this one."""
        value, file = sequel.at(witness), self._scene.file
        if output := self._scene.outputs.get(witness.step.index):
            return output.distance_from(value)
        among: Sequence[FileTensor] = file.of_size(value.numel())
        found = file.nearest(value, [t for t in among if after is None or t.follows(after)])
        if not (found and is_comparable(value)):
            return math.inf
        gap, match = found[0]
        if gap < SAME_VALUE and (held := match.range):
            sequel.clip(witness, held)
        return gap

    def _find(self) -> Iterator[Witness]:
        tape = self._scene.tape
        reached = {self.cut.index: Witness(self.cut, 0, False, True)}
        waiting = sorted(self.cut.readers)
        while waiting:
            step = tape.steps[heapq.heappop(waiting)]
            if step.index in reached:
                continue
            self._after.add(step.index)
            found = self._reach(step, [reached[i] for i in step.reads if i in reached])
            if found.depth > _DEPTH:
                return
            reached[step.index] = found
            for reader in step.readers:
                heapq.heappush(waiting, reader)
            if step.index in self._scene.cuts:
                steps, _ = tape.behind(step.index, {*self._scene.pins, self.cut.index})
                if sum(each.role == "product" for each in steps) > _MOST_OTHER_PRODUCTS:
                    return
                yield found

    def _reach(self, step: Step, before: Sequence[Witness]) -> Witness:
        is_joined = len(before) < len(step.reads) and not all(
            self._scene.tape.steps[index].is_exact or index in self._after for index in step.reads
        )
        is_weighted = step.role in ("product", "opaque") and step.has_weights
        is_telling = is_joined or is_weighted or step.role in ("factor", "shift", "output")
        keeps_size = step.shape.numel() == self.cut.shape.numel()
        is_elementwise = step.role in (*ELEMENTWISE, *MOVING) and keeps_size
        return Witness(
            step,
            max(each.depth for each in before) + is_weighted,
            is_telling or any(each.is_telling for each in before),
            is_elementwise and all(each.is_elementwise for each in before),
        )


def is_comparable(value: Tensor) -> bool:
    """A constant matches too much, and the numbers that mask scores differ between exporters."""
    low, high = map(float, value.aminmax())
    return -1e15 < low < high < 1e15


def _lead(gap: float, rivals_gap: float, apart: float) -> float:
    """1 if the file went on from the value, and -1 if from its rival, whatever else it added."""
    if math.isinf(gap + rivals_gap):
        return 1.0 if gap < rivals_gap else -1.0
    # The two may have found different tensors, and then are both nearer than they are apart.
    return (rivals_gap**2 - gap**2) / max(min(apart, gap + rivals_gap), NEGLIGIBLE) ** 2

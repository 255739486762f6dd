"""Walks through the model, and at each cut goes on from the file's own tensor."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from runparity._inside.cuts import cuts_of
from runparity._inside.detours import Detour, detour_in
from runparity._inside.faults import Suspect
from runparity._inside.file_tensors import (
    SAME_VALUE,
    FileTensor,
    FileTensors,
    Match,
    distance,
    onwards,
)
from runparity._inside.judging import NEGLIGIBLE, Finding, Judge
from runparity._inside.layouts import layouts_of, squeezed
from runparity._inside.noise import Precision
from runparity._inside.stretch import Pin, Stretch
from runparity._inside.tape import Step, Tape
from runparity._inside.witnesses import Lookahead, Scene, is_comparable

# The most that one fused operator holds: attention with its projections, and a norm.
_MOST_ANCHORS = 8
# After a fault, so many of the file's next tensors of the right size are tried.
_TRIED = 12
# Each in so many layouts at most, unless the file has a habit.
_LAYOUTS = 4
# Nearer than this, the values tell the layout. Smooth images resemble their own transposes more.
_SURE_LAYOUT = 0.3
# So many of the nearest are judged if none is near. From this distance on, zeros are as near.
_JUDGED, _UNRELATED = 3, 1.0
# Misfits are sums of logarithms of distances. Noise moves them by less than this.
_ALIKE = 0.5
# If so many searches in a row find nothing, the file has little in common with the model.
_PATIENCE = 24

Near = Sequence[tuple[float, Match]]


class Result(NamedTuple):
    """Without a `finding`, the stretch was not found. `is_confirmed` by the file's next tensors."""

    stretch: Stretch
    finding: Finding | None = None
    is_confirmed: bool = False


class Walk:
    """`outputs` are the file's, by the index of the model's output step.

    A cut comes a second time if a later one shows that the file goes on to change its result.
    """

    def __init__(
        self, tape: Tape, file: FileTensors, outputs: Mapping[int, Match], precision: Precision
    ) -> None:
        self._pins: dict[int, Pin] = {}
        self.paired: dict[FileTensor, Step] = {}
        cuts = {s.index: s for s in cuts_of(tape) if s.role != "output" or s.index in outputs}
        self._scene = Scene(tape, cuts, file, outputs, self._pins)
        self._precision, self._judge = precision, Judge(file, precision, self.paired)
        self._searches_left = _PATIENCE
        # By the cuts that were judged: whether each is right.
        self._is_sound: dict[int, bool] = {}
        # The order of the axes in the latest sound pair, by its rank, and by its operator or none.
        self._habits: dict[tuple[str, int], tuple[int, ...]] = {}

    def __iter__(self) -> Iterator[Result]:
        for cut in self._scene.cuts.values():
            stretch = self._stretch(cut)
            is_long = len(stretch.anchors) > _MOST_ANCHORS
            if result := self._pair(stretch):
                yield from [Result(stretch)] if is_long else self._with_detour(result)
            elif is_long:
                self._pins[cut.index] = Pin(self._scene.file.answer(stretch.own).load)
                yield Result(stretch)

    def _stretch(self, cut: Step) -> Stretch:
        tape = self._scene.tape
        steps, sources = tape.behind(cut.index, self._pins)
        pins = {index: self._pins[index] for index in sources if index in self._pins}
        return Stretch.of(steps, pins, {i: tape.inputs[i] for i in sources if i not in pins})

    def _pair(self, stretch: Stretch) -> Result | None:
        cut, own, file = stretch.last, stretch.own, self._scene.file
        if output := self._scene.outputs.get(cut.index):
            return Result(stretch, self._judge.finding(stretch, output), is_confirmed=True)
        if not is_comparable(own):
            # Zeros match nothing by value, but the file may go on with something else.
            ahead = None if own.any() else Lookahead(self._scene, cut, own)
            return self._search(stretch, ahead, [], has_rival=False) if ahead else None
        near = file.nearest(own, file.of_size(own.numel()))
        if near and near[0][0] <= NEGLIGIBLE and near[0][1].range is None:
            return self._pin(stretch, self._judge.finding(stretch, near[0][1]))
        # Only an equal tensor can be the counterpart of two steps.
        if near and near[0][0] > NEGLIGIBLE and not all(self._is_free(m.tensor) for _, m in near):
            near = file.nearest(own, filter(self._is_free, file.of_size(own.numel())))
        ahead = Lookahead(self._scene, cut, own)
        near = near if near and near[0][0] < _UNRELATED else []
        if near and ahead.claims(near[0][1], near[0][0]):
            return None
        found, is_accepted = self._innocent(stretch, ahead, near)
        if found and is_accepted:
            return self._pin(stretch, found)
        return self._search(stretch, ahead, near, has_rival=found is not None)

    def _with_detour(self, result: Result) -> Iterator[Result]:
        """A layer is not at fault if it is right on what a step before it has made of its input."""
        stretch, found = result.stretch, result.finding
        assert found is not None
        is_wrong = found.is_amiss and result.is_confirmed
        if is_wrong and (detour := detour_in(stretch, found, self._scene.file, self.paired)):
            self._unpair(stretch.last)
            after = self._judged_after(detour, stretch, found.match)
            # A wrong layer matches nothing by value, so it may have been paired too early.
            is_sound = self._is_sound.get(detour.source)
            if after and (detour.is_result if is_sound else is_sound is not None):
                yield self._paired_again(detour)
                stretch, found = self._stretch(stretch.last), after
            elif after:
                words = f"a step that the model lacks {detour.words.format('its input')}"
                found = self._judge.finding(stretch, after.match)
                found.suspect = Suspect(words, detour.reader, after.expected)
                found.excuse = after.excuse
            if stretch.last.role != "output":
                self._pin(stretch, found)
        yield Result(stretch, found, result.is_confirmed)

    def _judged_after(self, detour: Detour, stretch: Stretch, match: Match) -> Finding | None:
        """None if it is still amiss. Its result may now prove to be a later tensor than `match`."""
        source, changed, file = (
            self._scene.tape.steps[detour.source],
            detour.match,
            self._scene.file,
        )
        pin = self._pins.get(source.index, Pin(changed.load, is_sure=True))
        pins = {**stretch.pins, source.index: replace(pin, load=changed.load, match=changed)}
        again = Stretch.of(stretch.steps, pins, stretch.given)
        if stretch.last.role != "output":
            later = (t for t in file.of_size(again.own.numel()) if t.follows(match.tensor))
            _, match = file.nearest(again.own, [match.tensor, *later])[0]
        paired = {**self.paired, changed.tensor: source}
        found = Judge(file, self._precision, paired).finding(again, match)
        return found if found.is_tested and not found.is_amiss else None

    def _paired_again(self, detour: Detour) -> Result:
        """The changed value is the earlier cut's result."""
        cut, reader = self._scene.cuts[detour.source], detour.reader
        self._unpair(cut)
        stretch = self._stretch(cut)
        found = self._judge.finding(stretch, detour.match)
        if found.is_amiss and self._is_sound[cut.index]:
            words = detour.words.format("its result")
            where = "" if reader.role == "output" else f", before {reader.title} gets it"
            words = f"a step that the model lacks {words}{where}"
            found.suspect = Suspect(words, cut, found.actual)
        return self._pin(stretch, found, is_confirmed=True)

    def _innocent(
        self, stretch: Stretch, ahead: Lookahead, near: Near
    ) -> tuple[Finding | None, bool]:
        """One that is within its allowance and not refuted, and whether it can be relied on."""
        possible = None
        for gap, match in near[:_JUDGED]:
            found = self._judge.finding(stretch, match)
            if not found.is_amiss:
                is_near = distance(found.expected, found.actual) < SAME_VALUE
                vote = gap <= NEGLIGIBLE or next(ahead.votes(match.tensor, found.actual), None)
                if vote or (vote is None and is_near):
                    return found, True
                possible = found if vote is None else possible
            # Only where the file clips or rounds coarsely can a correct counterpart be further.
            if gap < SAME_VALUE:
                break
        return possible, False

    def _search(
        self, stretch: Stretch, ahead: Lookahead, near: Near, *, has_rival: bool
    ) -> Result | None:
        """For a counterpart with other values than the model's."""
        if not self._searches_left or ahead.is_settled():
            return None
        candidates = [match for gap, match in near if gap < _SURE_LAYOUT]
        for tensor in (*(match.tensor for _, match in near), *self._next_in_file(stretch)):
            candidates += self._matches(stretch.last, tensor)
        if not candidates:
            return None
        self._searches_left -= 1
        misfits = {match: ahead.misfit(match) for match in dict.fromkeys(candidates)}
        # A norm's input and its result fit alike. The nearer in value or in the file comes first.
        match = next(m for m, misfit in misfits.items() if misfit <= min(misfits.values()) + _ALIKE)
        votes = list(ahead.votes(match.tensor, match.load()))
        if not (votes and all(votes)):
            return None
        found = self._judge.finding(stretch, match)
        if has_rival:
            found.excuse = "another tensor of the file may be its result"
        if found.suspect and found.used <= 1:
            # Those votes were for the tensor's noise. The fault may yet be made up for later.
            votes = list(ahead.votes(match.tensor, found.actual, found.repaired))
            if not all(votes):
                return None
        return self._pin(stretch, found, is_confirmed=bool(votes))

    def _next_in_file(self, stretch: Stretch) -> Iterator[FileTensor]:
        """Of the right size: the nearest readers of its inputs, and then the next in order."""
        starts = [pin.tensor for pin in stretch.pins.values() if pin.tensor]
        sized = self._scene.file.of_size(stretch.last.shape.numel())
        wanted = {tensor for tensor in sized if self._is_free(tensor) or tensor in starts}
        yield from itertools.islice(filter(wanted.__contains__, onwards(starts)), _TRIED)
        latest = max((tensor.place for tensor in self.paired), default=0)
        yield from [tensor for tensor in sized if tensor.place > latest][: _TRIED // 2]

    def _matches(self, cut: Step, tensor: FileTensor) -> list[Match]:
        """In the layout that the file has used so far, since the next layers may fit several."""
        own, theirs = squeezed(cut.shape), squeezed(tensor.shape)
        layouts = layouts_of(own, theirs)
        if own != theirs and sorted(own) == sorted(theirs):
            layouts = [layout for layout in layouts if not layout.is_plain]
        habits = (self._habits.get((kind, len(own))) for kind in (cut.kind, ""))
        usual = ([layout for layout in layouts if layout.order == habit] for habit in habits)
        chosen = next(filter(None, usual), layouts)
        return [Match(tensor, layout, cut.shape) for layout in chosen[:_LAYOUTS]]

    def _unpair(self, cut: Step) -> None:
        if (pin := self._pins.get(cut.index)) and pin.tensor:
            del self.paired[pin.tensor]
            for index, other in self._pins.items():
                if other.tensor is pin.tensor and index != cut.index:
                    self.paired[pin.tensor] = self._scene.cuts[index]

    def _is_free(self, tensor: FileTensor) -> bool:
        return tensor not in self.paired

    def _pin(self, stretch: Stretch, found: Finding, *, is_confirmed: bool = False) -> Result:
        cut, match = stretch.last, found.match
        self._searches_left, is_sure = _PATIENCE, not (found.is_amiss and found.excuse)
        self._pins[cut.index] = Pin(match.load, match, found.noise, is_sure)
        self.paired[match.tensor] = cut
        if len(stretch.anchors) <= _MOST_ANCHORS:
            self._is_sound[cut.index] = not found.is_amiss
        for kind in (cut.kind, "") if found.used <= 1 else ():
            self._habits[kind, len(squeezed(cut.shape))] = match.layout.order
        return Result(stretch, found, is_confirmed)

"""Translates between a model's calls and a file's."""

import dataclasses
from collections.abc import Generator, Iterator, Mapping, Sequence

import torch
from torch import Tensor

from runparity._api.artifacts import Misfit, Port
from runparity._cases.flatten import Call
from runparity._engine.wiring import Execute, Wiring, feed_of
from runparity._files import names
from runparity._files.links import stored
from runparity._files.pairing import Pairing
from runparity._workers.attempt import Failure
from runparity._workers.executor import Response

# It yields the file's inputs and is sent its outputs, and returns the model's.
Exchange = Generator[list[Tensor], Sequence[Tensor], list[Tensor]]
_MOST_TOLD = 4


class FileWiring(Wiring):
    def __init__(self, inputs: Pairing, outputs: Pairing, *, is_stateful: bool) -> None:
        self.inputs, self.outputs, self.is_stateful = inputs, outputs, is_stateful

    def takes(self, shapes: Sequence[Sequence[int]]) -> bool:
        return all(each.takes(shapes[each.index]) for each in self.inputs.links.values())

    def inputs_for(self, call: Sequence[Tensor]) -> list[Tensor]:
        return self.file_inputs(call, {})

    def outputs_of(self, call: Sequence[Tensor], outputs: Sequence[Tensor]) -> list[Tensor]:
        if len(outputs) != len(self.outputs.ports):
            return list(outputs)
        links = sorted(self.outputs.links.items(), key=lambda item: item[1].index)
        return [each.from_file(outputs[place]) for place, each in links]

    def responses(self, vectors: Sequence[Sequence[Call]], execute: Execute) -> list[Response]:
        talks = [_Talk(self, calls) for calls in vectors]
        return [talk.translated(raw) for talk, raw in zip(talks, execute(talks), strict=True)]

    def exchange(self, call: Sequence[Tensor], memory: dict[str, Tensor]) -> Exchange:
        """One call of the model. `memory` lasts as long as the file's instance."""
        return self.outputs_of(call, (yield self.inputs_for(call)))

    def file_inputs(self, call: Sequence[Tensor], given: Mapping[int, Tensor]) -> list[Tensor]:
        """`given` has tensors, by their place, that stand for the usual ones."""
        tensors = []
        for place, port in enumerate(self.inputs.ports):
            if place in given:
                tensors.append(stored(given[place].contiguous(), port))
            elif each := self.inputs.links.get(place):
                tensors.append(each.to_file(call[each.index]))
            else:
                tensors.append(stored(self._supplied(place, port, call), port))
        return tensors

    def sentences(self) -> Iterator[str]:
        """What goes where, for the user."""
        yield f"inputs: {_told(self.inputs)}"
        yield f"outputs: {_told(self.outputs)}"

    def _supplied(self, place: int, port: Port, call: Sequence[Tensor]) -> Tensor:
        name, own = names.plain(port.name), self.inputs.own
        if (number := self.inputs.constants.get(place)) is not None:
            dtype = torch.float64 if port.dtype else torch.float32
            return torch.full([size or 1 for size in port.shape or ()], number, dtype=dtype)
        source = "encoded" if name.startswith("encoder_") else own[0].name
        first = next((t for t, each in zip(call, own, strict=True) if each.name == source), call[0])
        rows, length = [*first.shape, 1, 1][:2]
        if names.past_of(name):
            return torch.zeros([rows, *(size or 0 for size in (port.shape or ())[1:])])
        if name in (names.POSITIONS, "cache_position"):
            is_flat = len(port.shape or "..") == 1
            return torch.arange(length) if is_flat else torch.arange(length).repeat(rows, 1)
        if name == "beam_idx":
            return torch.arange(rows)
        if name == "use_cache_branch":
            return torch.tensor([False])
        shape = (rows, *first.shape[2:]) if name == "pixel_mask" else (rows, length)
        return torch.full(shape, int(name != "token_type_ids"))


class _Talk:
    """The feed of one instance. The executor begins it again if its worker dies."""

    def __init__(self, wiring: FileWiring, calls: Sequence[Call]) -> None:
        self._wiring, self._next_call = wiring, feed_of(calls)
        self._answers: list[list[Tensor]] = []
        # For each of the file's calls, which of the model's it served.
        self._steps: list[int] = []

    def __call__(self, outputs: Sequence[Sequence[Tensor]]) -> Sequence[Tensor] | None:
        if not outputs:
            self._answers, self._steps, self._all = [], [], self._exchanges()
        try:
            inputs = self._all.send(outputs[-1]) if outputs else next(self._all)
        except StopIteration:
            return None
        except Misfit as misfit:
            raise Failure("invalid", str(misfit)) from None
        self._steps.append(len(self._answers))
        return inputs

    def translated(self, raw: Response) -> Response:
        """A file's own cache is its to write to."""
        links = self._wiring.inputs.links
        overwrites = [
            each._replace(step=self._steps[each.step], input=links[each.input].index)
            for each in raw.overwrites
            if each.input in links
        ]
        return dataclasses.replace(raw, outputs=self._answers, overwrites=overwrites)

    def _exchanges(self) -> Generator[list[Tensor], Sequence[Tensor], None]:
        memory: dict[str, Tensor] = {}
        while (call := self._next_call(self._answers)) is not None:
            self._answers.append((yield from self._wiring.exchange(call, memory)))


def _told(pairing: Pairing) -> str:
    is_input, parts, caches = pairing.side == "input", [], 0
    for place, port in enumerate(pairing.ports):
        title = pairing.title(place)
        if each := pairing.links.get(place):
            own = pairing.own_title(each.index)
            is_same = names.plain(title) == names.plain(own)
            own = own if each.own.name or pairing.own[1:] else f"the model's {pairing.side}"
            text = title if is_same else f"{title} = {own}" if port.name else own
            parts.append(f"{text} ({', '.join(each.changes())})" if each.changes() else text)
        elif (number := pairing.constants.get(place)) is not None:
            parts.append(f"{title} = {number:g}")
        elif (names.past_of if is_input else names.present_of)(port.name):
            caches += 1
        elif is_input:
            parts.append(f"{title} = {names.SUPPLIED[names.plain(title)]}")
        else:
            parts.append(f"{title} is not compared")
    if parts[_MOST_TOLD + 1 :] and not is_input:
        parts[_MOST_TOLD:] = [f"{len(parts) - _MOST_TOLD} more"]
    parts += [f"{caches} tensors of its own cache"] if caches else []
    # Positions follow from the tokens that it has had.
    unused = (name for name in map(pairing.own_title, pairing.unused) if name != "cache_position")
    parts += [f"it does not take {name}" for name in unused if is_input]
    return "; ".join(parts) + (" (paired by order)" if pairing.by_order else "")

"""A language model's file, which may keep a cache, and may take a text only in pieces."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from runparity._api.artifacts import Misfit, Port
from runparity._files import names
from runparity._files.pairing import Pairing
from runparity._files.wiring import Exchange, FileWiring
from runparity._workers.specs import Found

_POSITIONS = (names.POSITIONS, "cache_position", "input_pos")


def token_place(ports: Sequence[Port] | None) -> int | None:
    """Which input takes the tokens: the one named so, or else the first, if it has two axes."""
    named = (n for n, port in enumerate(ports or ()) if names.plain(port.name) == names.TOKENS)
    is_first = ports and not ports[0].name and len(ports[0].shape or ()) == 2
    return next(named, 0 if is_first and "int" in ((ports or ())[0].dtype or "") else None)


def of_any_length(ports: Sequence[Port]) -> list[Port]:
    """Their form, for pairing them with a whole text."""

    def loose(port: Port) -> Port:
        axis = min(1, len(port.shape or ()) - 1)
        shape = [None if n == axis else size for n, size in enumerate(port.shape or ())]
        return port._replace(shape=shape or port.shape, limits=(), shapes=())

    return [port if names.past_of(port.name) else loose(port) for port in ports]


class TokenWiring(FileWiring):
    """A file that remembers gets the last token of a text by itself, so that its cache is used.

    With `is_step`, each of the model's calls adds tokens to the text, and gives the last logits
    and the next token. A file that does not remember then gets the whole text each time.
    """

    def __init__(self, inputs: Pairing, outputs: Pairing, found: Found, *, is_step: bool) -> None:
        super().__init__(inputs, outputs, is_stateful=found.is_stateful)
        ports, place = found.inputs or [], token_place(found.inputs)
        if place is None or place not in inputs.links:
            raise inputs.misfit("it takes no tokens.", "Leave out --prompt and --generate.")
        self._is_step, self._place, tokens = is_step, place, ports[place]
        self._single = [n for n, port in enumerate(ports) if list(port.shape or ()) == [1]]
        self._fixed = (tokens.shape or (None, None))[1]
        self._most = self._fixed or (tokens.limits[1][1] if tokens.limits else None)
        presents = {names.present_of(port.name): n for n, port in enumerate(outputs.ports)}
        pasts = {n: past for n in inputs.unpaired if (past := names.past_of(inputs.ports[n].name))}
        for number, past in pasts.items():
            if past not in presents or None not in (ports[number].shape or ())[1:]:
                raise Misfit(
                    f"it cannot begin a text, as it takes {inputs.title(number)} only from another "
                    "file. Check the one that does, or the merged one."
                )
        # From the place of each input of the cache to that of its output.
        self._cache = {place: presents[past] for place, past in pasts.items()}
        self._remembers = found.is_stateful or bool(pasts)

    def inputs_for(self, call: Sequence[Tensor]) -> list[Tensor]:
        text = self._text(call, {})
        return self._piece(call, text, 0, min(text[names.TOKENS].shape[1], self._most or 2**62), {})

    def outputs_of(self, call: Sequence[Tensor], outputs: Sequence[Tensor]) -> list[Tensor]:
        length = self._text(call, {})[names.TOKENS].shape[1]
        return self._answer([self._linked(call, outputs, length)])

    def exchange(self, call: Sequence[Tensor], memory: dict[str, Tensor]) -> Exchange:
        if not self._is_step:
            memory.clear()
        start = memory[names.TOKENS].shape[1] if self._remembers and memory else 0
        memory |= self._text(call, memory)
        pieces = []
        for first, end in self._spans(start, memory[names.TOKENS].shape[1]):
            cache = {n: memory[str(n)] for n in self._cache if str(n) in memory}
            outputs = yield self._piece(call, memory, first, end, cache)
            if len(outputs) != len(self.outputs.ports):
                return list(outputs)
            # A merged decoder gives the encoder's part of the cache only once.
            memory |= {str(n): outputs[m] for n, m in self._cache.items() if outputs[m].numel()}
            pieces.append(self._linked(call, outputs, end - first))
        return self._answer(pieces)

    def sentences(self) -> Iterator[str]:
        yield from super().sentences()
        if self._remembers and not self._is_step:
            yield "it gets the last token of each sample in a call of its own, through its cache"

    def _text(self, call: Sequence[Tensor], earlier: dict[str, Tensor]) -> dict[str, Tensor]:
        """All that has a value for each token, by the file's names."""
        ports, links = self.inputs.ports, self.inputs.links
        tokens = call[links[self._place].index]
        if self._is_step:
            return {names.TOKENS: torch.cat([earlier.get(names.TOKENS, tokens[:, :0]), tokens], 1)}
        by_token = (names.MASK, "token_type_ids", *_POSITIONS)
        given = {names.plain(ports[place].name): call[each.index] for place, each in links.items()}
        return {names.TOKENS: tokens, **{name: given[name] for name in by_token if name in given}}

    def _spans(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        if not self._remembers:
            if end > (self._most or end):
                raise Misfit(f"it takes at most {self._most} tokens. Give a shorter --generate.")
            yield 0, end
            return
        ends = [end] if self._is_step or end == 1 else [end - 1, end]
        for last in ends:
            for first in range(start, last, self._most or last):
                yield first, min(first + (self._most or last), last)
            start = last

    def _piece(
        self,
        call: Sequence[Tensor],
        text: dict[str, Tensor],
        first: int,
        end: int,
        cache: dict[int, Tensor],
    ) -> list[Tensor]:
        tokens, given = text[names.TOKENS], dict(cache)
        padding = (0, (self._fixed or end - first) - (end - first))
        positions = torch.arange(tokens.shape[1]).expand_as(tokens)
        usual = {names.MASK: torch.ones_like(tokens), "token_type_ids": torch.zeros_like(tokens)}
        whole = {**usual, **dict.fromkeys(_POSITIONS, positions), **text}
        for place, port in enumerate(self.inputs.ports):
            name = names.TOKENS if place == self._place else self._name(place)
            if name in whole and place not in self.inputs.constants:
                piece = whole[name][..., 0 if name == names.MASK else first : end]
                piece = torch.nn.functional.pad(piece, padding)
                given[place] = piece
                if port.shape and len(port.shape) == 1:
                    # Some take only the position of the first token.
                    given[place] = piece[0, : 1 if place in self._single else None]
            elif name == "use_cache_branch":
                given[place] = torch.tensor([first > 0])
        return self.file_inputs(call, given)

    def _name(self, place: int) -> str:
        name = names.plain(self.inputs.ports[place].name)
        return name or (self.inputs.links[place].own.name if place in self.inputs.links else "")

    def _linked(
        self, call: Sequence[Tensor], outputs: Sequence[Tensor], length: int
    ) -> list[Tensor]:
        """Without what the padding gave."""
        return [t[:, :length] if t.dim() == 3 else t for t in super().outputs_of(call, outputs)]

    def _answer(self, pieces: Sequence[Sequence[Tensor]]) -> list[Tensor]:
        if not self._is_step:
            return [torch.cat(column, 1) for column in zip(*pieces, strict=True)]
        logits = pieces[-1][0]
        logits = logits[:, -1] if logits.dim() == 3 else logits
        return [logits, logits.argmax(-1, keepdim=True)]

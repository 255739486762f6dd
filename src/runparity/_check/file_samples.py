"""Brings a model's vectors to what its files take, and adds others at their further sizes."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence

import torch
from torch import Tensor

from runparity._api.cases import Provenance, Vector
from runparity._base.errors import UsageError
from runparity._cases.export import inference
from runparity._cases.flatten import Arguments, Flat
from runparity._cases.instances import fresh_copy
from runparity._check.model import Model
from runparity._files.connection import paired_inputs, refusing
from runparity._files.links import Link, port_of
from runparity._files.sizes import Shapes, fixed_shapes, further_shapes, resized
from runparity._workers.specs import Found

# Samples that cover fewer of an image's 256 levels, or overshoot them by more, were not scaled as
# the file expects. One scale for all channels, as files of images have it, is off by up to 3.
_FEWEST_LEVELS = 8


class FileSamples:
    """A vector that `is_example`, and none of the user's samples, may be cut to a file's size."""

    def __init__(
        self, model: Model, files: Sequence[Found], provenance: Provenance, *, is_example: bool
    ) -> None:
        self._model, self._files, self._provenance = model, files, provenance
        self._is_example = is_example
        self._runs: dict[str, bool] = {}

    def __call__(self, vectors: Iterable[Vector]) -> Iterator[Vector]:
        seen: list[Shapes] = []
        first: Vector | None = None
        for vector in vectors:
            if len(vector.calls) > 1:
                yield vector
                continue
            if first is None:
                first, self._arguments = vector, Arguments(vector.calls[0])
                self._links = [self._links_of(found, vector) for found in self._files]
            for fitted in self._fitted(vector):
                if (shapes := self._shapes(fitted)) not in seen:
                    seen.append(shapes)
                yield self._as_pixels(fitted)
        if first:
            yield from map(self._as_pixels, self._further(first, seen))

    def _tensors(self, vector: Vector) -> list[Tensor]:
        return self._arguments.flatten(vector, dynamic=True).tensors

    def _shapes(self, vector: Vector) -> Shapes:
        return [list(tensor.shape) for tensor in self._tensors(vector)]

    def _links_of(self, found: Found, vector: Vector) -> list[Link]:
        names = self._provenance.inputs or self._arguments.names(self._model.module)
        given = zip(names, self._tensors(vector), strict=True)
        own = [port_of(name, tensor.dtype, tensor.shape) for name, tensor in given]
        with refusing(found):
            pairing = paired_inputs(found, own, self._provenance, any_size=True)
        return list(pairing.links.values())

    def _fitted(self, vector: Vector) -> Iterator[Vector]:
        """One for each size at which some file has to get it."""
        shapes, wanted = self._shapes(vector), []
        for found, links in zip(self._files, self._links, strict=True):
            own = fixed_shapes(links, shapes)
            if own != shapes and not (self._is_example and self._runs_at(vector, own)):
                theirs = ", ".join(str(each.port) for each in links)
                raise UsageError(
                    f"{found.name}: it takes other inputs than {vector.name!r}.\n"
                    f"  the file   {theirs}\n  the model  {', '.join(map(str, shapes))}\n"
                    "Give --inputs of the sizes that the file was built for."
                )
            wanted += [] if own in wanted else [own]
        for own in wanted:
            if own != shapes:
                self._model.note(f"the example was cut or repeated to the file's {_told(own)}")
            name = f"{vector.name} at {_told(own)}" if wanted[1:] else vector.name
            yield vector if [own] == [shapes] == wanted else self._at(vector, own, name)

    def _further(self, first: Vector, seen: list[Shapes]) -> Iterator[Vector]:
        for links in self._links:
            start = fixed_shapes(links, self._shapes(first))
            for choices in further_shapes(links, start, list(seen)):
                shapes = next((each for each in choices if self._runs_at(first, each)), None)
                if shapes and shapes not in seen:
                    seen.append(shapes)
                    vector = self._at(first, shapes, f"{first.name} at {_told(shapes)}")
                    vector.is_further = True
                    yield vector

    def _at(self, vector: Vector, shapes: Shapes, name: str) -> Vector:
        found = self._with(vector, list(map(resized, self._tensors(vector), shapes)))
        found.name = name
        if vector.counted is not None:
            like = next((s for s in shapes if len(s) >= vector.counted.dim()), [])
            found.counted = resized(vector.counted, like[: vector.counted.dim()])
        return found

    def _with(self, vector: Vector, tensors: Sequence[Tensor]) -> Vector:
        args, kwargs = self._arguments.unflatten(tensors)
        changed = copy.copy(vector)
        changed.calls = [kwargs or args]
        return changed

    def _runs_at(self, vector: Vector, shapes: Shapes) -> bool:
        if str(shapes) not in self._runs:
            module = fresh_copy(Flat(self._model.module, Arguments(vector.calls[0])))
            inputs = list(map(resized, self._tensors(vector), shapes))
            self._runs[str(shapes)] = _gives_numbers(lambda: module(*inputs))
        return self._runs[str(shapes)]

    def _as_pixels(self, vector: Vector) -> Vector:
        """A file of images takes nothing else, so PyTorch gets the same."""
        images = [each for links in self._links for each in links if each.port.is_image]
        if not images:
            return vector
        tensors = self._tensors(vector)
        for each in images:
            given, codes = tensors[each.index], each.codes(tensors[each.index])
            tensors[each.index] = each.values(codes).to(given.dtype)
            ends = each.values(torch.tensor([0, 255]).expand(1, given.shape[1], 1, 2))
            pixels = f"pixels, which stand for {ends.min():.3g} to {ends.max():.3g}"
            self._model.note(f"{each.own.name} was rounded to the file's {pixels}")
            moved = (tensors[each.index] - given).abs().max() / max(each.port.scale)
            is_clipped = moved > _FEWEST_LEVELS
            is_flat = given.max() > given.min() and codes.max() - codes.min() < _FEWEST_LEVELS
            if is_flat or (is_clipped and not self._provenance.is_drawn):
                raise UsageError(
                    f"the file takes {pixels}, but {vector.name!r} runs from {given.min():.3g} to "
                    f"{given.max():.3g}. Convert it with the scale and bias of your preprocessing, "
                    "and give real samples."
                )
        return self._with(vector, tensors)


def _gives_numbers(run: Callable[[], Sequence[Tensor]]) -> bool:
    try:
        with inference():
            outputs = run()
    except Exception:  # A model refuses a size with errors of every type.
        return False
    return all(output.numel() for output in outputs)


def _told(shapes: Shapes) -> str:
    return ", ".join(dict.fromkeys(map(str, shapes)))

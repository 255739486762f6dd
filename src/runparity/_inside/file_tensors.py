"""The tensors of one tapped run. They stay on disk, and a few elements of each in memory."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from runparity._api.taps import Grid
from runparity._base.tensors import raw_bytes
from runparity._inside.layouts import Layout, layouts_of, squeezed

# Two tensors that are further apart than this, 6 dB, are not taken for the same value.
SAME_VALUE = 0.5
# The elements by which candidates are shortlisted. They give a distance to within about 10%.
_SAMPLED = 1024
# Candidates up to this many times as far as the nearest are then compared in full,
_SHORTLIST_RATIO = 1.5
# and at most so many, which covers a product, its bias and their reshaped copies.
_SHORTLIST = 6
# A range that cuts off so many times more than it keeps was made for another tensor.
_SATURATED = 2


class Range(NamedTuple):
    """What a quantised tensor can hold. Each broadcasts against the tensor."""

    step: Tensor
    low: Tensor
    high: Tensor

    def clipped(self, values: Tensor) -> Tensor:
        return values.clamp(self.low, self.high)

    def rounded(self, values: Tensor) -> Tensor:
        zero = (-self.low / self.step).nan_to_num(0.0)
        # A tie goes to the even code, counted from zero.
        offset = (zero.round() - zero) * self.step
        return self.clipped(((values - offset) / self.step).round() * self.step + offset)


@dataclass(eq=False)
class FileTensor:
    """Without a `path`, its values are not known. `ancestors` has a bit for each one's place."""

    place: int
    name: str
    node: str
    reads: list["FileTensor"]
    ancestors: int
    is_by_channel: bool = False
    path: Path | None = None
    dtype: torch.dtype = torch.float32
    shape: Sequence[int] = ()
    grid: Grid | None = None
    is_finite: bool = True
    # The root of its mean square.
    size: float = 0.0
    readers: list["FileTensor"] = field(default_factory=list)

    def follows(self, other: "FileTensor") -> bool:
        return bool(self.ancestors >> other.place & 1)

    def load(self) -> Tensor:
        assert self.path is not None
        data = bytearray(self.path.stat().st_size)
        with self.path.open("rb") as file:
            file.readinto(data)
        return self.as_floats(torch.frombuffer(data, dtype=self.dtype).reshape(self.shape))

    def as_floats(self, stored: Tensor) -> Tensor:
        values = stored.float()
        return (values - self.grid.zero_point) * self.grid.scale if self.grid else values

    @functools.cached_property
    def range(self) -> Range | None:
        if self.grid is None:
            return None
        scale, zero = torch.as_tensor(self.grid.scale), self.grid.zero_point
        ends = [(code - zero) * scale for code in (self.grid.lowest, self.grid.highest)]
        return Range(scale.abs().clamp(min=1e-30), torch.minimum(*ends), torch.maximum(*ends))


class Match(NamedTuple):
    """A file's tensor as the counterpart of one of the model's, which has this shape."""

    tensor: FileTensor
    layout: Layout
    shape: torch.Size

    def load(self) -> Tensor:
        return self.layout.arranged(self.tensor.load(), self.shape)

    @property
    def range(self) -> Range | None:
        if (whole := self.tensor.range) is None:
            return None
        return Range(*(self._arranged(part) for part in whole))

    def distance_from(self, own: Tensor) -> float:
        if (held := self.range) is None:
            return distance(own, self.load())
        clipped = held.clipped(own)
        if _is_saturated(own.flatten(), clipped.flatten()):
            return math.inf
        return distance(clipped, self.load())

    def _arranged(self, part: Tensor) -> Tensor:
        if part.numel() == 1:
            return part.reshape(())
        return self.layout.arranged(part.expand(*self.tensor.shape), self.shape)


class FileTensors:
    """`entries` are what the worker says of the files in `folder`."""

    def __init__(self, folder: Path, entries: Sequence[Mapping[str, Any]]) -> None:
        self._folder, self._answers = folder, itertools.count()
        self.all: list[FileTensor] = []
        self._samples: dict[FileTensor, Tensor] = {}
        self._by_size: dict[int, list[FileTensor]] = defaultdict(list)
        named: dict[str, FileTensor] = {}
        for place, entry in enumerate(entries):
            reads = [named[name] for name in dict.fromkeys(entry["reads"]) if name in named]
            ancestors = functools.reduce(int.__or__, (r.ancestors | 1 << r.place for r in reads), 0)
            tensor = FileTensor(place, entry["name"], entry["node"], reads, ancestors)
            named[tensor.name], tensor.is_by_channel = tensor, entry["is_by_channel"]
            self.all.append(tensor)
            for read in reads:
                read.readers.append(tensor)
            if "shape" in entry:
                self._open(tensor, folder / str(place), entry)

    def answer(self, values: Tensor) -> Match:
        """Keep a tensor that is in the model's form already, and is no candidate for a pair."""
        path = self._folder / f"answer-{next(self._answers)}"
        path.write_bytes(raw_bytes(values.float().contiguous()))
        tensor = FileTensor(len(self.all), "", "", [], 0, path=path, shape=values.shape)
        return Match(tensor, Layout((values.numel(),), (0,)), values.shape)

    def of_size(self, size: int) -> list[FileTensor]:
        """Those that may be a counterpart."""
        return self._by_size.get(size, [])

    def nearest(self, own: Tensor, among: Iterable[FileTensor]) -> list[tuple[float, Match]]:
        """The few that are nearest, with their distances. Of equal ones, the earliest is first."""
        rough = sorted(self._rough(own, among), key=_by_distance)
        close = (m for far, m in rough[:_SHORTLIST] if far <= rough[0][0] * _SHORTLIST_RATIO)
        return sorted(((match.distance_from(own), match) for match in close), key=_by_distance)

    def _rough(self, own: Tensor, among: Iterable[FileTensor]) -> Iterator[tuple[float, Match]]:
        groups = defaultdict(list)
        for tensor in among:
            groups[squeezed(tensor.shape)].append(tensor)
        flat = own.reshape(-1).float()
        size, (lowest, highest) = max(size_of(flat), 1e-30), flat.aminmax()
        for shape, tensors in groups.items():
            theirs, low, high = torch.stack([self._samples[each] for each in tensors]).unbind(1)
            layouts = layouts_of(squeezed(own.shape), shape)
            raw = flat[torch.stack(list(map(_places, layouts)))][:, None]
            ours = raw.clamp(low, high)
            gaps = (ours - theirs).norm(dim=-1) / ours.norm(dim=-1).clamp(min=1e-30)
            # The sample may miss a few huge elements that make up most of the whole. The sizes
            # of the two wholes show those, unless the file clips them.
            sizes = torch.tensor([each.size for each in tensors])
            least = (sizes - size).abs() / size
            whole = torch.maximum((raw - theirs).square().mean(-1).sqrt() / size, least)
            gaps = whole.where((low.amax(1) <= lowest) & (high.amin(1) >= highest), gaps)
            gaps = gaps.nan_to_num(math.inf).masked_fill(_is_saturated(raw, ours), math.inf)
            gaps, best = gaps.min(0)
            for tensor, gap, at in zip(tensors, gaps.tolist(), best.tolist(), strict=True):
                yield gap, Match(tensor, layouts[at], own.shape)

    def _open(self, tensor: FileTensor, path: Path, entry: Mapping[str, Any]) -> None:
        tensor.path, tensor.shape = path, entry["shape"]
        tensor.dtype = getattr(torch, entry["dtype"])
        if entry["grid"]:
            scale, zero_point, *codes = entry["grid"]
            tensor.grid = Grid(torch.tensor(scale), torch.tensor(zero_point).float(), *codes)
        values = tensor.load()
        # Minus infinity is a usual mask.
        tensor.is_finite, tensor.size = bool(values.max() < math.inf), size_of(values)
        if tensor.is_finite:
            ends = tensor.range[1:] if tensor.range else map(torch.tensor, (-math.inf, math.inf))
            rows = (row.expand_as(values) for row in (values, *ends))
            self._samples[tensor] = torch.stack([r.take(_positions(r.numel())) for r in rows])
            if not self._is_quantised_copy(tensor):
                self._by_size[values.numel()].append(tensor)

    def _is_quantised_copy(self, tensor: FileTensor) -> bool:
        """The float tensor that it was made from is the better counterpart."""
        floats = [read for read in tensor.reads if read in self._samples and not read.grid]
        if not (tensor.range and len(floats) == 1 and floats[0].shape == tensor.shape):
            return False
        codes, low, high = self._samples[tensor]
        gaps = (self._samples[floats[0]][0].clamp(low, high) - codes).abs()
        return bool(gaps.max() <= tensor.range.step.max())


def distance(own: Tensor, other: Tensor) -> float:
    """The size of the difference, as a share of the first one's size."""
    gap = size_of(own - other) / max(size_of(own), 1e-30)
    return math.inf if math.isnan(gap) else gap


def size_of(tensor: Tensor) -> float:
    """The root of the mean square."""
    return float(
        torch.linalg.vector_norm(tensor if tensor.is_floating_point() else tensor.float())
    ) / math.sqrt(tensor.numel())


def between(last: FileTensor, known: Mapping[FileTensor, Any]) -> list[FileTensor]:
    """The tensors that lead from known ones to `last`, in order. Neither end is among them."""
    found, waiting = set(), [last]
    while waiting:
        for read in waiting.pop().reads:
            if read not in known and read not in found:
                found.add(read)
                waiting.append(read)
    return sorted(found, key=lambda tensor: tensor.place)


def onwards(starts: Iterable[FileTensor]) -> Iterator[FileTensor]:
    """These, then their readers, and then those of the readers."""
    seen = set(level := list(starts))
    while level:
        yield from level
        readers = itertools.chain.from_iterable(tensor.readers for tensor in level)
        level = [reader for reader in dict.fromkeys(readers) if reader not in seen]
        seen.update(level)


def _is_saturated(raw: Tensor, clipped: Tensor) -> Tensor:
    """By row. Any large values would match such a tensor. Clipping at zero is only a ReLU."""
    lost: Tensor = ((raw - clipped) * (clipped != 0)).norm(dim=-1)
    kept: Tensor = clipped.norm(dim=-1)
    return lost > _SATURATED * kept


def _by_distance(pair: tuple[float, Match]) -> tuple[float, int]:
    return pair[0], pair[1].tensor.place


@functools.lru_cache(maxsize=256)
def _positions(size: int) -> Tensor:
    if size <= _SAMPLED:
        return torch.arange(size)
    return torch.randint(size, (_SAMPLED,), generator=torch.Generator().manual_seed(0))


@functools.lru_cache(maxsize=1024)
def _places(layout: Layout) -> Tensor:
    return layout.places(_positions(math.prod(layout.sizes)))

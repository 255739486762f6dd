"""One tensor of the model, and the form in which a file holds it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from runparity._api.artifacts import Misfit, Port
from runparity._base.dtypes import spell_dtype

Layout = Literal["same", "channels last", "other axes of one"]


@dataclass(frozen=True)
class Link:
    """`own` is the model's tensor, the one at `index`, as its example has it."""

    port: Port
    own: Port
    index: int
    layout: Layout = "same"

    def shape_in_file(self, shape: Sequence[int]) -> list[int]:
        if self.layout == "channels last":
            return [shape[0], *shape[2:], shape[1]]
        if self.layout == "other axes of one":
            return _with_ones(shape, self.port.shape or ()) or list(shape)
        return list(shape)

    def own_axis(self, axis: int) -> int:
        """Which of the model's axes that one of the file's is."""
        rank = len(self.own.shape or ())
        return [0, *range(2, rank), 1][axis] if self.layout == "channels last" else axis

    def takes(self, shape: Sequence[int]) -> bool:
        return self.port.takes(self.shape_in_file(shape))

    def to_file(self, tensor: Tensor) -> Tensor:
        if self.port.scale:
            tensor = self.codes(tensor)
        if self.layout == "channels last":
            tensor = tensor.movedim(1, -1).contiguous()
        elif self.layout != "same":
            tensor = tensor.reshape(self.shape_in_file(tensor.shape))
        return stored(tensor, self.port)

    def from_file(self, tensor: Tensor) -> Tensor:
        """An answer that is not what the file declares stays as it is, for the judge to see."""
        if self.layout == "channels last" and tensor.dim() == len(self.own.shape or ()):
            tensor = tensor.movedim(-1, 1).contiguous()
        elif self.layout != "same":
            tensor = tensor.reshape(_with_ones(tensor.shape, self.own.shape or (), True) or (-1,))
            tensor = tensor.reshape(()) if not self.own.shape and tensor.numel() == 1 else tensor
        if spell_dtype(tensor.dtype) != self.port.dtype:
            return tensor
        if self.port.scale:
            tensor = self.values(tensor)
        wanted = getattr(torch, self.own.dtype or "")
        is_kept = wanted.is_floating_point or torch.equal(tensor.to(wanted).to(tensor), tensor)
        return tensor.to(wanted) if is_kept else tensor

    def codes(self, values: Tensor) -> Tensor:
        """The nearest that the file can hold, in the model's layout."""
        scale, offset = self._affine(values)
        limits = torch.iinfo(torch.uint8 if self.port.is_image else _dtype_of(self.port))
        return ((values.double() - offset) / scale).round().clamp(limits.min, limits.max)

    def values(self, codes: Tensor) -> Tensor:
        scale, offset = self._affine(codes)
        return codes.double() * scale + offset

    def changes(self) -> list[str]:
        """What is done to the tensor on its way, in words."""
        found = ["channels last"] if self.layout == "channels last" else []
        if self.port.is_image:
            return [*found, "as pixels"]
        if self.port.scale:
            return [*found, f"as {self.port.dtype} in steps of {max(self.port.scale):.3g}"]
        return (
            found
            if self.port.dtype in (None, self.own.dtype)
            else [*found, f"as {self.port.dtype}"]
        )

    def _affine(self, like: Tensor) -> tuple[Tensor, Tensor]:
        scale, offset = (
            torch.tensor(numbers or [0.0], dtype=torch.float64)
            for numbers in (self.port.scale, self.port.offset)
        )
        by_channel = (-1, *[1] * (like.dim() - 2))
        return scale.reshape(by_channel), offset.reshape(by_channel)


def link(port: Port, own: Port, index: int, *, any_size: bool = False) -> Link | None:
    """None if the file's tensor cannot be that one. With `any_size`, only the rank must agree."""
    if not _converts(port, own):
        return None
    shape = [size or 0 for size in own.shape or ()]
    layouts: list[Layout] = ["same", "other axes of one"]
    if len(shape) >= 4:
        layouts.insert(1, "channels last")
    links = [Link(port, own, index, layout) for layout in layouts]
    if fitting := next((each for each in links if each.takes(shape)), None):
        return fitting
    if not (any_size and port.shape and len(port.shape) == len(shape)):
        return None
    is_last = len(shape) >= 4 and port.shape[-1] == shape[1] != port.shape[1]
    return links[1] if is_last else links[0]


def port_of(name: str, dtype: torch.dtype, shape: Sequence[int]) -> Port:
    return Port(name, spell_dtype(dtype), list(shape))


def stored(tensor: Tensor, port: Port) -> Tensor:
    """In the dtype that the file takes. Only a float may be rounded."""
    if port.dtype in (None, spell_dtype(tensor.dtype)):
        return tensor
    cast = tensor.to(_dtype_of(port))
    if not (tensor.is_floating_point() or torch.equal(cast.to(tensor.dtype), tensor)):
        lost = tensor[cast.to(tensor.dtype) != tensor][0].item()
        raise Misfit(
            f"it takes {port.name or 'an input'} as {port.dtype}, which cannot hold {lost}."
        )
    return cast


def _dtype_of(port: Port) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, port.dtype or "")
    return dtype


def _converts(port: Port, own: Port) -> bool:
    """A float becomes an integer only by the file's own scale, and float64 becomes nothing else."""
    if port.dtype in (None, own.dtype):
        return True
    if not isinstance(getattr(torch, port.dtype or "", None), torch.dtype):
        return False
    theirs, ours = _dtype_of(port), _dtype_of(own)
    if theirs.is_complex or ours.is_complex or ours == torch.float64:
        return False
    return theirs.is_floating_point or bool(port.scale) or not ours.is_floating_point


def _with_ones(
    shape: Sequence[int], form: Sequence[int | None], any_size: bool = False
) -> list[int]:
    """The shape with axes of size one just where the form has them, or nothing."""
    sizes, places = [size for size in shape if size != 1], [size != 1 for size in form]
    if len(sizes) != sum(places) or (len(shape) == len(form) and not any_size):
        return []
    return [sizes.pop(0) if is_kept else 1 for is_kept in places]

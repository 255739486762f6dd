"""Random errors for the elements of a tensor, at the cost of a few passes over it."""

import random
from collections.abc import Sequence

import torch
from torch import Tensor

from runparity._judge.error_model.formats import Format

_BITS = {2: torch.int16, 4: torch.int32, 8: torch.int64}
# A result whose last byte is zero needed no rounding, but for one in 256.
_TELLING_BITS = 8


class Draws:
    """An element's error is a hash of its value, since a kernel rounds equal values alike.

    Independent errors would cancel in a sum over a silence or a blank image, and real ones do not.
    """

    def __init__(self, source: random.Random, strength: float) -> None:
        self._source, self._strength = source, strength
        self._generator = torch.Generator().manual_seed(source.getrandbits(63))

    def independent(self, shape: Sequence[int]) -> Tensor:
        """Between -1 and 1."""
        return torch.empty(tuple(shape)).uniform_(-1, 1, generator=self._generator)

    def by_value(self, x: Tensor) -> Tensor:
        """Between -1 and 1, and equal for equal elements."""
        return self._hashed(x).div_(2 ** (8 * x.itemsize - 1))

    def moved(self, x: Tensor, share: float, form: Format, sizes: Tensor | None = None) -> Tensor:
        """Each element by up to that share of its size, or of `sizes`."""
        return self._add(x, self._hashed(x), share, form, sizes, out=None)

    def move_by_argument(
        self, x: Tensor, argument: Tensor, share: float, form: Format, sizes: Tensor
    ) -> None:
        """Likewise, but in place, and alike for the results of equal arguments."""
        self._add(x, self._hashed(argument.to(x.dtype)), share, form, sizes, out=x)

    def move_inexact(self, x: Tensor, share: float, form: Format) -> None:
        """In place, and only the elements that the format has to round."""
        if x.itemsize > form.digits.itemsize:
            draws = self._hashed(x).mul_(x != x.to(form.digits))
        else:
            draws = self._hashed(x, last_bits=_TELLING_BITS if x.itemsize > 2 else 16)
        self._add(x, draws, share, form, None, out=x)

    def _hashed(self, x: Tensor, last_bits: int = 0) -> Tensor:
        """Spread over the range of an integer of the same size."""
        width = 8 * x.itemsize
        used = last_bits or width
        odd = self._source.randrange(1 - 2 ** (used - 1), 2 ** (used - 1), 2)
        hashed = x.view(_BITS[x.itemsize]) * (odd << (width - used))
        return hashed.view(x.dtype).copy_(hashed)

    def _add(
        self,
        x: Tensor,
        draws: Tensor,
        share: float,
        form: Format,
        sizes: Tensor | None,
        out: Tensor | None,
    ) -> Tensor:
        sizes = x if sizes is None else sizes
        low, high = x.aminmax()
        if not -form.largest / 2 < low <= high < form.largest / 2:
            # Masks hold the lowest float, or infinity, and must stay as they are.
            sizes = sizes.where(x.abs() < form.largest / 2, 0.0)
        scale = share * self._strength / 2 ** (8 * x.itemsize - 1)
        return torch.addcmul(x, draws, sizes, value=scale, out=out)

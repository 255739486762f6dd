"""Describes a file's quantised tensors for `Runner.tap`."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from runparity._api.taps import Grid


def grid_for(
    codes: NDArray[Any], scale: ArrayLike, zero_point: ArrayLike = 0, axis: int = 0
) -> Grid:
    """Return the grid of codes that may take any value of their dtype.

    Where there are several scales or zero points, they lie along `axis`.
    """

    def spread(numbers: ArrayLike) -> torch.Tensor:
        flat = torch.from_numpy(np.array(numbers, np.float32)).flatten()
        return (
            flat.view(-1, *[1] * (codes.ndim - axis % codes.ndim - 1))
            if flat[1:].numel()
            else flat[0]
        )

    limits = np.iinfo(codes.dtype)
    return Grid(spread(scale), spread(zero_point), int(limits.min), int(limits.max))

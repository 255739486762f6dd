"""Random tensors that are the same, bit for bit, on every machine."""

import math
import random
from typing import TypeVar

import numpy as np
import numpy.typing as npt
import torch

_ModuleT = TypeVar("_ModuleT", bound=torch.nn.Module)
_NORMAL_WORDS = 3
_NORMAL_CHUNK = 2**20


class Rng:
    """A generator that uses only PCG64's raw stream and correctly rounded arithmetic.

    Without a seed it continues from the harness's seed for the case.
    """

    def __init__(self, seed: int | None = None) -> None:
        self._bits = np.random.PCG64(random.getrandbits(64) if seed is None else seed)

    def uniform(
        self, *shape: int, low: float = 0.0, high: float = 1.0, dtype: torch.dtype = torch.float32
    ) -> torch.Tensor:
        unit = (self._words(math.prod(shape)) >> np.uint64(11)) * 2.0**-53
        return _tensor(unit * (high - low) + low, shape, dtype)

    def normal(
        self, *shape: int, mean: float = 0.0, std: float = 1.0, dtype: torch.dtype = torch.float32
    ) -> torch.Tensor:
        """A bell curve within 4.25 deviations: a sum of six uniforms, since log is not portable."""
        values = np.empty(math.prod(shape))
        for start in range(0, values.size, _NORMAL_CHUNK):
            chunk = values[start : start + _NORMAL_CHUNK]
            words = self._words(chunk.size * _NORMAL_WORDS)
            pairs = (words >> np.uint64(32)) + (words & np.uint64(0xFFFFFFFF))
            total = pairs[0::3] + pairs[1::3] + pairs[2::3]
            chunk[:] = (total * 2.0**-32 - _NORMAL_WORDS) * (math.sqrt(2) * std) + mean
        return _tensor(values, shape, dtype)

    def integers(
        self, *shape: int, low: int = 0, high: int, dtype: torch.dtype = torch.int64
    ) -> torch.Tensor:
        """Integers from low up to, but without, high."""
        if high <= low:
            raise ValueError(f"high ({high}) must be above low ({low})")
        words = self._words(math.prod(shape))
        if high - low < 2**64:
            words %= np.uint64(high - low)
        return _tensor((words + np.uint64(low % 2**64)).view(np.int64), shape, dtype)

    def booleans(self, *shape: int, share: float = 0.5) -> torch.Tensor:
        return self.uniform(*shape, dtype=torch.float64) < share

    def permutation(self, size: int) -> torch.Tensor:
        return _tensor(np.argsort(self._words(size), kind="stable"), (size,), torch.int64)

    def initialise(self, module: _ModuleT) -> _ModuleT:
        """Redraw a module's parameters and running statistics, and return it in eval mode.

        Matrices keep their inputs' scale; gains lie near 1 and biases near 0, but never on them.
        """
        tensors: list[tuple[str, torch.Tensor]] = [*module.named_parameters()]
        tensors += [(name, t) for name, t in module.named_buffers() if "running_" in name]
        with torch.no_grad():
            for name, tensor in tensors:
                if tensor.is_floating_point() and tensor.numel():
                    tensor.copy_(self._initial(name.rpartition(".")[2], tensor))
        return module.eval()

    def _initial(self, name: str, like: torch.Tensor) -> torch.Tensor:
        if like.dim() > 1:
            bound = math.sqrt(3 / like[0].numel())
            low, high = -bound, bound
        elif "bias" in name or "mean" in name:
            low, high = -0.25, 0.25
        else:
            low, high = 0.5, 1.5
        return self.uniform(*like.shape, low=low, high=high, dtype=like.dtype)

    def _words(self, count: int) -> npt.NDArray[np.uint64]:
        return self._bits.random_raw(count)


def _tensor(
    values: npt.NDArray[np.generic], shape: tuple[int, ...], dtype: torch.dtype
) -> torch.Tensor:
    return torch.from_numpy(values).reshape(shape).to(dtype, copy=True)

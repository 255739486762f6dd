"""For `Runner.tap`, where a runtime shows its kernels' tensors and not how they are connected."""

import itertools
from collections.abc import Callable, Iterable

import torch

from runparity._api.taps import InnerTensor
from runparity._base.tensors import digest_of


class Trace:
    """Hands tensors to `keep`. A kernel reads the latest earlier one that has the same bytes."""

    def __init__(self, keep: Callable[[InnerTensor], None], inputs: Iterable[torch.Tensor]) -> None:
        self._keep, self._numbers = keep, itertools.count()
        # By the number of elements first, so that most weights need no digest.
        self._names: dict[int, dict[str, str]] = {}
        self.kernels = 0
        for tensor in inputs:
            self._tell(tensor, [], "")

    def names(self, operands: Iterable[torch.Tensor]) -> list[str]:
        """Return the names of those that have been seen, to pass to `add` after the kernel."""
        known = ((self._names.get(tensor.numel()), tensor) for tensor in operands)
        return [name for seen, each in known if seen and (name := seen.get(_digest(each)))]

    def add(self, kernel: str, reads: list[str], results: Iterable[torch.Tensor]) -> None:
        """Note one call of a kernel."""
        self.kernels += 1
        for tensor in results:
            self._tell(tensor, reads, kernel)

    def _tell(self, tensor: torch.Tensor, reads: list[str], kernel: str) -> None:
        name = str(next(self._numbers))
        self._names.setdefault(tensor.numel(), {})[_digest(tensor)] = name
        self._keep(InnerTensor(name, reads, tensor, node=kernel))


def _digest(tensor: torch.Tensor) -> str:
    return digest_of([tensor.flatten()])

"""What a runner hands over when it looks inside a user's own file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import torch


class Grid(NamedTuple):
    """Codes from `lowest` to `highest` stand for `(code - zero_point) * scale`.

    A tensor in place of a number must broadcast against the codes.
    """

    scale: float | torch.Tensor
    zero_point: float | torch.Tensor
    lowest: int
    highest: int


class InnerTensor(NamedTuple):
    """The result of one operator of a file, in any layout.

    `name` is any text that is unique in the file, and `reads` names the tensors that it was
    computed from. Without `values` it only links those to its own readers. With a `grid`, the
    values are quantised codes. `node` is the file's name for the operator.
    """

    name: str
    reads: Sequence[str] = ()
    values: torch.Tensor | None = None
    grid: Grid | None = None
    node: str = ""

"""What a runner hands over when it looks inside a user's own file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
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
    values are quantised codes. `node` is the file's name for the operator. It `is_by_channel` if it
    is a convolution whose quantised weights have a scale for each channel, and so must be nearer.
    """

    name: str
    reads: Sequence[str] = ()
    values: torch.Tensor | None = None
    grid: Grid | None = None
    node: str = ""
    is_by_channel: bool = False


class Excerpt(NamedTuple):
    """A few operators of a file, as Python that needs only NumPy and the toolchain.

    `code` holds none of the user's values. It defines `run(arrays)`, which takes the `inputs` and
    `weights` by name and returns the result, and `reference(arrays)`, which does the same without
    the runtime, or raises NotImplementedError.
    """

    code: str
    operators: Sequence[str]
    inputs: Mapping[str, torch.Tensor]
    weights: Mapping[str, torch.Tensor]

"""The backward operators of the core set, which on-device training exports."""

import torch

from ._data import Data
from ._dtypes import F16, F32
from ._operands import NON_FINITE, Given, Index, Uniform
from ._rows import Family

row = Family("gradients")
aten = torch.ops.aten

IMAGE = Uniform(2, 4, 5, 7)
EVERY_GRADIENT = [True, True, True]
# The flat position of the maximum in each overlapping 2x2 window of a 3x4 plane.
MAXIMA = Given([[[[5, 5, 3], [5, 10, 10]]]], torch.int64, edges=[[[[0, 1, 3], [8, 10, 11]]]])


def statistics(*shape: int) -> tuple[Uniform, Uniform]:
    """A mean and a reciprocal deviation."""
    return Uniform(*shape), Uniform(*shape, low=0.5, high=2)


row("adaptive_avg_pool2d_backward", aten._adaptive_avg_pool2d_backward, Data(2, 4, 3, 4), IMAGE)
row(
    "avg_pool2d_backward",
    aten.avg_pool2d_backward,
    *(Data(2, 4, 3, 4), IMAGE, [3, 3], [2, 2], [1, 1], False, False, None),
    on=F32 + F16,
)
row(
    "avg_pool2d_backward_ceil_divisor",
    aten.avg_pool2d_backward,
    *(Data(2, 4, 3, 4), IMAGE, [2, 2], [2, 2], [0, 0], True, True, 3),
)
row(
    "max_pool2d_backward",
    aten.max_pool2d_with_indices_backward,
    *(Data(1, 1, 2, 3), Uniform(1, 1, 3, 4), [2, 2], [1, 1], [0, 0], [1, 1], False, MAXIMA),
)
# A gradient that is not finite meets the zeros of the padding in some algorithms only.
row(
    "convolution_backward",
    aten.convolution_backward,
    *(Data(2, 6, 3, 5), IMAGE, Uniform(6, 2, 3, 3), [6], [2, 1], [1, 1], [1, 2], False, [0, 0], 2),
    EVERY_GRADIENT,
    skip=NON_FINITE,
)
row(
    "convolution_backward_transposed",
    lambda *args: aten.convolution_backward(*args, [True, False, False])[0],
    *(
        Data(2, 3, 12, 15),
        IMAGE,
        Uniform(4, 3, 3, 3),
        None,
        [2, 2],
        [0, 0],
        [1, 1],
        True,
        [1, 0],
        1,
    ),
    skip=NON_FINITE,
)
row(
    "embedding_backward",
    aten.embedding_dense_backward,
    *(Data(2, 9, 5), Index(2, 9, high=7), 7, 0, False),
    on=F32 + F16,
)
row(
    "embedding_backward_by_frequency",
    aten.embedding_dense_backward,
    *(Data(2, 9, 5), Index(2, 9, high=7), 7, -1, True),
)
row(
    "layer_norm_backward",
    aten.native_layer_norm_backward,
    *(Data(5, 37), Uniform(5, 37), [37], *statistics(5, 1), Uniform(37), Uniform(37)),
    EVERY_GRADIENT,
    skip=["infinity"],
)
row(
    "group_norm_backward",
    aten.native_group_norm_backward,
    *(Data(2, 4, 5, 7), IMAGE, *statistics(2, 2), Uniform(4), 2, 4, 35, 2),
    EVERY_GRADIENT,
    skip=["infinity"],
)

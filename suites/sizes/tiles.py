"""Sizes around each vector's width and each tile, so that the last one is ragged."""

import torch
import torch.nn.functional as F

from ._rows import Family, between

row = Family("tiles")
# One below and one above each width from 4 to 64 lanes.
WIDTHS = (3, 5, 7, 9, 15, 17, 31, 33, 63, 65, 129)
# Rows and columns, of which neither, one or both fill their last tile.
SIDES = ((16, 17), (17, 16), (15, 33), (33, 47), (48, 65), (67, 131))
FLOATS, ALL = ("float32", "bfloat16"), ("float32", "bfloat16", "int32", "int8")

rows = [[(3, n)] for n in WIDTHS]
pairs = [[(3, n), (3, n)] for n in WIDTHS]
crossed = [[(m, n), (n, m)] for m, n in SIDES]
stacks = [[(3, m, n), (3, n, m)] for m, n in SIDES]

row("tail_add", torch.add, *pairs, on=ALL)
row("tail_select", lambda x, y: torch.where(x > y, x, -y), *pairs, on=ALL)
row("tail_exp", torch.exp, *rows, on=FLOATS)
row("tail_widen", lambda x: x.to(torch.int64) * 3, *rows, on=("int8", "int32"))
# The lanes past the end hold zeros, which must not be divided by.
divisors = [[(3, n), between(1, 9, 3, n)] for n in WIDTHS]
row("tail_remainder", torch.remainder, *divisors, on=("int32", "int64"))
row("tail_floor_divide", torch.floor_divide, *divisors, on=("int32", "int64"))

# What those lanes add is seen only if it is not the reduction's own zero.
row("tail_sum", lambda x: (x.cos() + 1).sum(1), *rows, on=FLOATS)
row("tail_product", lambda x: (x.tanh() / 4 + 1).prod(1), *rows)
row("tail_largest", lambda x: (-x.abs() - 1).amax(1), *rows, on=ALL)
row("tail_smallest", lambda x: (x.abs() + 1).amin(1), *rows, on=ALL)
row("tail_argmax", lambda x: (-x.abs()).argmax(1), *rows)
row("tail_all", lambda x: (x.abs() > 0.05).all(1), *rows)
row("tail_any", lambda x: (x.abs() < 0.05).any(1), *rows)
row("tail_variance", lambda x: (x + 3).var(1), *rows)
row("tail_softmax", lambda x: x.softmax(1), *rows, on=FLOATS)
row("tail_layer_norm", lambda x: F.layer_norm(x + 3, x.shape[1:]), *rows, on=FLOATS)
row("tail_cumsum", lambda x: x.cumsum(1), *rows)
row("tail_pad", lambda x: F.pad(x, (2, 3), value=1.0) * 2, *rows)
row("tail_join", lambda x, y: torch.cat([x.relu(), y.neg()], 1), *pairs)

row("ragged_transpose", lambda x, y: x + y.T, *crossed, on=ALL)
row("ragged_mask", lambda x, y: x.masked_fill((y > 0).T, 2.0), *crossed)
for axis in (0, 1):
    row(f"ragged_sum_{axis}", lambda x, y, at=axis: (x * y.T + 1).sum(at), *crossed, on=FLOATS)
    row(f"ragged_largest_{axis}", lambda x, y, at=axis: (x + y.T - 9).amax(at), *crossed)
    row(f"ragged_argmin_{axis}", lambda x, y, at=axis: (x + y.T + 9).argmin(at), *crossed)
    row(f"ragged_variance_{axis}", lambda x, y, at=axis: (x + y.T + 3).var(at), *crossed)
row("ragged_sum", lambda x, y: (x * y.T + 1).sum(), *crossed)
row("ragged_largest", lambda x, y: (x + y.T - 9).amax(), *crossed)
row("ragged_argmax", lambda x, y: (x + y.T).argmax(), *crossed)
row("ragged_variance", lambda x, y: (x + y.T + 3).var(), *crossed)
row("ragged_softmax", lambda x, y: (x + y.T).softmax(0), *crossed)
row("ragged_stack_sum", lambda x, y: (x * y.mT + 1).sum((1, 2)), *stacks)
row("ragged_stack_outer_sum", lambda x, y: (x * y.mT + 1).sum(0), *stacks)
row("ragged_stack_two_sums", lambda x, y: (x * y.mT + 1).sum((0, 2)), *stacks)
row("ragged_stack_variance", lambda x, y: (x + y.mT).var((1, 2)), *stacks)

products = [
    [(m, k), (k, n)] for m, k, n in ((1, 33, 65), (7, 129, 17), (33, 65, 47), (67, 257, 131))
]
row("ragged_matmul", torch.matmul, *products, on=FLOATS)
row("ragged_linear", torch.matmul, *products, weights=1, on=FLOATS)
images = ((3, 17), (9, 7), (17, 33), (33, 15))
row(
    "ragged_convolution",
    lambda x, w: F.conv2d(x, w, padding=1),
    *[[(1, given, 9, 19), (made, given, 3, 3)] for given, made in images],
    weights=1,
)
row(
    "ragged_depthwise",
    lambda x, w: F.conv2d(x, w, stride=2, padding=1, groups=len(w)),
    *[[(1, n, 9, 19), (n, 1, 3, 3)] for n in (7, 17, 33)],
    weights=1,
)
maps = [[(2, n, 9, 19)] for n in (6, 18, 34)]
row("ragged_max_pool", lambda x: F.max_pool2d(x, 3, 2, 1), *maps)
row("ragged_average_pool", lambda x: F.avg_pool2d(x, 3, 2, 1), *maps)
row("ragged_group_norm", lambda x: F.group_norm(x + 3, 2), *maps)
lasts = [[(2, 9, 19, n)] for n in (6, 18, 34)]
row("ragged_last_group_norm", lambda x: F.group_norm(x.permute(0, 3, 1, 2) + 3, 2), *lasts)
row(
    "ragged_attention",
    F.scaled_dot_product_attention,
    *[[(1, 2, n, 17), (1, 2, m, 17), (1, 2, m, 17)] for n, m in ((33, 65), (129, 513))],
)

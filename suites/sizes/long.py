"""Work that threads share out: thousands of channels, millions of terms, colliding scatters."""

import torch
import torch.nn.functional as F

from runparity import Tolerance

from ._rows import Family, between, indices

row = Family("channels")
row("wide_pointwise_convolution", F.conv2d, [(1, 4099, 3, 3), (5, 4099, 1, 1)], weights=1)
row("wide_convolution_result", F.conv2d, [(1, 3, 5, 5), (2051, 3, 3, 3)], weights=1)
row(
    "wide_depthwise",
    lambda x, w: F.conv2d(x, w, padding=1, groups=len(w)),
    [(1, 4099, 5, 5), (4099, 1, 3, 3)],
    weights=1,
)
row("wide_linear", F.linear, [(3, 8209), (33, 8209)], [(3, 17), (8209, 17)], weights=1)
row(
    "wide_batch_norm",
    F.batch_norm,
    [(2, 4099, 3, 3), (4099,), between(0.5, 2, 4099), (4099,), (4099,)],
    weights=4,
)
row("wide_group_norm", lambda x: F.group_norm(x + 3, 2), [(1, 4098, 5, 5)])
row("wide_instance_norm", F.instance_norm, [(1, 4099, 5, 5)])
row("wide_layer_norm", lambda x: F.layer_norm(x + 3, x.shape[1:]), [(3, 16411)])
row("wide_average_pool", lambda x: F.adaptive_avg_pool2d(x, 1), [(1, 4099, 7, 7)])
row("wide_max_pool", lambda x: F.max_pool2d(x, 2), [(1, 4099, 4, 4)])
row("wide_resize", lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"), [(1, 2051, 3, 3)])
row("wide_softmax", lambda x: x.softmax(1), [(2, 50257)], [(1, 4099, 5)])
row("wide_log_softmax", lambda x: x.log_softmax(1), [(2, 50257)])
row("wide_top_five", lambda x: x.topk(5).indices, [(2, 50257)])
row("wide_sort", lambda x: x.sort().values, [(2, 8209)])
row("wide_lookup", F.embedding, [indices(3, 33, below=70001), (70001, 5)], weights=1)

row = Family("millions")
N = 2**21 + 29
row("long_sum", lambda x: (x + 1).sum(), [(N,)])
row("long_mean", lambda x: (x + 1).mean(), [(N,)])
row("long_variance", lambda x: (x + 1).var(), [(N,)])
row("long_norm", torch.linalg.vector_norm, [(N,)])
row("long_dot", lambda x, y: (x + 1) @ (y + 1), [(N,), (N,)])
row("long_largest", lambda x: (x - 9).amax(), [(N,)])
row("long_argmax", lambda x: x.argmax(), [lambda rng, dtype: rng.permutation(N).to(dtype)])
row("long_first_of_ties", lambda x: x.argmax(), [between(0, 3, N)], on=["int32"])
row("long_logsumexp", lambda x: x.logsumexp(0), [(N,)])
row("long_count", lambda x: (x > 0).sum(), [(N,)])
row("long_integer_sum", lambda x: x.abs().sum(), [(N,)], on=["int32"])
row("long_integer_cumsum", lambda x: x.cumsum(0), [(N,)], on=["int32"])
row("long_columns", lambda x: (x + 1).sum(0), [(N // 3, 3)])
row("long_rows", lambda x: (x + 1).sum(1), [(3, N // 3)])
row("long_column_variance", lambda x: (x + 1).var(0), [(N // 17, 17)])
row("long_crossed_sum", lambda x, y: (x * y.T + 1).sum(), [(1031, 1033), (1033, 1031)])
row("long_image_mean", lambda x: (x + 1).mean((2, 3)), [(1, 2, 1031, 1033)])
row("long_instance_norm", lambda x: F.instance_norm(x + 1), [(1, 1, 1031, 1033)])

# The judge lets a kernel add in order. These rows ask for what adding in blocks gives.
IN_BLOCKS = Tolerance("millions of equal terms must not drift by 0.1%", scale=0, rtol=1e-3)
for name, function in {"sum": torch.sum, "mean": torch.mean, "norm": torch.linalg.norm}.items():
    row(f"drifting_{name}", function, [between(0.1, 0.1, 4 * N)], tolerance=IN_BLOCKS)

row = Family("collisions")
SLOTS, UPDATES = 7, 2**16 + 3
# Each is at least 1, so that a lost update shows.
ones = between(1, 4, UPDATES)
flat = [(SLOTS,), indices(UPDATES, below=SLOTS), ones]
lines = [(SLOTS, 33), indices(4099, below=SLOTS), between(1, 4, 4099, 33)]
grid = [(SLOTS, 33), indices(4099, 33, below=SLOTS), between(1, 4, 4099, 33)]
across = [(33, SLOTS), indices(33, 4099, below=SLOTS), between(1, 4, 33, 4099)]
BOTH = ("float32", "int64")
row("colliding_index_add", lambda x, i, y: x.index_add(0, i, y), flat, lines, on=BOTH)
row("colliding_index_put", lambda x, i, y: x.index_put([i], y, True), flat, lines, on=BOTH)
row("colliding_scatter_add", lambda x, i, y: x.scatter_add(0, i, y), flat, grid, on=BOTH)
row("colliding_scatter_add_across", lambda x, i, y: x.scatter_add(1, i, y), across, on=BOTH)
# A runtime shares out only work that is worth a thread.
wide = [(SLOTS, 515), indices(2053, below=SLOTS), between(1, 4, 2053, 515)]
row("colliding_wide_index_add", lambda x, i, y: x.index_add(0, i, y), wide)
row("colliding_wide_index_put", lambda x, i, y: x.index_put([i], y, True), wide)
row(
    "colliding_wide_scatter_add",
    lambda x, i, y: x.scatter_add(0, i[:, None].expand_as(y), y),
    wide,
)
row("colliding_new_sums", lambda x, i, y: torch.zeros_like(x).index_add(0, i, y * 2), flat, lines)
for kind in ("amax", "amin", "mean"):
    row(
        f"colliding_scatter_{kind}",
        lambda x, i, y, how=kind: x.scatter_reduce(0, i, y, how),
        [(SLOTS,), indices(UPDATES, below=SLOTS), (UPDATES,)],
        [(SLOTS, 33), indices(4099, 33, below=SLOTS), (4099, 33)],
    )
row(
    "colliding_pairs",
    lambda x, i, j, y: x.index_put([i, j], y, True),
    [(3, 5), indices(UPDATES, below=3), indices(UPDATES, below=5), ones],
)

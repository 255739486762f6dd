"""Values that share memory, or must outlive their neighbours."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ._rows import Family, Function, conv

family = Family("memory")

row = family.aiming_at(
    "XNNPACKRemoveCloneOpsTransform ReplaceViewCopyWithViewPass NormalizeViewCopyBasePass "
    "MemoryPlanningPass StaticPlanBlockMemory iree-stream-elide-async-copies"
)
row("input_returned", lambda m: (m, m * 2))
row("input_returned_twice", lambda m: (m, m))
row("input_viewed_and_returned", lambda m: (m.view(2, 8), m.exp()))
row("input_cloned_and_returned", lambda m: ((y := m.clone()), y + 1))
row("input_unused", lambda m, n, s: s * 2 + n)
row("inputs_returned_swapped", lambda m, n: (n.clone(), m.clone(), m - n))
row("input_on_both_sides", lambda m: (m + m) * (m @ m) - torch.cat([m, m])[2:6])
row("weight_returned", lambda m, l: (l, m @ l))
row("result_returned_twice", lambda m: ((y := m.exp()), y))
row("result_and_its_clone", lambda m, n: ((y := m + n), y.clone()))
row("two_clones_of_a_result", lambda m, n: ((y := m * n).clone(), y.clone(), y + 1))
row("result_and_its_view", lambda m: ((y := m.sigmoid()), y.view(-1), y.T))
row("equal_results", lambda m, n: (m + n, m + n))
row("result_also_read", lambda m, l, tap: F.linear(tap(F.linear(m, l)).relu(), l), "exposed")
row("conv_result_also_read", lambda x, w, tap: conv(tap(conv(x, w)), w), "exposed channels_last")
row(
    "view_outlives_its_base",
    lambda m, n: ((y := m.sin().view(-1)), (n.cos() @ n).tanh().view(-1) + y),
)
row("views_of_views", lambda m: (m.cos().view(2, 8).view(8, 2) * 2).view(4, 4) + m.sin().view(4, 4))


def long_lived(m: Tensor, n: Tensor) -> Tensor:
    first = m.sin()
    for _ in range(4):
        n = (n @ m).tanh().cumsum(0)
    return first + n


def ladder(m: Tensor) -> Tensor:
    rungs = [m]
    for size in (3, 5, 2, 6):
        rungs.append(F.pad(rungs[-1], (0, size))[:, 1:].sin().cumsum(1))
    return torch.cat(rungs[::-1], 1)


def across_partitions(m: Tensor, n: Tensor) -> list[Tensor]:
    """A delegate takes the arithmetic and leaves the scans."""
    early = m + n
    late = (early.cumsum(0) * n).cumsum(1) - early
    return [late, early.cumsum(1)]


row("long_lived_value", long_lived)
row("values_of_many_sizes", ladder)
row("value_across_partitions", across_partitions)

row = family.aiming_at("torch-recompose-complex-ops iree-stream-emplace-allocations")


def _written(name: str, write: Function) -> None:
    """`write(y, n)` changes y in place. What was read of it before must stay as it was."""

    def body(m: Tensor, n: Tensor) -> list[Tensor]:
        y = m * 2
        before, view = y + 1, y.view(-1)
        write(y, n)
        return [before, view * 3]

    row(f"write_{name}", body)


WRITES: dict[str, Function] = {
    "in_place": lambda y, n: y.add_(n).relu_(),
    "row": lambda y, n: y[1].copy_(n[2]),
    "last_column": lambda y, n: y[:, -1].copy_(n[0]),
    "slice": lambda y, n: y[1:3, :-1].mul_(n[:2, 1:]),
    "strided_slice": lambda y, n: y[:, ::2].copy_(n[:, :2]),
    "negative_slice": lambda y, n: y[-3:-1].copy_(n[:2]),
    "broadcast": lambda y, n: y[2:].copy_(n[0]),
    "number": lambda y, n: y[:, 1].fill_(0.5) + n,
    "through_transpose": lambda y, n: y.T[1:].sub_(n[:3]),
    "through_reshape": lambda y, n: y.view(2, 8)[1, 2:6].copy_(n[0]),
    "through_chunk": lambda y, n: y.chunk(2, 1)[1].add_(n[:, :2]),
    "diagonal": lambda y, n: y.diagonal().copy_(n[0]),
    "overlapping": lambda y, n: (y[:3].add_(n[:3]), y[1:].mul_(n[1:])),
    "from_itself": lambda y, n: y[:2].copy_(y[2:] + n[:2]),
    "shifted_from_itself": lambda y, n: y[1:].copy_(y[:-1].clone()),
    "by_mask": lambda y, n: y.masked_fill_(n > 0, 7),
    "by_index": lambda y, n: y.index_put_((torch.tensor([3, 0]),), n[:2]),
    "by_index_add": lambda y, n: y.index_add_(1, torch.tensor([2, 2]), n[:, :2]),
    "by_scatter": lambda y, n: y.scatter_(1, torch.tensor([[2], [0], [3], [1]]), n),
}
for kind, function in WRITES.items():
    _written(kind, function)

row("scatter_and_its_source", lambda m, n: ((y := m.exp()).slice_scatter(n[:2], 0, 0, 2), y))
row(
    "index_put_and_its_source",
    lambda m, n: (y := m.exp()).index_put((torch.tensor([1]),), n[0]) + y,
)
row(
    "two_writes_to_one_source",
    lambda m, n: ((y := m.exp()).select_scatter(n[0], 0, 1), y.select_scatter(n[1], 1, 2)),
)
row(
    "two_writes_to_one_constant",
    lambda m, l: (l.select_scatter(m[0], 0, 1), l.select_scatter(m[1], 0, 2)),
)
row("sort_and_its_source", lambda m: (y := m * 2).sort(1).values - y)
row("cumsum_and_its_source", lambda m: (y := m * 2).cumsum(1) - y)
row("input_changed_in_place", lambda m, n: m.add_(n) * 2)

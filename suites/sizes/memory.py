"""Constants that are not contiguous, and writes to an input that overlap its reads."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from runparity import Rng, case

from ._rows import Family, shuffled

SIDE, BLOCKS = 33, 6
VIEWS: dict[str, Callable[[Rng], Tensor]] = {
    "transposed": lambda rng: rng.normal(SIDE, SIDE).T,
    "stepped": lambda rng: rng.normal(SIDE, 2 * SIDE)[:, ::2],
    "cropped": lambda rng: rng.normal(SIDE + 3, SIDE + 5)[2:-1, 4:-1],
    "expanded": lambda rng: rng.normal(SIDE, 1).expand(SIDE, SIDE),
    "interleaved": lambda rng: rng.normal(SIDE, SIDE, 2)[..., 1],
    "offset": lambda rng: rng.normal(3, SIDE, SIDE)[2],
}


class Strided(nn.Module):
    """Several of one shape, since a converter may take one's copy for another's."""

    def __init__(self, view: str, held_as: str) -> None:
        super().__init__()
        rng = Rng()
        for block in range(BLOCKS):
            tensor = VIEWS[view](rng)
            if held_as == "buffer":
                self.register_buffer(f"w{block}", tensor)
            else:
                setattr(self, f"w{block}", nn.Parameter(tensor, False))

    def forward(self, x: Tensor) -> list[Tensor]:
        uses = (torch.mul, torch.matmul, F.linear)
        return [uses[n % len(uses)](x, getattr(self, f"w{n}")) for n in range(BLOCKS)]


@case(
    dtypes=["float32"],
    params={
        f"{view}_{held_as}": {"view": view, "held_as": held_as}
        for view in VIEWS
        for held_as in ("buffer", "parameter")
    },
    tags=["strides"],
)
def strided_constants(
    dtype: torch.dtype, view: str, held_as: str
) -> tuple[nn.Module, tuple[Tensor]]:
    return Strided(view, held_as).eval(), (Rng(0).normal(SIDE, SIDE),)


# Each computes its new values apart. A compiler that writes them as it goes reads its own writes.
row = Family("overlaps")
square = [(9, 9)], [(67, 67)]
ordered = [(9, 9), shuffled(9)], [(67, 67), shuffled(67)]
row("overwrite_flipped", lambda x: x.copy_(x.flip(0)), *square)
row("overwrite_rolled", lambda x: x.copy_(x.roll(1, 1)), *square)
row("overwrite_transposed", lambda x: x.copy_(x.T * 2), *square)
row("overwrite_with_its_copy", lambda x: x.copy_(x.T.clone()), *square)
row("overwrite_symmetric", lambda x: x.copy_(x + x.T), *square)
row("overwrite_add_flipped", lambda x: x.add_(x.flip(1)), *square)
row("overwrite_shifted_down", lambda x: x[1:].copy_(x[:-1].clone()) * 2, *square)
row("overwrite_shifted_right", lambda x: x[:, 1:].copy_(x[:, :-1] * 2) * 2, *square)
row("overwrite_differences", lambda x: x[1:].sub_(x[:-1] / 2) * 2, *square)
row("overwrite_by_first_row", lambda x: x.sub_(x[0].clone()), *square)
row("overwrite_by_first_element", lambda x: x.mul_(x[0, 0] + 3), *square)
row("overwrite_by_diagonal", lambda x: x.sub_(x.diagonal() * 2), *square)
row("overwrite_centred", lambda x: x.sub_(x.mean(0)), *square)
row("overwrite_running_sum", lambda x: x.copy_(x.cumsum(0)), *square)
row("overwrite_squared", lambda x: x.copy_(x @ x), *square)
row("overwrite_padded", lambda x: x.copy_(F.pad(x[:-1], (0, 0, 1, 0))), *square)
row("overwrite_rotated", lambda x: x.copy_(torch.cat([x[-2:], x[:-2]])), *square)
row("overwrite_masked", lambda x: x.masked_fill_(x.T > 0, 1.0), *square)
row("overwrite_gathered", lambda x, i: x.copy_(x[i]), *ordered)
row("overwrite_scattered", lambda x, i: x.index_put_([i], x * 2), *ordered)
row("overwrite_scattered_copy", lambda x, i: x.index_copy_(0, i, x.clone()), *ordered)
row("overwrite_added_at", lambda x, i: x.index_add_(0, i, x.flip(0)), *ordered)

"""Operators on a dimension whose size is known only at run time."""

from collections.abc import Callable

import torch
from torch import Tensor

from runparity import Case, Rng, Vector, case

FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "arange": lambda x: x + torch.arange(x.shape[0])[:, None],
    "cat": lambda x: torch.cat([x, x]),
    "divide_by_size": lambda x: x / x.shape[0],
    "flip": lambda x: x.flip(0),
    "last_row": lambda x: x[-1],
    "mean": lambda x: x.mean(0),
    "softmax": lambda x: x.softmax(0),
    "view": lambda x: x.view(x.shape[0] * 2, 3),
}


@case(
    dtypes=["float32"], params={n: {"function": f} for n, f in FUNCTIONS.items()}, tags=["dynamic"]
)
def dynamic(dtype: torch.dtype, function: Callable[[Tensor], Tensor]) -> Case:
    rng = Rng(0)
    return Case(
        function,
        [
            Vector("ordinary", (rng.normal(5, 6, dtype=dtype),)),
            Vector("shortest", (rng.normal(2, 6, dtype=dtype),), category="boundary"),
            Vector("longest", (rng.normal(37, 6, dtype=dtype),), category="boundary"),
        ],
        dynamic_shapes=({0: torch.export.Dim("rows", min=2, max=37)},),
    )

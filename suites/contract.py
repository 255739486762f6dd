"""What `runparity runners --check` asks of an adapter.

The arithmetic is exact even in float16, so a failure is one of plumbing. Each docstring says
what to look at. A runtime may decline a case that is not tagged `required`.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from runparity import Case, Vector, case

Simple = tuple[Callable[..., Any], tuple[Any, ...]]
required = case(tags=["required"])


def _ramp(*shape: int, start: int = 1, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.arange(start, start + torch.Size(shape).numel()).reshape(shape).to(dtype)


class _Scale(nn.Module):
    def __init__(self, start: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(_ramp(2, 3, start=start))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.weight


class _Total(nn.Module):
    total: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("total", _ramp(4, start=10))

    def forward(self, x: Tensor) -> Tensor:
        self.total.add_(x)
        return self.total * 2


@required
def new_inputs() -> Case:
    """Compute from the inputs of each call, and return a sequence of torch.Tensor."""
    calls = [_ramp(2, 3, start=start) for start in (1, -9, 20)]
    return Case(lambda x: x + x, [Vector("first", calls[0]), Vector("later", calls=calls[1:])])


@required
def input_order() -> Simple:
    """Take the inputs in the order of the program's signature, which is not alphabetical."""
    inputs = tuple(_ramp(2, start=start) for start in range(12))
    return (lambda *tensors: torch.cat(tensors)), inputs


@required
def output_order() -> Simple:
    """Return every user output, flat and in order."""
    return (lambda x: [x + shift for shift in range(1, 13)]), (_ramp(3),)


@case(params=[{"start": 2}, {"start": 30}], tags=["required"])
def weights(start: int) -> Simple:
    """Write the weights into the folder, and keep nothing from an earlier compile."""
    return _Scale(start), (_ramp(2, 3),)


@case
def state_between_calls() -> Case:
    """Start buffers from their values in the program, keep them, and do not return them."""
    return Case(_Total(), [Vector("three_calls", calls=[_ramp(4)] * 3)])


@case
def fresh_instances() -> Case:
    """Make a new instance in each `load`, with the buffers as they were exported."""
    return Case(_Total(), [Vector(name, _ramp(4)) for name in ("first", "second")])


@case(dtypes=["float64", "float16", "bfloat16", "int64", "int32"])
def dtypes(dtype: torch.dtype) -> Simple:
    """Return the dtype that the program does. Restore a type declared in `boundary_dtypes`."""
    return torch.add, (_ramp(5, dtype=dtype), _ramp(5, start=-7, dtype=dtype))


@case
def booleans() -> Simple:
    """Take and return torch.bool."""
    return torch.logical_not, (torch.tensor([True, False, True]),)


@case
def zero_dimensions() -> Simple:
    """Keep the shape () of a scalar tensor."""
    return torch.add, (torch.tensor(2.0), torch.tensor(3.0))


@case
def unused_input() -> Simple:
    """Accept every input, also one that the toolchain has dropped."""
    return (lambda unused, x: x + x), (_ramp(3), _ramp(3, start=7))


@case
def channels_last() -> Simple:
    """Read inputs by their strides, which are those of the export."""
    return (lambda x: x + x), (_ramp(1, 3, 2, 4).contiguous(memory_format=torch.channels_last),)


@case
def dynamic_shape() -> Case:
    """Serve every size in the exported range with one artifact."""
    vectors = [Vector(f"rows_{rows}", _ramp(rows, 3)) for rows in (4, 2, 8)]
    return Case(lambda x: x + x, vectors, dynamic_shapes=({0: torch.export.Dim("rows", max=8)},))

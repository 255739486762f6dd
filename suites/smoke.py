"""A quick, varied suite whose cases double as examples of the API.

No outcome here may depend on the CPU model, so half-precision cases accumulate nothing long and
no NaN reaches a minimum or a maximum.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from runparity import Case, Previous, Rng, Vector, case

Simple = tuple[Callable[..., Any], tuple[Any, ...]]


# Models. Rng draws the same inputs and weights on every machine; torch.randn does not.


class TransformerBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.project = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        batch, tokens, width = x.shape
        packed = self.qkv(self.attention_norm(x)).reshape(batch, tokens, 3, self.heads, -1)
        query, key, value = packed.permute(2, 0, 3, 1, 4).unbind()
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.project(attended.transpose(1, 2).reshape(batch, tokens, width))
        result: Tensor = x + self.mlp(x)
        return result


@case(tags=["model"])
def transformer_block() -> Simple:
    rng = Rng()
    return rng.initialise(TransformerBlock(width=32, heads=4)), (rng.normal(2, 7, 32),)


@case(tags=["model"])
def conv_batch_norm() -> Simple:
    rng = Rng()
    block = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU())
    return rng.initialise(block), (rng.normal(2, 3, 9, 11),)


@case(dtypes=["float64", "float32"], tags=["model"])
def mlp(dtype: torch.dtype) -> Simple:
    rng = Rng()
    layers = nn.Sequential(nn.Linear(19, 33), nn.ReLU(), nn.Linear(33, 5)).to(dtype)
    return rng.initialise(layers), (rng.normal(4, 19, dtype=dtype),)


@case(tags=["model"])
def embedding_lookup() -> Simple:
    rng = Rng()
    return rng.initialise(nn.Embedding(50, 12)), (rng.integers(2, 9, high=50),)


# Dtypes and parameter tables.


@case(dtypes=["float32", "float16", "bfloat16", "int32"])
def multiply(dtype: torch.dtype) -> Simple:
    rng = Rng()
    x, y = (rng.normal(5, 13, std=20, dtype=dtype) for _ in range(2))
    return torch.mul, (x, y)


@case(params=[{"dim": 0}, {"dim": -1}])
def softmax(dim: int) -> Simple:
    return nn.Softmax(dim), (Rng().normal(6, 17, std=2),)


@case(dtypes=["int64", "int32"])
def integer_arithmetic(dtype: torch.dtype) -> Simple:
    rng = Rng()
    x, y = (rng.integers(3, 11, low=-999, high=1000, dtype=dtype) for _ in range(2))
    return (lambda x, y: x * y - x + 7), (x, y)


@case
def boolean_masks() -> Simple:
    def select(x: Tensor, keep: Tensor) -> tuple[Tensor, Tensor]:
        mask = torch.logical_and(x > 0, keep)
        return mask, torch.where(mask, x, -x)

    rng = Rng()
    return select, (rng.normal(4, 9), rng.booleans(4, 9))


@case
def top_three() -> Simple:
    scores = Rng().permutation(40).reshape(4, 10) / 8
    return (lambda x: tuple(x.topk(3))), (scores,)


# Shapes and layouts.


@case
def zero_dimensional() -> Simple:
    return (lambda x, y: x * y + x), (torch.tensor(1.5), torch.tensor(-2.25))


@case
def concatenate_empty() -> Simple:
    return (lambda x, y: torch.cat([x, y])), (torch.zeros(0, 5), Rng().normal(3, 5))


@case
def channels_last_conv() -> Simple:
    rng = Rng()
    image = rng.normal(1, 4, 7, 9).contiguous(memory_format=torch.channels_last)
    return rng.initialise(nn.Conv2d(4, 6, 3, stride=2)), (image,)


@case
def keywords_and_nested_outputs() -> Case:
    def split(x: Tensor, *, gain: Tensor) -> dict[str, Any]:
        return {"scaled": x * gain, "parts": (x[:2], [x[2:].t()])}

    rng = Rng()
    return Case(split, [Vector("ordinary", {"x": rng.normal(5, 3), "gain": rng.normal(3)})])


# Several vectors share one compiled artifact.


@case
def layer_norm_at_three_scales() -> Case:
    rng = Rng()
    scales = {"ordinary": 1.0, "tiny": 1e-3, "huge": 1e6}
    vectors = [Vector(name, rng.normal(3, 37, std=std)) for name, std in scales.items()]
    return Case(rng.initialise(nn.LayerNorm(37)), vectors)


@case
def round_half_to_even() -> Case:
    halves = torch.arange(-6, 6) + 0.5
    return Case(
        torch.round,
        [Vector("ordinary", Rng().normal(12, std=9)), Vector("ties", halves, category="boundary")],
    )


@case
def negate_special_values() -> Case:
    special = torch.tensor([math.nan, math.inf, -math.inf, 0.0, 1.0])
    return Case(torch.neg, [Vector("ordinary", Rng().normal(5)), Vector("special", special)])


@case(tags=["dynamic"])
def dynamic_batch() -> Case:
    rng = Rng()
    return Case(
        rng.initialise(nn.Linear(8, 3)),
        [Vector(f"batch_{size}", rng.normal(size, 8)) for size in (4, 2, 16)],
        dynamic_shapes=({0: torch.export.Dim("batch", max=16)},),
    )


# State, held in a buffer, fed back by the caller, or written into an input.


class RunningTotal(nn.Module):
    total: Tensor

    def __init__(self, start: Tensor) -> None:
        super().__init__()
        self.register_buffer("total", start)

    def forward(self, x: Tensor) -> Tensor:
        self.total.add_(x)
        return self.total * 2


@case(tags=["stateful"])
def running_total() -> Case:
    rng = Rng()
    calls = [(rng.normal(6),) for _ in range(3)]
    return Case(RunningTotal(rng.normal(6)), [Vector("three_calls", calls=calls)])


@case(tags=["stateful"])
def state_fed_back() -> Case:
    rng = Rng()
    calls = [(rng.normal(6), rng.normal(6)), *((rng.normal(6), Previous(0)) for _ in range(2))]
    return Case((lambda x, state: state * 0.5 + x), [Vector("three_calls", calls=calls)])


@case
def input_mutation() -> Simple:
    rng = Rng()
    return (lambda x, y: x.add_(y) * 2), (rng.normal(3, 5), rng.normal(3, 5))


# Arguments and operands that some runtimes get wrong on every CPU.


@case
def add_alpha() -> Simple:
    rng = Rng()
    return (lambda x, y: torch.add(x, y, alpha=3)), (rng.normal(7), rng.normal(7))


@case
def remainder_of_negative_integers() -> Simple:
    return (lambda x: x % 3), (torch.arange(-7, 8),)


@case
def true_divide_integers() -> Simple:
    return torch.true_divide, (torch.tensor([7, -7, 1, 9]), torch.tensor([2, 2, 4, -8]))


@case
def fmod_of_negative_floats() -> Simple:
    return torch.fmod, (torch.tensor([-7.5, 7.5, -7.5, 9.25]), torch.tensor([2.0, -2.0, -2.0, 4.0]))


@case
def average_pool_divisor() -> Simple:
    return nn.AvgPool2d(2, divisor_override=3), (Rng().normal(1, 2, 4, 6),)

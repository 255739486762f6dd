"""Llama 2, deployed in float32 with 8da4w linear layers."""

import math

import torch
from torch import Tensor, nn

from runparity import Case, Vector, case

from . import _llama as llama
from ._layers import rotate_pairs
from ._llama import REDUCED, SLOTS
from ._quantise import int4_weights_int8_activations
from ._state import BufferedState, PassedState
from ._vectors import Draw, boundary, carried, huge, ordinary, special, tiny, with_outliers

FLOAT32, BOTH = ["float32"], ["float32", "float16"]
BLOCK, MODEL = ["llama", "block"], ["llama", "model"]
WIDTH, HEADS, CHANNELS = REDUCED.width, REDUCED.heads, REDUCED.cache[-1]
LAYERS = 2
# Of the whole vocabulary, these keep the activations of llama_decode_8da4w farthest from a step
# between two codes. One activation within rounding of a step leaves all later values open.
_TOKENS_FROM = {20: (14, 48, 44), 0: (71, 89, 4), SLOTS - 3: (91, 32, 75)}


def _activations(draw: Draw) -> list[Vector]:
    x = draw(1, 4, WIDTH)
    # Rows that span -4 to 127/32 have the scale 1/32, so all other entries lie between two codes.
    ties = draw.integers(1, 4, WIDTH, low=-128, high=127) + 0.5
    ties[..., 0], ties[..., 1] = -128, 127
    return [
        ordinary("ordinary", x),
        boundary("ties", ties / 32),
        boundary("zero_rows", x * torch.tensor([[0], [1], [0], [1]])),
        boundary("positive", x.abs()),
        boundary("negative", -x.abs()),
        huge("outlier", with_outliers(x, 300)),
    ]


def _linear(draw: Draw) -> nn.Linear:
    return draw.weights(nn.Linear(WIDTH, 48, bias=False))


@case(dtypes=FLOAT32, tags=[*BLOCK, "quantised"])
def llama_activation_codes(dtype: torch.dtype) -> Case:
    """Integer outputs, so that an error counts in steps."""
    return Case(llama.activation_codes, _activations(Draw(dtype)))


@case(
    dtypes=FLOAT32,
    params={"float32_scales": {"scales": None}, "bfloat16_scales": {"scales": torch.bfloat16}},
    tags=[*BLOCK, "quantised"],
)
def llama_linear_8da4w(dtype: torch.dtype, scales: torch.dtype | None) -> Case:
    draw = Draw(dtype)
    return int4_weights_int8_activations(_linear(draw), _activations(draw), REDUCED.group, scales)


@case(dtypes=FLOAT32, tags=[*BLOCK, "quantised"])
def llama_linear_decomposed(dtype: torch.dtype) -> Case:
    """Exports and partitions, but its operators may have no out variants at the last stage."""
    draw = Draw(dtype)
    linear = _linear(draw)
    quantised = llama.DecomposedLinear(linear.weight, REDUCED.group)
    return Case(quantised, _activations(draw), unquantised=linear)


@case(dtypes=BOTH, tags=BLOCK)
def llama_rms_norm(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    x = draw(1, 4, WIDTH)
    vectors = [
        ordinary("ordinary", x),
        tiny("below_epsilon", x / 1024),
        boundary("zeros", x * 0),
        huge("square_overflows_float16", with_outliers(x, 300)),
    ]
    return Case(draw.weights(llama.RMSNorm(WIDTH)), vectors)


@case(dtypes=FLOAT32, tags=BLOCK)
def llama_rope(dtype: torch.dtype) -> Case:
    tables, x = llama.Tables(REDUCED), Draw(dtype)(1, HEADS, 1, CHANNELS)
    cos, sin = tables.cos, tables.sin
    vectors = [ordinary("ordinary", x, torch.tensor([37]))]
    vectors += [boundary(f"position_{at}", x, torch.tensor([at])) for at in (0, SLOTS - 1)]
    return Case(lambda x, at: rotate_pairs(x, cos[at], sin[at]), vectors)


def _writes(draw: Draw) -> list[tuple[Tensor, Tensor]]:
    return [(torch.tensor([at]), draw(1, HEADS, 1, CHANNELS)) for at in (37, 0, SLOTS - 1, 37)]


@case(
    dtypes=FLOAT32,
    params={"assigned": {"lowered": False}, "lowered": {"lowered": True}},
    tags=[*BLOCK, "state"],
)
def llama_cache(dtype: torch.dtype, lowered: bool) -> Case:
    draw = Draw(dtype)
    calls = carried(_writes(draw), [draw(*REDUCED.cache)], first_output=0)
    module = llama.write_as_lowered if lowered else PassedState(llama.write, 1)
    return Case(module, [Vector("ends_and_rewrite", calls=calls)])


@case(dtypes=BOTH, tags=[*BLOCK, "state"])
def llama_cache_in_buffer(dtype: torch.dtype) -> Case:
    def write_and_read(positions: Tensor, new: Tensor, cache: Tensor) -> Tensor:
        llama.write(positions, new, cache)
        return -cache

    draw = Draw(dtype)
    module = BufferedState(write_and_read, [draw(*REDUCED.cache)])
    return Case(module, [Vector("ends_and_rewrite", calls=_writes(draw))])


@case(dtypes=FLOAT32, tags=BLOCK)
def llama_attention(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    query, keys, values = draw(1, HEADS, 1, CHANNELS), draw(*REDUCED.cache), draw(*REDUCED.cache)
    causal, at = llama.Tables(REDUCED).causal, torch.tensor([37])

    def poisoned(cache: Tensor, value: float) -> Tensor:
        """An unused slot of one head, so that the other head keeps a finite answer."""
        cache = cache.clone()
        cache[0, 0, 100, ::2] = value
        return cache

    vectors = [
        ordinary("ordinary", query, keys, values, causal, at),
        boundary("position_0", query, keys, values, causal, torch.tensor([0])),
        boundary("position_127", query, keys, values, causal, torch.tensor([SLOTS - 1])),
        huge("large_unused_slot", query, poisoned(keys, 500), poisoned(values, 500), causal, at),
        special("nan_in_unused_key", query, poisoned(keys, math.nan), values, causal, at),
        special("nan_in_unused_value", query, keys, poisoned(values, math.nan), causal, at),
        special("fully_masked", query, keys, values, torch.zeros_like(causal), at),
    ]
    return Case(lambda q, k, v, table, at: llama.attend(q, k, v, table[at]), vectors)


@case(dtypes=FLOAT32, tags=BLOCK)
def llama_feed_forward(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    x = draw(1, 4, WIDTH)
    vectors = [ordinary("ordinary", x), huge("saturated_gate", x * 32)]
    return Case(draw.weights(llama.FeedForward(REDUCED)), vectors)


@case(dtypes=FLOAT32, tags=[*BLOCK, "dynamic"])
def llama_layer(dtype: torch.dtype) -> Case:
    """Takes from one token to a full cache of them."""
    draw = Draw(dtype)
    caches = [draw(*REDUCED.cache) for _ in range(2)]

    def inputs(start: int, count: int) -> tuple[Tensor, ...]:
        return draw(1, count, WIDTH), torch.arange(start, start + count), *caches

    x, *rest = inputs(20, 5)
    vectors = [
        ordinary("ordinary", x, *rest),
        huge("residual_outliers", with_outliers(x, 300), *rest),
        boundary("tokens_1", *inputs(SLOTS - 1, 1)),
        boundary("tokens_128", *inputs(0, SLOTS)),
    ]
    tokens = torch.export.Dim("tokens", min=1, max=SLOTS)
    module = PassedState(draw.weights(llama.Layers(REDUCED, 1)), len(caches))
    return Case(module, vectors, dynamic_shapes=({1: tokens}, {0: tokens}, None, None))


def _steps(start: int) -> list[tuple[Tensor, Tensor]]:
    tokens = enumerate(_TOKENS_FROM[start], start)
    return [(torch.tensor([[token]]), torch.tensor([at])) for at, token in tokens]


def _decode(draw: Draw) -> tuple[nn.Module, list[Vector]]:
    caches = [draw(*REDUCED.cache) for _ in range(2 * LAYERS)]
    return PassedState(draw.weights(llama.Llama(REDUCED, LAYERS)), len(caches)), [
        Vector("ordinary", calls=carried(_steps(20), caches)),
        Vector("first_slots", calls=carried(_steps(0), caches), category="boundary"),
        Vector("last_slots", calls=carried(_steps(SLOTS - 3), caches), category="boundary"),
    ]


@case(dtypes=FLOAT32, tags=[*MODEL, "state"])
def llama_decode(dtype: torch.dtype) -> Case:
    return Case(*_decode(Draw(dtype)))


@case(dtypes=FLOAT32, tags=[*MODEL, "state", "quantised"])
def llama_decode_8da4w(dtype: torch.dtype) -> Case:
    return int4_weights_int8_activations(*_decode(Draw(dtype)), REDUCED.group, torch.bfloat16)


@case(dtypes=FLOAT32, tags=[*MODEL, "state"])
def llama_decode_in_buffers(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    caches = [draw(*REDUCED.cache) for _ in range(2 * LAYERS)]
    module = BufferedState(draw.weights(llama.Llama(REDUCED, LAYERS)), caches)
    return Case(module, [Vector("ordinary", calls=_steps(20))])

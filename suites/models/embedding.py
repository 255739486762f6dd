"""A text embedding model, deployed in float16 with int8 weights."""

import torch
from torch import Tensor

from runparity import Case, case

from . import _embedding as embedding
from ._embedding import HEADS, REAL, REDUCED
from ._quantise import int8_weights
from ._vectors import Draw, boundary, huge, ordinary, tiny, with_outliers

DTYPES = ["float32", "float16"]
WIDTH, TOKENS = REDUCED.width, REDUCED.tokens
block = case(dtypes=DTYPES, tags=["embedding", "block"])
quantised_block = case(dtypes=DTYPES, tags=["embedding", "block", "quantised"])


def padding_mask(valid: int, tokens: int, dtype: torch.dtype) -> Tensor:
    return (torch.arange(tokens) < valid).to(dtype)[None]


def _ids(draw: Draw, low: int = 0, high: int = REDUCED.vocabulary) -> Tensor:
    return draw.integers(1, TOKENS, low=low, high=high, dtype=torch.int32)


@quantised_block
def embedding_lookup(dtype: torch.dtype) -> Case:
    """No vector goes past the table, where PyTorch raises."""
    draw, rows = Draw(dtype), REDUCED.vocabulary
    vectors = [
        ordinary("ordinary", _ids(draw)),
        boundary("ends", _ids(draw, 0, 2) * (rows - 1)),
        boundary("negative", _ids(draw, -rows, 0)),
        boundary("wraps_twice", _ids(draw, -2 * rows, -rows)),
    ]
    return int8_weights(draw.weights(embedding.Lookup(REDUCED)), vectors)


@quantised_block
def embedding_projection(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    vectors = [ordinary("ordinary", draw(1, WIDTH, 1, TOKENS))]
    return int8_weights(draw.weights(embedding.projection(WIDTH, REDUCED.hidden)), vectors)


@block
def embedding_norm(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    shape = (1, 4, REAL.width)
    vectors = [
        ordinary("ordinary", draw(*shape)),
        *(tiny(f"scale_{scale:g}", draw(*shape, std=scale)) for scale in (1e-4, 1e-3, 1e-2)),
        *(huge(f"scale_{scale:g}", draw(*shape, std=scale)) for scale in (1e1, 1e2, 1e3, 1e4)),
        boundary("zeros", draw(*shape) * 0),
    ]
    return Case(draw.weights(embedding.Norm(REAL.width)), vectors)


@block
def embedding_rope(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    vectors = [ordinary("ordinary", draw(1, HEADS, TOKENS, REDUCED.channels))]
    return Case(draw.weights(embedding.Rope(REDUCED, 1e6)), vectors)


@block
def embedding_attention(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    query = draw(1, HEADS, TOKENS, REAL.channels)
    key, value = draw(2, 1, 1, TOKENS, REAL.channels)
    full, padded, empty = (padding_mask(valid, TOKENS, dtype) for valid in (TOKENS, 7, 0))
    vectors = [
        ordinary("ordinary", query, key, value, full),
        boundary("padded", query, key, value, padded),
        boundary("all_padding", query, key, value, empty),
        # Each token's product with itself is near 2^14, or 2^18, before it is scaled.
        huge("large_products", (key * 8).tile(1, HEADS, 1, 1), key * 8, value, full),
        huge("products_overflow_float16", (key * 32).tile(1, HEADS, 1, 1), key * 32, value, full),
    ]
    return Case(embedding.attend, vectors)


@block
def embedding_feed_forward(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    vectors = [ordinary("ordinary", draw(1, TOKENS, WIDTH))]
    return Case(draw.weights(embedding.FeedForward(REDUCED)), vectors)


@block
def embedding_layer(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    layer = draw.weights(embedding.Layer(REDUCED))
    x, mask = draw(1, TOKENS, WIDTH), padding_mask(9, TOKENS, dtype)
    vectors = [
        ordinary("ordinary", x, mask),
        huge("residual_at_float16_limit", with_outliers(x * 4096, 65504), mask),
    ]
    return Case(layer, vectors)


@block
def embedding_pool(dtype: torch.dtype) -> Case:
    draw, tokens = Draw(dtype), REAL.tokens
    x = draw(1, tokens, WIDTH)
    full, padded, empty = (padding_mask(valid, tokens, dtype) for valid in (tokens, 37, 0))
    vectors = [
        ordinary("ordinary", x, full),
        boundary("padded", x, padded),
        boundary("all_padding", x, empty),
        huge("sum_fits_float16", x + 480, full),
        huge("sum_overflows_float16", x + 544, full),
    ]
    return Case(embedding.pool, vectors)


@quantised_block
def embedding_head(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    vectors = [ordinary("ordinary", draw(1, TOKENS, WIDTH), padding_mask(9, TOKENS, dtype))]
    return int8_weights(draw.weights(embedding.Head(WIDTH)), vectors)


@block
def embedding_normalise(dtype: torch.dtype) -> Case:
    x = Draw(dtype)(1, REAL.width)
    vectors = [
        ordinary("ordinary", x),
        huge("huge", x * 8192),
        tiny("tiny", x / 4096),
        tiny("below_epsilon", x / 2**22),
        boundary("equal_sizes", x.sign()),
        boundary("zeros", x * 0),
    ]
    return Case(embedding.normalise, vectors)


@case(dtypes=DTYPES, tags=["embedding", "model", "quantised"])
def embedding_model(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    full, padded, empty = (padding_mask(valid, TOKENS, dtype) for valid in (TOKENS, 7, 0))
    vectors = [
        ordinary("ordinary", _ids(draw), full),
        boundary("padded", _ids(draw), padded),
        boundary("all_padding", _ids(draw), empty),
    ]
    return int8_weights(draw.weights(embedding.Embedder(REDUCED, 2)), vectors)

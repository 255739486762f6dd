"""Whisper's layers, deployed in float16 with float32 logits."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from runparity import Case, Vector, case

from . import _whisper as whisper
from ._state import PassedState
from ._vectors import Calls, Draw, boundary, carried, huge, ordinary, special, with_outliers
from ._whisper import REAL, REDUCED, TEXT_POSITIONS

DTYPES = ["float32", "float16"]
BLOCK, MODEL = ["whisper", "block"], ["whisper", "model"]
block = case(dtypes=DTYPES, tags=BLOCK)
WIDTH, AUDIO = REDUCED.width, REDUCED.audio_positions
LAYERS = 2


@block
def whisper_stem(dtype: torch.dtype) -> Case:
    """With the real number of mel bands, so that each sum has 384 terms."""
    draw, size = Draw(dtype), replace(REDUCED, mels=REAL.mels, width=128)
    vectors = [
        ordinary("ordinary", draw(1, size.mels, 2 * AUDIO)),
        boundary("silence", torch.full((1, size.mels, 2 * AUDIO), -1.5, dtype=dtype)),
    ]
    return Case(draw.weights(whisper.Stem(size)), vectors)


@case(dtypes=DTYPES, params={"decode": {"tokens": 1}, "batched": {"tokens": 8}}, tags=BLOCK)
def whisper_linear_gelu(dtype: torch.dtype, tokens: int) -> Case:
    """One token and many take different kernels, and a fused GELU may take the tanh form."""
    draw, terms = Draw(dtype), 4 * REAL.width
    module = draw.weights(nn.Sequential(nn.Linear(terms, 64), nn.GELU()))
    return Case(module, [ordinary("ordinary", draw(tokens, 1, terms, std=2))])


@case(dtypes=["float16"], tags=BLOCK)
def whisper_logits(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    x, table = draw(1, 1, REAL.width), draw(REDUCED.vocabulary, REAL.width)
    vectors = [ordinary("ordinary", x, table), huge("past_float16", x * 1024, table)]
    return Case(whisper.logits, vectors)


@block
def whisper_layer_norm(dtype: torch.dtype) -> Case:
    """A variance taken in one pass cancels where the mean is large and the spread small."""
    draw, shape = Draw(dtype), (1, 4, REAL.width)
    vectors = [
        ordinary("ordinary", draw(*shape)),
        huge("large_mean", draw(*shape, mean=100 if dtype == torch.float16 else 3000)),
        huge("outliers", with_outliers(draw(*shape), 3000)),
        boundary("constant_rows", draw(1, 4, 1).expand(shape).contiguous()),
    ]
    return Case(draw.weights(nn.LayerNorm(REAL.width)), vectors)


@block
def whisper_clamped_add(dtype: torch.dtype) -> Case:
    x, y = Draw(dtype)(2, 4, WIDTH)
    vectors = [
        ordinary("ordinary", x, y),
        huge("sum_overflows_float16", x.sign() * 40000, y.sign() * 40000),
        special("infinite", with_outliers(x, math.inf), y),
        special("nan", with_outliers(x, math.nan), y),
    ]
    return Case(whisper.clamped_add, vectors)


@case(dtypes=DTYPES, tags=[*BLOCK, "dynamic"])
def whisper_text_embedding(dtype: torch.dtype) -> Case:
    """The bound is the position table's, since PyTorch raises past it."""

    def inputs(count: int) -> tuple[Tensor, Tensor]:
        tokens = draw.integers(1, count, high=REDUCED.vocabulary)
        return tokens, torch.arange(TEXT_POSITIONS - count, TEXT_POSITIONS)

    draw, length = Draw(dtype), torch.export.Dim("length", min=1, max=TEXT_POSITIONS)
    vectors = [ordinary("ordinary", *inputs(7))]
    vectors += [boundary(f"tokens_{count}", *inputs(count)) for count in (1, TEXT_POSITIONS)]
    module = draw.weights(whisper.TextEmbedding(REDUCED))
    return Case(module, vectors, dynamic_shapes=({1: length}, {0: length}))


@block
def whisper_encoder_layer(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    x = draw(2, AUDIO, WIDTH)
    vectors = [ordinary("ordinary", x), huge("residual_outliers", with_outliers(x, 3000))]
    return Case(draw.weights(whisper.EncoderLayer(REDUCED)), vectors)


@block
def whisper_decoder_layer(dtype: torch.dtype) -> Case:
    """A prefill of four tokens, after others that are in the cache."""

    def inputs(start: int) -> tuple[Tensor, ...]:
        caches = draw(2, *REDUCED.cache())
        return draw(1, 4, WIDTH), torch.arange(start, start + 4), draw(1, AUDIO, WIDTH), *caches

    draw = Draw(dtype)
    vectors = [ordinary("ordinary", *inputs(9)), boundary("first_tokens", *inputs(0))]
    return Case(PassedState(draw.weights(whisper.DecoderLayer(REDUCED)), 2), vectors)


@case(dtypes=DTYPES, tags=[*MODEL, "dynamic"])
def whisper_encoder(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    vectors = [ordinary("ordinary", draw(3, REDUCED.mels, 2 * AUDIO))]
    vectors += [boundary(f"batch_{size}", draw(size, REDUCED.mels, 2 * AUDIO)) for size in (1, 8)]
    shapes = ({0: torch.export.Dim("batch", min=1, max=8)},)
    return Case(draw.weights(whisper.encoder(REDUCED, LAYERS)), vectors, dynamic_shapes=shapes)


@case(dtypes=DTYPES, tags=[*MODEL, "state"])
def whisper_decoder(dtype: torch.dtype) -> Case:
    def calls(start: int) -> Calls:
        audio, tokens = draw(1, AUDIO, WIDTH), draw.integers(3, 1, 1, high=REDUCED.vocabulary)
        steps = [(token, torch.tensor([start + i]), audio) for i, token in enumerate(tokens)]
        return carried(steps, [draw(*REDUCED.cache()) for _ in range(2 * LAYERS)])

    draw = Draw(dtype)
    vectors = [
        Vector("ordinary", calls=calls(4)),
        Vector("last_positions", calls=calls(TEXT_POSITIONS - 3), category="boundary"),
    ]
    return Case(PassedState(draw.weights(whisper.Decoder(REDUCED, LAYERS)), 2 * LAYERS), vectors)

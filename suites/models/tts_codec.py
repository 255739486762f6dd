"""The codec of streaming text-to-speech, deployed in float32."""

import functools
import math

import torch
from torch import Tensor

from runparity import Case, Vector, case

from . import _tts as tts
from . import _tts_codec as codec
from ._tts_codec import REDUCED, SLOTS, TOKENS
from ._vectors import Calls, Draw, boundary, carried, ordinary, special
from .tts import BLOCK, MODEL, number, ring

FLOAT32 = ["float32"]
streaming_block = case(dtypes=FLOAT32, tags=[*BLOCK, "state"])
_Stage = codec.StreamingConv | codec.StreamingUpsample | codec.ResidualUnit


def _streamed(dtype: torch.dtype, stage: _Stage, *frame: int) -> Case:
    draw = Draw(dtype)
    calls = carried([(draw(1, *frame),) for _ in range(3)], [draw(*stage.state)])
    return Case(draw.weights(stage), [Vector("three_frames", calls=calls)])


@streaming_block
def tts_streaming_conv(dtype: torch.dtype) -> Case:
    return _streamed(dtype, codec.StreamingConv(12, 12, 7), 12, TOKENS)


@streaming_block
def tts_streaming_upsample(dtype: torch.dtype) -> Case:
    """A bias that is counted twice shows at the start of the second frame."""
    return _streamed(dtype, codec.StreamingUpsample(12, 6, 5), 12, TOKENS)


@streaming_block
def tts_depthwise_upsample(dtype: torch.dtype) -> Case:
    return _streamed(dtype, codec.StreamingUpsample(12, 12, TOKENS, depthwise=True), 12, 1)


@streaming_block
def tts_residual_unit(dtype: torch.dtype) -> Case:
    return _streamed(dtype, codec.ResidualUnit(12), 12, 30)


@streaming_block
def tts_unused_state(dtype: torch.dtype) -> Case:
    """The codec hands on a flag and an empty tensor. They stand apart, as a refusal is likely."""
    draw = Draw(dtype)
    calls = carried([(draw(1, 6, 4),) for _ in range(2)], [number(1), torch.zeros(1, 6, 0)])
    return Case(lambda x, flag, empty: (-x, flag, empty), [Vector("two_frames", calls=calls)])


@case(dtypes=FLOAT32, tags=BLOCK)
def tts_codec_mask(dtype: torch.dtype) -> Case:
    """A division that truncates shows slots that were never written."""
    vectors = [ordinary("ordinary", number(1000, dtype))]
    vectors += [boundary(f"offset_{at}", number(at, dtype)) for at in (0, 16, 240, 248, 256)]
    return Case(lambda offset: tuple(codec.place(offset)), vectors)


@case(dtypes=FLOAT32, tags=BLOCK)
def tts_codec_attention(dtype: torch.dtype) -> Case:
    """The mask is finite, unless a runner computes in float16."""
    draw = Draw(dtype)
    query, full = draw(1, TOKENS, *REDUCED.cache[-2:]), ring(draw, SLOTS, REDUCED)
    visible, first = codec.place(number(1000)).visible, codec.place(number(0)).visible
    vectors = [
        ordinary("ordinary", query, full, visible),
        boundary("nothing_visible", query, full, torch.zeros_like(visible)),
        special("nan_slots", query, ring(draw, TOKENS, REDUCED), first),
    ]
    return Case(functools.partial(tts.attend, masked=codec.MASKED), vectors)


def frames(draw: Draw, model: codec.Codec, offset: int, written: int = SLOTS) -> Calls:
    state: list[Tensor] = [draw(*shape) for shape in model.state]
    for cache in state[1 : 1 + len(model.layers)]:
        cache[:, :, written:] = math.nan
    return carried([(draw(1, tts.LATENT),) for _ in range(2)], [number(offset), *state])


@case(dtypes=FLOAT32, tags=[*MODEL, "state"])
def tts_codec(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    model = draw.weights(codec.Codec(REDUCED, 2))
    vectors = [
        Vector("ordinary", calls=frames(draw, model, 32)),
        Vector("ring_fills", calls=frames(draw, model, 240), category="boundary"),
        Vector("nan_slots", calls=frames(draw, model, 0, written=0), category="special"),
    ]
    return Case(model, vectors)

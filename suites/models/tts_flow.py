"""The flow decoder of streaming text-to-speech, deployed in float16."""

import torch

from runparity import Case, Vector, case

from . import _tts_flow as flow
from ._tts import LATENT, Float32Boundary
from ._vectors import Draw, boundary, huge, ordinary, tiny, with_outliers
from .tts import BLOCK, DTYPES, MODEL

WIDTH = 48


def _rows(draw: Draw) -> list[Vector]:
    x = draw(4, 512)
    return [
        ordinary("ordinary", x),
        ordinary("offset", x + 4),
        tiny("near_epsilon", x / 1024),
        boundary("zeros", x * 0),
        huge("square_overflows_float16", with_outliers(x, 300)),
    ]


@case(dtypes=DTYPES, tags=BLOCK)
def tts_spelt_layer_norm(dtype: torch.dtype) -> Case:
    return Case(flow.spelt_layer_norm, _rows(Draw(dtype)))


@case(dtypes=DTYPES, tags=BLOCK)
def tts_variance_norm(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    return Case(draw.weights(flow.VarianceNorm(512)), _rows(draw))


@case(dtypes=DTYPES, tags=BLOCK)
def tts_flow_block(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    vectors = [ordinary("ordinary", draw(1, WIDTH), draw(1, WIDTH))]
    return Case(draw.weights(flow.Block(WIDTH)), vectors)


@case(dtypes=DTYPES, tags=MODEL)
def tts_flow_decoder(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    hidden, noise = draw.normal(1, 32), draw.normal(1, LATENT)
    vectors = [ordinary("ordinary", hidden, noise), boundary("no_noise", hidden, noise * 0)]
    decoder = draw.weights(flow.FlowDecoder(hidden=32, width=WIDTH, blocks=1))
    return Case(Float32Boundary(decoder, dtype), vectors)

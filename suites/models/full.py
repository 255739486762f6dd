"""One layer of each model at its real widths. Tokens are few, to spare the reference's memory."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from runparity import Case, Vector, case

from . import _diffusion, _embedding, _llama, _tts, _tts_codec, _tts_flow, _whisper
from ._quantise import int4_weights_int8_activations, int8_weights
from ._state import PassedState
from ._vectors import Draw, carried, ordinary
from .diffusion import tables
from .embedding import padding_mask
from .tts import number, ring
from .tts_codec import frames
from .whisper_sampling import sampler


def full(family: str, *deployed: str) -> Callable[[Callable[..., Case]], Any]:
    return case(dtypes=["float32", *deployed], tags=[family, "full"])


def _llama_layer(dtype: torch.dtype) -> tuple[torch.nn.Module, list[Vector]]:
    draw, size = Draw(dtype), _llama.REAL
    inputs = draw(1, 1, size.width), torch.tensor([100]), *draw(2, *size.cache)
    return PassedState(draw.weights(_llama.Layers(size, 1)), 2), [ordinary("ordinary", *inputs)]


@full("llama")
def llama_full_layer(dtype: torch.dtype) -> Case:
    return Case(*_llama_layer(dtype))


@full("llama")
def llama_full_layer_8da4w(dtype: torch.dtype) -> Case:
    return int4_weights_int8_activations(*_llama_layer(dtype), _llama.REAL.group, torch.bfloat16)


@full("tts", "float16")
def tts_full_step(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    steps = [(draw.normal(1, 1, _tts.LATENT), draw.normal(_tts.LATENT)) for _ in range(2)]
    calls = carried(steps, [number(40), ring(draw, 40, _tts.REAL)], first_output=2)
    step = _tts.Float32Boundary(draw.weights(_tts.Step(_tts.REAL, 1)), dtype)
    return Case(step, [Vector("nan_slots", calls=calls, category="special")])


@full("tts", "float16")
def tts_full_flow_decoder(dtype: torch.dtype) -> Case:
    draw, hidden = Draw(dtype), _tts.REAL.width
    decoder = _tts.Float32Boundary(draw.weights(_tts_flow.FlowDecoder(hidden, 512, 1)), dtype)
    return Case(
        decoder, [ordinary("ordinary", draw.normal(1, hidden), draw.normal(1, _tts.LATENT))]
    )


@full("tts")
def tts_full_codec(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    model = draw.weights(_tts_codec.Codec(_tts_codec.REAL, 1))
    return Case(model, [Vector("ring_fills", calls=frames(draw, model, 240))])


@full("embedding", "float16")
def embedding_full_layer_int8(dtype: torch.dtype) -> Case:
    draw, size = Draw(dtype), _embedding.REAL
    inputs = draw(1, size.tokens, size.width), padding_mask(100, size.tokens, dtype)
    return int8_weights(draw.weights(_embedding.Layer(size)), [ordinary("ordinary", *inputs)])


@full("diffusion", "bfloat16")
def diffusion_full_double_block(dtype: torch.dtype) -> Case:
    draw, size = Draw(dtype), _diffusion.REAL
    text, image, condition = draw(1, 4, size.width), draw(1, 12, size.width), draw(1, size.width)
    vectors = [Vector("ordinary", (text, image, condition / 2, tables(16, size)))]
    return Case(draw.weights(_diffusion.DoubleBlock(size)), vectors)


@full("diffusion", "bfloat16")
def diffusion_full_single_block(dtype: torch.dtype) -> Case:
    draw, size = Draw(dtype), _diffusion.REAL
    inputs = draw(1, 16, size.width), draw(1, size.width, std=0.5), tables(16, size)
    return Case(draw.weights(_diffusion.SingleBlock(size)), [Vector("ordinary", inputs)])


@full("whisper", "float16")
def whisper_full_encoder(dtype: torch.dtype) -> Case:
    draw, size = Draw(dtype), replace(_whisper.REAL, audio_positions=50)
    vectors = [ordinary("ordinary", draw(1, size.mels, 2 * size.audio_positions))]
    return Case(draw.weights(_whisper.encoder(size, 1)), vectors)


@full("whisper", "float16")
def whisper_full_decoder(dtype: torch.dtype) -> Case:
    draw, size = Draw(dtype), _whisper.REAL
    token, audio = draw.integers(1, 1, high=size.vocabulary), draw(1, 50, size.width)
    vectors = [ordinary("ordinary", token, torch.tensor([100]), audio, *draw(2, *size.cache()))]
    return Case(PassedState(draw.weights(_whisper.Decoder(size, 1)), 2), vectors)


@full("whisper")
def whisper_full_sampler(dtype: torch.dtype) -> Case:
    return sampler(Draw(dtype), _whisper.REAL.vocabulary)

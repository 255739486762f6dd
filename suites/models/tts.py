"""The language model of streaming text-to-speech, deployed in float16 behind float32 inputs."""

import math

import torch
from torch import Tensor, nn

from runparity import Case, Vector, case

from . import _tts as tts
from ._quantise import int8_weights
from ._tts import LATENT, REDUCED, SLOTS, Float32Boundary
from ._vectors import Calls, Draw, boundary, carried, huge, ordinary, special, with_outliers

DTYPES = ["float32", "float16"]
BLOCK, MODEL = ["tts", "block"], ["tts", "model"]
WIDTH, TOKEN = REDUCED.width, REDUCED.cache[-2:]
LAYERS = 2
TOKENS = 6


def ring(draw: Draw, written: int, size: tts.Size = REDUCED) -> Tensor:
    """A float32 cache after so many writes."""
    cache = draw.normal(*size.cache)
    cache[:, :, written:] = math.nan
    return cache


def number(value: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.tensor([value], dtype=dtype)


@case(dtypes=DTYPES, tags=BLOCK)
def tts_start_sentinel(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    latent, start = draw(1, 1, LATENT), draw(LATENT)
    vectors = [
        ordinary("ordinary", latent, start),
        special("all_nan", torch.full_like(latent, math.nan), start),
        special("some_nan", latent.masked_fill(draw.booleans(LATENT), math.nan), start),
        special("infinite", with_outliers(latent, math.inf), start),
    ]
    return Case(tts.replace_nan, vectors)


@case(dtypes=DTYPES, tags=BLOCK)
def tts_rope(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    x = draw(1, 1, 2, 64)
    vectors = [ordinary("ordinary", number(5, dtype), x)]
    vectors += [
        boundary(f"position_{at}", number(at, dtype), x) for at in (0, 100, 300, 511, 512, 2047)
    ]
    return Case(draw.weights(tts.Rope(64)), vectors)


@case(dtypes=DTYPES, tags=[*BLOCK, "state"])
def tts_ring_cache(dtype: torch.dtype) -> Case:
    """In float16, the slots that are not written get rounded too, and the count stalls at 2048."""

    def step(key: Tensor, value: Tensor, position: Tensor, cache: Tensor) -> list[Tensor]:
        return [position + 1, tts.write(cache, tts.place_step(position).slots, key, value)]

    def calls(start: int) -> Calls:
        steps = [(draw.normal(1, 1, *TOKEN), draw.normal(1, 1, *TOKEN)) for _ in range(3)]
        return carried(steps, [number(start), ring(draw, start)], first_output=0)

    draw = Draw(dtype)
    vectors = [
        Vector("ordinary", calls=calls(600)),
        Vector("nan_slots", calls=calls(5), category="special"),
        Vector("wraps_at_512", calls=calls(SLOTS - 1), category="boundary"),
        Vector("passes_2048", calls=calls(2047), category="boundary"),
    ]
    return Case(Float32Boundary(step, dtype), vectors)


@case(dtypes=DTYPES, tags=BLOCK)
def tts_prefill_cache(dtype: torch.dtype) -> Case:
    def fill(key: Tensor, value: Tensor, position: Tensor, valid: Tensor, cache: Tensor) -> Tensor:
        slots = tts.place_prefill(position, valid, TOKENS).slots
        return tts.without_padding(tts.write(cache, slots, key, value))

    def inputs(start: int, valid: int) -> tuple[Tensor, ...]:
        key, value = draw(2, 1, TOKENS, *TOKEN)
        return key, value, number(start, dtype), number(valid, dtype), draw(*REDUCED.cache)

    draw = Draw(dtype)
    vectors = [
        ordinary("ordinary", *inputs(9, TOKENS)),
        boundary("padded", *inputs(9, 2)),
        boundary("only_padding", *inputs(0, 0)),
        boundary("wraps", *inputs(SLOTS - 3, TOKENS)),
    ]
    return Case(fill, vectors)


@case(dtypes=DTYPES, tags=BLOCK)
def tts_attention(dtype: torch.dtype) -> Case:
    def attend(query: Tensor, position: Tensor, valid: Tensor, cache: Tensor) -> Tensor:
        return tts.attend(query, cache, tts.place_prefill(position, valid, TOKENS).visible)

    def inputs(start: int, valid: int, written: int = SLOTS) -> tuple[Tensor, ...]:
        cache = ring(draw, written).to(dtype)
        return draw(1, TOKENS, *TOKEN), number(start, dtype), number(valid, dtype), cache

    draw = Draw(dtype)
    vectors = [
        ordinary("ordinary", *inputs(9, TOKENS)),
        boundary("padded", *inputs(9, 2)),
        boundary("every_slot_visible", *inputs(SLOTS - 1, 1)),
        boundary("wraps", *inputs(SLOTS - 3, TOKENS)),
        special("nan_slots", *inputs(9, TOKENS, written=9 + TOKENS)),
        special("nothing_visible", *inputs(0, 0)),
    ]
    return Case(attend, vectors)


@case(dtypes=DTYPES, tags=BLOCK)
def tts_feed_forward(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    x = draw(1, TOKENS, WIDTH)
    vectors = [ordinary("ordinary", x), huge("outliers", with_outliers(x, 300))]
    return Case(draw.weights(tts.feed_forward(WIDTH)), vectors)


@case(dtypes=DTYPES, tags=[*BLOCK, "quantised"])
def tts_linear_int8(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    linear = draw.weights(nn.Linear(WIDTH, 3 * WIDTH, bias=False))
    return int8_weights(linear, [ordinary("ordinary", draw(1, 1, WIDTH))])


@case(dtypes=DTYPES, tags=MODEL)
def tts_prefill(dtype: torch.dtype) -> Case:
    def inputs(start: int, valid: int, written: int = SLOTS) -> tuple[Tensor, ...]:
        caches = (ring(draw, written) for _ in range(LAYERS))
        return draw.normal(1, TOKENS, WIDTH), number(valid), number(start), *caches

    draw = Draw(dtype)
    vectors = [
        ordinary("ordinary", *inputs(9, 4)),
        boundary("wraps", *inputs(SLOTS - 3, TOKENS)),
        special("empty_caches", *inputs(0, 4, written=0)),
    ]
    return Case(Float32Boundary(draw.weights(tts.Prefill(REDUCED, LAYERS)), dtype), vectors)


def _step(dtype: torch.dtype) -> tuple[nn.Module, list[Vector]]:
    def calls(position: int, *, begins: bool = False) -> Calls:
        latents, start = draw.normal(3, 1, 1, LATENT), draw.normal(LATENT)
        if begins:
            latents[0] = math.nan
        caches = [ring(draw, position if begins else SLOTS) for _ in range(LAYERS)]
        steps = [(latent, start) for latent in latents]
        return carried(steps, [number(position), *caches], first_output=2)

    draw = Draw(dtype)
    return Float32Boundary(draw.weights(tts.Step(REDUCED, LAYERS)), dtype), [
        Vector("ordinary", calls=calls(9)),
        Vector("nan_start_and_slots", calls=calls(9, begins=True), category="special"),
        Vector("wraps_at_512", calls=calls(SLOTS - 1), category="boundary"),
    ]


@case(dtypes=DTYPES, tags=[*MODEL, "state"])
def tts_step(dtype: torch.dtype) -> Case:
    return Case(*_step(dtype))


@case(dtypes=DTYPES, tags=[*MODEL, "state", "quantised"])
def tts_step_int8(dtype: torch.dtype) -> Case:
    return int8_weights(*_step(dtype), within="layers")

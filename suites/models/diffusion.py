"""A diffusion transformer, deployed in bfloat16 with parts in float32."""

import torch
from torch import Tensor, nn

from runparity import Case, Tolerance, Vector, case

from . import _diffusion as diffusion
from ._diffusion import REAL, REDUCED
from ._layers import rope_tables
from ._vectors import Draw, boundary, huge, ordinary, tiny, with_outliers

DTYPES = ["float32", "bfloat16"]
BLOCK = ["diffusion", "block"]
block = case(dtypes=DTYPES, tags=BLOCK)
# Large graphs, whose float32 form is part of the whole model.
deployed_block = case(dtypes=["bfloat16"], tags=BLOCK)
WIDTH, WORDS, PATCHES = REDUCED.width, 5, 12


def tables(tokens: int, size: diffusion.Size = REDUCED) -> diffusion.Tables:
    cos, sin = (table.repeat_interleave(2, -1) for table in rope_tables(tokens, size.channels))
    return cos, sin


def _ids(dtype: torch.dtype, first: int = 0) -> Tensor:
    patches = [[1, first + patch // 4, first + patch % 4] for patch in range(PATCHES)]
    return torch.tensor([[0, 0, 0]] * WORDS + patches, dtype=dtype)


def _conditions(draw: Draw, time: int = 752) -> tuple[Tensor, Tensor, Tensor]:
    """Already times 1000. Within a model, that rounding would leave every later value open."""
    scaled_time, guidance = torch.tensor([[time], [3504]], dtype=draw.dtype)
    return scaled_time, guidance, draw(1, REDUCED.pooled)


@block
def diffusion_timestep(dtype: torch.dtype) -> Case:
    sinusoid = diffusion.Sinusoid(REAL.features)
    values = {"ordinary": 0.3, "first_step": 1.0, "last_step": 0.0, "guidance": 3.5}
    vectors = [Vector(name, torch.tensor([value], dtype=dtype)) for name, value in values.items()]
    as_rounded = Tolerance(
        "The product with 1000 must be rounded to bfloat16, or the phase moves by radians.",
        scale=0,
        atol=2**-7,
    )
    tolerance = as_rounded if dtype == torch.bfloat16 else None
    return Case(lambda value: sinusoid(value * 1000), vectors, tolerance=tolerance)


@block
def diffusion_conditioning(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    vectors = [ordinary("ordinary", *_conditions(draw))]
    return Case(draw.weights(diffusion.Conditioning(REDUCED)), vectors)


def _rope_tables(dtype: torch.dtype, angles: torch.dtype) -> Case:
    vectors = [ordinary("ordinary", _ids(dtype)), huge("ids_past_256", _ids(dtype, 509))]
    return Case(diffusion.RopeTables(REAL, angles), vectors)


@block
def diffusion_rope_tables(dtype: torch.dtype) -> Case:
    return _rope_tables(dtype, torch.float32)


@case(dtypes=["float32"], tags=BLOCK)
def diffusion_rope_tables_through_float64(dtype: torch.dtype) -> Case:
    return _rope_tables(dtype, torch.float64)


@block
def diffusion_rope(dtype: torch.dtype) -> Case:
    x = Draw(dtype)(1, 2, PATCHES, REDUCED.channels)
    return Case(diffusion.rope, [ordinary("ordinary", x, *tables(PATCHES))])


@block
def diffusion_head_norm(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    x = draw(1, 2, 4, REAL.channels)
    vectors = [ordinary("ordinary", x), tiny("near_epsilon", x / 1024), huge("huge", x * 2**20)]
    return Case(draw.weights(diffusion.HeadNorm(REAL.channels)), vectors)


@block
def diffusion_attention(dtype: torch.dtype) -> Case:
    """Few queries over the real number of keys, where the accumulator's type shows."""
    draw = Draw(dtype)
    query, (key, value) = draw(1, 1, 4, REAL.channels), draw(2, 1, 1, 4608, REAL.channels)
    vectors = [
        ordinary("ordinary", query, key, value),
        boundary("equal_scores", query * 0, key, value + 2),
    ]
    return Case(diffusion.attend, vectors)


@block
def diffusion_gelu(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    vectors = [
        ordinary("ordinary", draw(4, 96, std=2)),
        boundary("negative_tail", draw.uniform(4, 96, low=-6, high=-2, dtype=dtype)),
        huge("huge", draw(4, 96, std=1000)),
    ]
    return Case(diffusion.gelu, vectors)


@block
def diffusion_modulation(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    x, shift, scale = draw(1, PATCHES, WIDTH), draw(1, WIDTH), draw(1, WIDTH)
    vanishing = draw.uniform(1, WIDTH, low=-0.002, high=0.004, dtype=dtype)
    vectors = [
        ordinary("ordinary", x, shift, scale),
        tiny("scales_vanish_in_bfloat16", x, shift * 0, vanishing),
        huge("residual_past_float16", with_outliers(x * 1024, 1e5), shift, scale),
    ]
    return Case(diffusion.modulate, vectors)


@block
def diffusion_linear(dtype: torch.dtype) -> Case:
    """The longest sum of the real model."""
    draw, terms = Draw(dtype), 5 * REAL.width
    vectors = [ordinary("ordinary", draw(1, 4, terms))]
    return Case(draw.weights(nn.Linear(terms, 16)), vectors)


@case(dtypes=DTYPES, tags=[*BLOCK, "dynamic"])
def diffusion_dynamic_chunks(dtype: torch.dtype) -> Case:
    """Sizes that are known only at run time keep the bounds of slices in the graph."""

    def split(text: Tensor, image: Tensor, modulation: Tensor) -> tuple[Tensor, Tensor]:
        width = modulation.shape[-1] // 3
        shift, scale, gate = (modulation[:, n * width : (n + 1) * width] for n in range(3))
        return (torch.cat((text, image), 1) * 2)[:, text.shape[1] :], gate * scale + shift

    def inputs(words: int, patches: int, chunks: int) -> tuple[Tensor, ...]:
        return draw(1, words, 8), draw(1, patches, 8), draw(1, chunks)

    draw = Draw(dtype)
    vectors = [
        ordinary("ordinary", *inputs(WORDS, PATCHES, 3 * WIDTH)),
        boundary("lower_bounds", *inputs(2, 2, 6)),
        boundary("upper_bounds", *inputs(512, 4096, 3 * REAL.width)),
    ]
    bounds = (2, 512), (2, 4096), (6, 3 * REAL.width)
    shapes = [{1: torch.export.Dim.DYNAMIC(min=least, max=most)} for least, most in bounds]
    return Case(split, vectors, dynamic_shapes=shapes)


@deployed_block
def diffusion_double_block(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    inputs = draw(1, WORDS, WIDTH), draw(1, PATCHES, WIDTH), draw(1, WIDTH, std=0.5)
    vectors = [Vector("ordinary", (*inputs, tables(WORDS + PATCHES)))]
    return Case(draw.weights(diffusion.DoubleBlock(REDUCED)), vectors)


@deployed_block
def diffusion_single_block(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    x, rest = draw(1, PATCHES, WIDTH), (draw(1, WIDTH, std=0.5), tables(PATCHES))
    vectors = [
        Vector("ordinary", (x, *rest)),
        Vector("residual_past_float16", (with_outliers(x, 1e5), *rest), category="huge"),
    ]
    return Case(draw.weights(diffusion.SingleBlock(REDUCED)), vectors)


@case(dtypes=DTYPES, tags=["diffusion", "model"])
def diffusion_model(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    tokens = draw(1, WORDS, REDUCED.text), draw(1, PATCHES, REDUCED.image), _ids(dtype)
    vectors = [
        ordinary("ordinary", *tokens, *_conditions(draw)),
        boundary("last_step", *tokens, *_conditions(draw, time=0)),
    ]
    return Case(draw.weights(diffusion.Transformer(REDUCED)), vectors)

"""Each block that has a second, plainer definition agrees with it."""

import math

import pytest
import torch
import torch.nn.functional as F
from runparity.suites.models import _diffusion, _embedding, _llama, _tts, _tts_codec, _tts_flow
from torch.testing import assert_close

from runparity import Rng


@pytest.fixture
def rng():
    with torch.no_grad():
        yield Rng(0)


def test_the_lowered_cache_write_is_the_assignment(rng):
    cache, new, at = rng.normal(1, 2, 8, 4), rng.normal(1, 2, 1, 4), torch.tensor([7])
    assert_close(_llama.write_as_lowered(at, new, cache), cache.index_copy(2, at, new))


def test_activation_codes_are_those_of_the_decomposed_operators(rng):
    x, ops = rng.normal(4, 64), torch.ops.quantized_decomposed
    scale, zero = ops.choose_qparams_per_token_asymmetric(x, torch.int8)
    codes = ops.quantize_per_token(x, scale, zero, -128, 127, torch.int8)
    assert_close(_llama.activation_codes(x), (codes.int(), scale.float(), zero.int()))


def test_tts_prefill_writes_what_single_steps_would(rng):
    size = _tts.REDUCED
    prefill = rng.initialise(_tts.Prefill(size, 2))
    x, caches = rng.normal(1, 6, size.width), torch.full((2, *size.cache), math.nan)
    position, *filled = prefill(x, torch.tensor([4.0]), torch.tensor([3.0]), *caches)
    first, last = caches
    for offset in range(4):
        placement = _tts.place_step(torch.tensor([3.0 + offset]))
        hidden, first = prefill.layers[0](x[:, offset, None], first, placement)
        _, last = prefill.last.remember(hidden, last, placement)
    assert position.item() == 7
    assert_close(filled, [first[:, :, :-1], last[:, :, :-1]], equal_nan=True)


@pytest.mark.parametrize(("position", "slot", "seen"), [(0, 0, 1), (511, 511, 512), (515, 3, 512)])
def test_the_tts_ring_wraps_and_its_mask_does_not(position, slot, seen):
    placement = _tts.place_step(torch.tensor([position], dtype=torch.float16))
    assert (placement.slots.item(), placement.visible.sum().item()) == (slot, seen)


def test_the_flow_decoders_norms(rng):
    x = rng.normal(3, 64, mean=2)
    assert_close(_tts_flow.spelt_layer_norm(x), F.layer_norm(x, [64], eps=1e-6))
    assert_close(_tts_flow.VarianceNorm(64)(x), x / (x.var(-1, keepdim=True) + 1e-5).sqrt())


def streamed(stage, x):
    saved, outputs = torch.zeros(stage.state), []
    for frame in x.chunk(3, -1):
        output, saved = stage(frame, saved)
        outputs.append(output)
    return torch.cat(outputs, -1)


def test_a_streaming_convolution_is_a_causal_one(rng):
    stage, x = rng.initialise(_tts_codec.StreamingConv(4, 6, 7)), rng.normal(1, 4, 12)
    assert_close(streamed(stage, x), stage.conv(F.pad(x, (6, 0))))


@pytest.mark.parametrize(("depthwise", "frame"), [(False, 4), (True, 1)])
def test_streaming_upsampling_counts_the_bias_once(rng, depthwise, frame):
    stage = rng.initialise(_tts_codec.StreamingUpsample(4, 4, 5, depthwise))
    x = rng.normal(1, 4, 3 * frame)
    assert_close(streamed(stage, x), stage.conv(x)[..., :-5])


@pytest.mark.parametrize("offset", [0, 16, 240, 248, 256, 1000])
def test_the_codec_sees_the_window_that_its_ring_still_holds(offset):
    held = {position % 256: position for position in range(offset + 16)}
    expected = [
        [slot in held and 0 <= offset + token - held[slot] < 250 for slot in range(256)]
        for token in range(16)
    ]
    placement = _tts_codec.place(torch.tensor([float(offset)]))
    assert placement.visible.tolist() == expected
    assert placement.slots.tolist() == [(offset + token) % 256 for token in range(16)]


def test_the_embedding_blocks(rng):
    norm, x = rng.initialise(_embedding.Norm(48)), rng.normal(2, 48, mean=3)
    assert_close(norm(x), F.rms_norm(x, [48], norm.gain, eps=1e-6))
    assert_close(_embedding.normalise(x), F.normalize(x))
    assert_close(_embedding.normalise((x * 4096).half()), F.normalize(x).half(), atol=1e-3, rtol=0)
    query, (key, value) = rng.normal(1, 3, 5, 8), rng.normal(2, 1, 1, 5, 8)
    mask = torch.tensor([[1.0, 1, 1, 0, 0]])
    expected = F.scaled_dot_product_attention(query, key, value, mask.bool(), enable_gqa=True)
    assert_close(_embedding.attend(query, key, value, mask), expected)


def test_diffusion_rope_multiplies_by_a_phase_for_each_axis(rng):
    size = _diffusion.REDUCED
    ids, x = rng.integers(5, 3, high=9).float(), rng.normal(1, 2, 5, size.channels)
    angles = torch.cat(
        [ids[:, [i]] * 1e4 ** (-torch.arange(0, n, 2) / n) for i, n in enumerate(size.axes)], 1
    )
    turned = torch.view_as_complex(x.unflatten(-1, (-1, 2))) * torch.exp(1j * angles)
    tables = _diffusion.RopeTables(size)(ids)
    assert_close(_diffusion.rope(x, *tables), torch.view_as_real(turned).flatten(-2))


def test_diffusion_attention_and_gelu(rng):
    q, k, v = rng.normal(3, 1, 2, 5, 128)
    assert_close(_diffusion.attend(q, k, v), F.scaled_dot_product_attention(q, k, v))
    assert_close(_diffusion.gelu(q), F.gelu(q, approximate="tanh"), atol=1e-3, rtol=0)

"""The suite's Llama and Whisper compute what transformers' do, given the same weights."""

import pytest
import torch
from runparity.suites.models import _llama, _whisper
from torch.testing import assert_close

from runparity import Rng

transformers = pytest.importorskip("transformers")
CLOSE = {"atol": 2e-5, "rtol": 1e-5}


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


def renamed(module, names):
    def rename(key):
        for ours, theirs in names.items():
            key = key.replace(ours, theirs)
        return key

    return {rename(key): weight for key, weight in module.named_parameters()}


@pytest.fixture(scope="module")
def llamas():
    size = _llama.REDUCED
    ours = Rng(0).initialise(_llama.Llama(size, 2))
    config = transformers.LlamaConfig(
        vocab_size=size.vocabulary,
        hidden_size=size.width,
        intermediate_size=size.hidden,
        num_hidden_layers=2,
        num_attention_heads=size.heads,
        rms_norm_eps=1e-5,
    )
    names = {
        "embed.": "model.embed_tokens.",
        "body.": "model.",
        "attention_norm": "input_layernorm",
        "feed_forward_norm": "post_attention_layernorm",
        **{f"feed_forward.{name}": f"mlp.{name}_proj" for name in ("gate", "up", "down")},
        **{f".{name}.": f".self_attn.{name[0]}_proj." for name in ("query", "key", "value", "out")},
        "head.": "lm_head.",
    }
    weights = renamed(ours, names)
    weights["model.norm.weight"] = weights.pop("norm.weight")
    for key in [key for key in weights if "q_proj" in key or "k_proj" in key]:
        # transformers turns the halves of a head, and the suite neighbouring channels.
        weights[key] = weights[key].unflatten(0, (size.heads, -1, 2)).transpose(1, 2).flatten(0, 2)
    theirs = transformers.LlamaForCausalLM(config).eval()
    theirs.load_state_dict(weights)
    return ours, theirs


def test_llama_norm_and_feed_forward(llamas):
    ours, theirs = llamas[0].body.layers[0], llamas[1].model.layers[0]
    x = Rng(1).normal(1, 5, _llama.REDUCED.width)
    assert_close(ours.attention_norm(x / 512), theirs.input_layernorm(x / 512))
    assert_close(ours.feed_forward(x), theirs.mlp(x))


def test_llama_prefills_and_decodes_over_a_dirty_cache(llamas):
    ours, theirs = llamas
    tokens = Rng(1).integers(1, _llama.SLOTS, high=_llama.REDUCED.vocabulary)
    caches = Rng(2).normal(4, *_llama.REDUCED.cache)
    calls = torch.arange(_llama.SLOTS).split([_llama.SLOTS - 3, 1, 1, 1])
    logits = [ours(tokens[:, positions], positions, *caches) for positions in calls]
    assert_close(torch.cat(logits, 1), theirs(tokens).logits, atol=1e-4, rtol=1e-5)


@pytest.fixture(scope="module")
def whispers():
    size = _whisper.REDUCED
    encoder = Rng(0).initialise(_whisper.encoder(size, 2))
    decoder = Rng(1).initialise(_whisper.Decoder(size, 2))
    settings = {"layers": 2, "attention_heads": size.heads, "ffn_dim": 4 * size.width}
    config = transformers.WhisperConfig(
        vocab_size=size.vocabulary,
        num_mel_bins=size.mels,
        d_model=size.width,
        max_source_positions=size.audio_positions,
        **{f"{side}_{k}": v for side in ("encoder", "decoder") for k, v in settings.items()},
        **{f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "decoder_start")},
        begin_suppress_tokens=None,
    )
    layer = {
        ".norm.": ".self_attn_layer_norm.",
        ".cross_norm.": ".encoder_attn_layer_norm.",
        ".attention.": ".self_attn.",
        ".cross.": ".encoder_attn.",
        **{f".{name}.": f".{name[0]}_proj." for name in ("query", "key", "value")},
        ".out.": ".out_proj.",
        "feed_forward.0": "final_layer_norm",
        "feed_forward.1": "fc1",
        "feed_forward.3": "fc2",
    }
    theirs = transformers.WhisperModel(config).eval()
    stem = {"first": "conv1", "second": "conv2", "positions": "embed_positions.weight"}
    parts = {"layers": encoder[1:-1], "layer_norm": encoder[-1]}
    parts["layers"] = torch.nn.ModuleList(parts["layers"])
    theirs.encoder.load_state_dict(
        renamed(encoder[0], stem) | renamed(torch.nn.ModuleDict(parts), layer)
    )
    weights = renamed(decoder, {**layer, "embed.": "embed_"})
    theirs.decoder.load_state_dict(
        {f"layer_{key}" if key.startswith("norm") else key: w for key, w in weights.items()}
    )
    return encoder, decoder, theirs


def test_whisper_encoder_and_its_layers(whispers):
    encoder, _, theirs = whispers
    mel = Rng(2).normal(2, _whisper.REDUCED.mels, 2 * _whisper.REDUCED.audio_positions)
    expected = theirs.encoder(mel, output_hidden_states=True)
    assert_close(encoder[0](mel), expected.hidden_states[0], **CLOSE)
    assert_close(encoder[1](expected.hidden_states[0]), expected.hidden_states[1], **CLOSE)
    assert_close(encoder(mel), expected.last_hidden_state, **CLOSE)


def test_whisper_prefills_and_decodes_over_a_dirty_cache(whispers):
    _, decoder, theirs = whispers
    size = _whisper.REDUCED
    tokens, caches = Rng(2).integers(1, 7, high=size.vocabulary), Rng(3).normal(4, *size.cache())
    audio = Rng(4).normal(1, size.audio_positions, size.width)
    calls = torch.arange(7).split([4, 1, 1, 1])
    logits = [decoder(tokens[:, positions], positions, audio, *caches) for positions in calls]
    hidden = theirs.decoder(tokens, encoder_hidden_states=audio).last_hidden_state
    assert_close(torch.cat(logits, 1), hidden @ theirs.decoder.embed_tokens.weight.T, **CLOSE)

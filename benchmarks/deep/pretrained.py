"""Public models with their own weights."""

import torch
from torch import nn

from runparity import Rng

_TEXTS = (
    "The quick brown fox jumps over the lazy dog, and then it runs far away.",
    "In 1969, two men walked on the Moon while a third waited for them in orbit.",
)
_WHISPER = "openai/whisper-tiny"
_TRANSCRIBE_ENGLISH = [[50258, 50259, 50359, 50363]]
_SAMPLE_RATE = 16000


class _Pretrained(nn.Module):
    def __init__(self, head: str, name: str, inputs: list[str], **fixed: object) -> None:
        import transformers

        super().__init__()
        self.model = getattr(transformers, head).from_pretrained(name, dtype=torch.float32).eval()
        self.inputs, self.fixed = inputs, fixed

    def forward(self, *inputs):
        return self.model(**dict(zip(self.inputs, inputs, strict=True)), **self.fixed)[0]


def _language(head: str, name: str, **fixed: object):
    from transformers import AutoTokenizer

    tokeniser = AutoTokenizer.from_pretrained(name)
    vectors = [[(tokeniser(text, return_tensors="pt").input_ids[:, :16],)] for text in _TEXTS]
    return _Pretrained(head, name, ["input_ids"], **fixed).eval(), vectors


def minilm():
    return _language("AutoModel", "sentence-transformers/all-MiniLM-L6-v2")


def distilgpt2():
    return _language("AutoModelForCausalLM", "distilbert/distilgpt2", use_cache=False)


def resnet50():
    model = _Pretrained("AutoModelForImageClassification", "microsoft/resnet-50", ["pixel_values"])
    images = nn.functional.interpolate(Rng(3).normal(2, 3, 12, 12), size=64, mode="bicubic")
    return model.eval(), [[(image,)] for image in images.split(1)]


def _whisper(spectrograms: torch.Tensor):
    inputs = ["input_features", "decoder_input_ids"]
    model = _Pretrained("AutoModelForSpeechSeq2Seq", _WHISPER, inputs, use_cache=False)
    prompt = torch.tensor(_TRANSCRIBE_ENGLISH)
    return model.eval(), [[(each, prompt)] for each in spectrograms.split(1)]


def short_whisper():
    """Two seconds of sound in place of thirty."""
    model, vectors = _whisper(Rng(4).uniform(2, 80, 200, low=-1.0, high=1.0))
    encoder = model.model.model.encoder
    encoder.config.max_source_positions = 100
    encoder.embed_positions = nn.Embedding.from_pretrained(encoder.embed_positions.weight[:100])
    return model.eval(), vectors


def whisper_on_silence():
    """Silence, and a second's chirp before it. Attention then adds 1,500 nearly equal terms."""
    from transformers import AutoFeatureExtractor

    time = torch.arange(_SAMPLE_RATE) / _SAMPLE_RATE
    chirp = 0.3 * (2 * torch.pi * (200 + 400 * time) * time).sin()
    sounds = [torch.zeros_like(chirp).numpy(), chirp.numpy()]
    extract = AutoFeatureExtractor.from_pretrained(_WHISPER)
    return _whisper(extract(sounds, sampling_rate=_SAMPLE_RATE, return_tensors="pt").input_features)

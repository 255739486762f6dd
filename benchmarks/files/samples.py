"""The models that the files are made from, and their samples. Every environment imports this."""

import importlib.util
from pathlib import Path

import numpy as np
import torch

RESNET = "microsoft/resnet-18"
VIT = "google/vit-base-patch16-224"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
GPT2 = "distilbert/distilgpt2"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WHISPER = "openai/whisper-tiny"
WAV2VEC = "facebook/wav2vec2-base-960h"
DETR = "detr-resnet-50"
TEXTS = [
    "A short one.",
    "The ferry leaves the harbour at nine, unless the wind is from the north.",
    "Seven of the twelve samples were wrong, and nobody could say which layer was at fault.",
]


class Logits(torch.nn.Module):
    """As a tracing exporter wants it: tensors in, and one tensor out."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, *inputs):
        return self.network(*inputs, return_dict=False)[0]


def resnet():
    from transformers import AutoModelForImageClassification

    return Logits(AutoModelForImageClassification.from_pretrained(RESNET)).eval()


def minilm():
    from transformers import AutoModel

    return Logits(AutoModel.from_pretrained(MINILM, attn_implementation="eager")).eval()


def tokens(length=24):
    return torch.arange(1000, 1000 + length)[None], torch.ones(1, length, dtype=torch.long)


def photos():
    """The two that come with scikit-learn."""
    package = Path(importlib.util.find_spec("sklearn").origin).parent
    return sorted((package / "datasets/images").glob("*.jpg"))


def crops(size, count=8):
    """For calibration, from 0 to 1."""
    from PIL import Image

    for number in range(count):
        image = Image.open(photos()[number % 2]).crop((number * 20, 0, 427 + number * 20, 427))
        pixels = np.asarray(image.resize((size, size)), np.float32) / 255
        yield torch.from_numpy(pixels).permute(2, 0, 1)[None].contiguous()


def normalised():
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return [(crop - mean) / deviation for crop in crops(224)]


def changed(module):
    """With noise on the weights of its middle layer, a quarter as large as they are."""
    layers = [m for m in module.modules() if type(m).__name__ in ("Linear", "Conv1D", "Conv2d")]
    weight = layers[len(layers) // 2].weight.detach()
    noise = torch.randn(weight.shape, generator=torch.Generator().manual_seed(0))
    weight += noise * weight.std() / 4
    return module


def yolo():
    detector = torch.load("yolo.pt", weights_only=False)["model"].float().eval()
    return detector, (next(crops(320)),)


def changed_yolo():
    detector, inputs = yolo()
    return changed(detector), inputs


def yolo_images():
    return list(crops(320, 4))

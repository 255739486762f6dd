"""The models, and the forms in which they are deployed."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import nn

from runparity import Case, Rng, Vector

TEXT = "The quick brown fox jumps over the lazy dog, and then it runs far away."
_CACHE = 8


class Model(NamedTuple):
    """`build` gives a float32 module and its calls."""

    name: str
    build: Callable[[], tuple[nn.Module, list[tuple]]]
    forms: tuple[str, ...]
    is_pretrained: bool = False


class _Residual(nn.Module):
    def __init__(self, inner: int, outer: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(*_unit(inner, outer, 3, stride), *_unit(outer, outer, 3)[:2])
        self.skip = nn.Sequential(*_unit(inner, outer, 1, stride)[:2] if stride > 1 else [])

    def forward(self, x):
        return (self.body(x) + self.skip(x)).relu()


def _unit(inner, outer, kernel, stride=1, groups=1, activation=nn.ReLU):
    conv = nn.Conv2d(inner, outer, kernel, stride, kernel // 2, groups=groups)
    return [conv, nn.BatchNorm2d(outer), activation()]


def _classifier(*body: nn.Module, width: int):
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 40)]
    model, images = nn.Sequential(*body, *head), Rng(1).normal(8, 3, 32, 32)
    # A momentum of None makes the statistics those of these images, as training would.
    for norm in (part for part in model.modules() if isinstance(part, nn.BatchNorm2d)):
        norm.momentum = None
        nn.init.uniform_(norm.weight, 0.5, 1.5)
        nn.init.normal_(norm.bias, std=0.3)
    with torch.no_grad():
        model.train()(images)
    return model.eval(), [(images[:2],)]


def _resnet():
    widths = [(16, 16, 1), (16, 32, 2), (32, 32, 1), (32, 64, 2), (64, 64, 1)]
    return _classifier(*_unit(3, 16, 3), *(_Residual(*each) for each in widths), width=64)


def _mobilenet():
    blocks = [
        nn.Sequential(
            *_unit(inner, 4 * inner, 1, activation=nn.ReLU6),
            *_unit(4 * inner, 4 * inner, 3, stride, 4 * inner, nn.ReLU6),
            *_unit(4 * inner, outer, 1)[:2],
        )
        for inner, outer, stride in [(16, 16, 1), (16, 24, 2), (24, 24, 1), (24, 48, 2)]
    ]
    return _classifier(*_unit(3, 16, 3, activation=nn.ReLU6), *blocks, width=48)


class _Block(nn.Module):
    def __init__(self, width: int, has_cache: bool) -> None:
        super().__init__()
        self.before, self.between = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        for name in ("keys", "values") if has_cache else ():
            self.register_buffer(name, torch.zeros(1, 4, _CACHE, width // 4))

    def forward(self, x, position=None):
        normed, mask = self.before(x), None
        parts = (self.query, self.key, self.value)
        q, k, v = (part(normed).unflatten(-1, (4, -1)).transpose(1, 2) for part in parts)
        if position is not None:
            k, v = self.keys.index_copy_(2, position, k), self.values.index_copy_(2, position, v)
            mask = torch.arange(_CACHE) <= position[:, None]
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, mask)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.down(nn.functional.gelu(self.up(self.between(x))))


class _Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(200, 128)
        self.blocks = nn.ModuleList(_Block(128, True) for _ in range(3))
        self.norm, self.head = nn.LayerNorm(128), nn.Linear(128, 200)

    def forward(self, token, position):
        x = self.embed(token)
        for block in self.blocks:
            x = block(x, position)
        return self.head(self.norm(x))


def _encoder():
    blocks = nn.Sequential(*(_Block(64, False) for _ in range(6)), nn.LayerNorm(64))
    return blocks.eval(), [(Rng(2).normal(1, 24, 64),)]


def _decoder():
    calls = [(torch.tensor([[17 * n + 3]]), torch.tensor([n])) for n in range(4)]
    return _Decoder().eval(), calls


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

    tokens = AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids
    return _Pretrained(head, name, ["input_ids"], **fixed).eval(), [(tokens[:, :16],)]


def _resnet50():
    model = _Pretrained("AutoModelForImageClassification", "microsoft/resnet-50", ["pixel_values"])
    image = nn.functional.interpolate(Rng(3).normal(1, 3, 12, 12), size=64, mode="bicubic")
    return model.eval(), [(image,)]


def _whisper():
    """Two seconds of sound in place of thirty."""
    inputs = ["input_features", "decoder_input_ids"]
    model = _Pretrained("AutoModelForSpeechSeq2Seq", "openai/whisper-tiny", inputs, use_cache=False)
    encoder = model.model.model.encoder
    encoder.config.max_source_positions = 100
    encoder.embed_positions = nn.Embedding.from_pretrained(encoder.embed_positions.weight[:100])
    sound = Rng(4).uniform(1, 80, 200, low=-1.0, high=1.0)
    return model.eval(), [(sound, torch.tensor([[50258, 50259, 50359, 50363]]))]


_FLOATS = ("float32", "float16", "bfloat16")
MODELS = [
    Model("resnet", _resnet, (*_FLOATS, "pt2e-static")),
    Model("mobilenet", _mobilenet, (*_FLOATS, "pt2e-static")),
    Model("encoder", _encoder, (*_FLOATS, "pt2e-static", "pt2e-dynamic", "8da8w", "8da4w")),
    Model("decoder", _decoder, (*_FLOATS, "8da8w", "8da4w")),
    Model(
        "minilm",
        lambda: _language("AutoModel", "sentence-transformers/all-MiniLM-L6-v2"),
        (*_FLOATS, "pt2e-dynamic", "8da8w"),
        True,
    ),
    Model(
        "distilgpt2",
        lambda: _language("AutoModelForCausalLM", "distilbert/distilgpt2", use_cache=False),
        _FLOATS,
        True,
    ),
    Model("resnet-50", _resnet50, (*_FLOATS, "pt2e-static"), True),
    Model("whisper-tiny", _whisper, (*_FLOATS, "8da8w"), True),
]


def deployed(model: Model, form: str) -> Case:
    """Seed torch first: the models that are not pretrained draw their weights."""
    module, calls = model.build()
    if form in _FLOATS:
        dtype = getattr(torch, form)
        calls = [tuple(x.to(dtype) if x.is_floating_point() else x for x in c) for c in calls]
        module = module.to(dtype)
    elif form.startswith("pt2e"):
        module = _pt2e(module, calls[0], is_dynamic=form == "pt2e-dynamic")
    else:
        module = _torchao(module, bits=int(form[3]))
    return Case(module, [Vector("ordinary", calls=calls)])


def _pt2e(module: nn.Module, inputs: tuple, is_dynamic: bool) -> nn.Module:
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    config = xnnpack.get_symmetric_quantization_config(is_per_channel=True, is_dynamic=is_dynamic)
    quantiser = xnnpack.XNNPACKQuantizer()
    if is_dynamic:
        quantiser.set_operator_type(torch.ops.aten.linear.default, config)
        # It would turn BERT's indices into floats.
        quantiser.transform_for_annotation = lambda module: module
    else:
        quantiser.set_global(config)
    observed = prepare_pt2e(torch.export.export(module, inputs).module(), quantiser)
    observed(*inputs)
    return convert_pt2e(observed)


def _torchao(module: nn.Module, bits: int) -> nn.Module:
    from torchao import quantization

    granularity = quantization.PerGroup(32) if bits == 4 else quantization.PerAxis(0)
    config = quantization.Int8DynamicActivationIntxWeightConfig(
        weight_dtype=getattr(torch, f"int{bits}"), weight_granularity=granularity
    )
    module = copy.deepcopy(module)
    quantization.quantize_(module, config)
    return module

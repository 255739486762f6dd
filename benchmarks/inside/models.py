"""Public models with their own weights. Each function gives a module and a few calls of it."""

import re

import torch
from torch import nn

_TEXTS = (
    "In 1969, two men walked on the Moon while a third waited for them in orbit, and the whole "
    "world watched on television as they planted a flag in the grey dust.",
    "The quick brown fox jumps over the lazy dog, and then it runs far away into the woods, where "
    "nobody has seen it since the first snow of last winter.",
    "Interest rates rose again on Tuesday, as the central bank tried to slow the prices of food "
    "and fuel, which have doubled in less than three years.",
)
_TOKENS = 24


class _Outputs(nn.Module):
    def __init__(self, model, outputs, **fixed):
        super().__init__()
        self.model, self.outputs, self.fixed = model, outputs, fixed

    def forward(self, x):
        result = self.model(x, **self.fixed)
        return tuple(result[name] for name in self.outputs)


def _photos(size):
    """Crops of the two photographs that scikit-learn ships."""
    from sklearn.datasets import load_sample_images

    photos = [torch.tensor(each).permute(2, 0, 1) / 255 for each in load_sample_images().images]
    crops = [photo[None, :, :, left : left + 427] for left in (0, 200) for photo in photos]
    return [((nn.functional.interpolate(c, size, mode="area") - 0.45) / 0.225,) for c in crops]


def _hub(head, name, **options):
    import transformers

    return getattr(transformers, head).from_pretrained(name, dtype=torch.float32, **options)


def _weights(name):
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    return load_file(hf_hub_download(name, "model.safetensors"))


def _language(head, name, output, **fixed):
    from transformers import AutoTokenizer

    tokeniser = AutoTokenizer.from_pretrained(name)
    calls = [(tokeniser(text, return_tensors="pt").input_ids[:, :_TOKENS],) for text in _TEXTS]
    return _Outputs(_hub(head, name, attn_implementation="eager"), [output], **fixed).eval(), calls


def minilm():
    return _language("AutoModel", "sentence-transformers/all-MiniLM-L6-v2", "last_hidden_state")


def distilgpt2():
    # Without a mask it looks for packed texts, with an operator that torch.onnx cannot trace.
    fixed = {"use_cache": False, "attention_mask": torch.ones(1, _TOKENS, dtype=torch.long)}
    return _language("AutoModelForCausalLM", "distilbert/distilgpt2", "logits", **fixed)


def resnet():
    model = _hub("AutoModelForImageClassification", "microsoft/resnet-18")
    return _Outputs(model, ["logits"]).eval(), _photos(224)


def swin():
    model = _hub("AutoModelForImageClassification", "microsoft/swin-tiny-patch4-window7-224")
    return _Outputs(model, ["logits"]).eval(), _photos(224)


def detr():
    """With the ResNet-50 of transformers in place of timm's, which needs torchvision."""
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    backbone = ResNetConfig(out_features=["stage4"])
    config = DetrConfig(backbone_config=backbone, num_labels=91, attn_implementation="eager")
    weights = {_as_transformers(k): v for k, v in _weights("facebook/detr-resnet-50").items()}
    model, loading = DetrForObjectDetection.from_pretrained(
        None, config=config, state_dict=weights, output_loading_info=True
    )
    assert not loading["missing_keys"], loading["missing_keys"]
    return _Outputs(model, ["logits", "pred_boxes"]).eval(), _photos(256)


def _as_transformers(key):
    for old, new in (
        (r"model\.conv1\.", "model.embedder.embedder.convolution."),
        (r"model\.bn1\.", "model.embedder.embedder.normalization."),
        (r"\.layer(\d)\.", lambda m: f".encoder.stages.{int(m[1]) - 1}.layers."),
        (r"\.conv(\d)\.", lambda m: f".layer.{int(m[1]) - 1}.convolution."),
        (r"\.bn(\d)\.", lambda m: f".layer.{int(m[1]) - 1}.normalization."),
        (r"downsample\.0", "shortcut.convolution"),
        (r"downsample\.1", "shortcut.normalization"),
    ):
        key = re.sub(old, new, key)
    return key


class _Block(nn.Module):
    """Of MobileNetV2, under timm's names."""

    def __init__(self, given, width, stride, expansion):
        super().__init__()
        inner, self.is_residual = given * expansion, stride == 1 and given == width
        convolutions = {
            **({"conv_pw": (given, inner, 1)} if expansion > 1 else {}),
            "conv_dw": (inner, inner, 3, stride, 1, 1, inner),
            "conv_pwl" if expansion > 1 else "conv_pw": (inner, width, 1),
        }
        for number, (name, settings) in enumerate(convolutions.items(), 1):
            self.add_module(name, nn.Conv2d(*settings, bias=False))
            self.add_module(f"bn{number}", nn.BatchNorm2d(settings[1]))
            if number < len(convolutions):
                self.add_module(f"act{number}", nn.ReLU6())

    def forward(self, x):
        y = x
        for child in self.children():
            y = child(y)
        return x + y if self.is_residual else y


def mobilenet():
    plan = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1)]
    blocks, given = nn.Sequential(), 32
    for expansion, width, count, stride in [*plan, (6, 160, 3, 2), (6, 320, 1, 1)]:
        rest = (_Block(width, width, 1, expansion) for _ in range(count - 1))
        blocks.append(nn.Sequential(_Block(given, width, stride, expansion), *rest))
        given = width
    model = nn.Sequential()
    for name, module in {
        "conv_stem": nn.Conv2d(3, 32, 3, 2, 1, bias=False),
        "bn1": nn.BatchNorm2d(32),
        "act1": nn.ReLU6(),
        "blocks": blocks,
        "conv_head": nn.Conv2d(320, 1280, 1, bias=False),
        "bn2": nn.BatchNorm2d(1280),
        "act2": nn.ReLU6(),
        "pool": nn.AdaptiveAvgPool2d(1),
        "flatten": nn.Flatten(),
        "classifier": nn.Linear(1280, 1000),
    }.items():
        model.add_module(name, module)
    model.load_state_dict(_weights("timm/mobilenetv2_100.ra_in1k"))
    return model.eval(), _photos(224)


MODELS = {each.__name__: each for each in (resnet, mobilenet, minilm, distilgpt2, detr, swin)}

"""The models, and the forms in which they are deployed."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import nn
from torch.utils._pytree import tree_map

from runparity import Case, Vector

from . import convolutional, pretrained, sequential


class Model(NamedTuple):
    """`build` gives a float32 module, and the calls of each vector."""

    name: str
    build: Callable[[], tuple[nn.Module, list[list[tuple]]]]
    forms: tuple[str, ...]
    is_pretrained: bool = False


_FLOATS = ("float32", "float16", "bfloat16")
# For the large models. On a CPU, float16 takes several times as long.
_FAST_FLOATS = ("float32", "bfloat16")
MODELS = [
    Model("resnet", convolutional.resnet, (*_FLOATS, "pt2e-static")),
    Model("mobilenet", convolutional.mobilenet, (*_FLOATS, "pt2e-static")),
    Model("detector", convolutional.detector, _FLOATS),
    Model("vocoder", convolutional.vocoder, _FLOATS),
    Model(
        "encoder", sequential.encoder, (*_FLOATS, "pt2e-static", "pt2e-dynamic", "8da8w", "8da4w")
    ),
    Model("decoder", sequential.decoder, (*_FLOATS, "8da8w", "8da4w")),
    Model("experts", sequential.mixture_of_experts, _FLOATS),
    Model("state-space", sequential.state_space, _FLOATS),
    Model("minilm", pretrained.minilm, (*_FLOATS, "pt2e-dynamic", "8da8w"), True),
    Model("distilgpt2", pretrained.distilgpt2, _FAST_FLOATS, True),
    Model("resnet-50", pretrained.resnet50, (*_FAST_FLOATS, "pt2e-static"), True),
    Model("whisper-tiny", pretrained.short_whisper, _FLOATS, True),
    Model("whisper-silence", pretrained.whisper_on_silence, ("float32",), True),
]


def deployed(model: Model, form: str) -> Case:
    """Seed torch first: the models that are not pretrained draw their weights."""
    module, vectors = model.build()
    if form in _FLOATS:
        dtype = getattr(torch, form)
        vectors = tree_map(lambda x: x.to(dtype) if x.is_floating_point() else x, vectors)
        module = module.to(dtype)
    elif form.startswith("pt2e"):
        module = _pt2e(
            module, [call for calls in vectors for call in calls], is_dynamic=form == "pt2e-dynamic"
        )
    else:
        module = _torchao(module, bits=int(form[3]))
    return Case(module, [Vector(f"sample{n}", calls=calls) for n, calls in enumerate(vectors, 1)])


def _pt2e(module: nn.Module, calls: list[tuple], is_dynamic: bool) -> nn.Module:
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
    observed = prepare_pt2e(torch.export.export(module, calls[0]).module(), quantiser)
    for call in calls:
        observed(*call)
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

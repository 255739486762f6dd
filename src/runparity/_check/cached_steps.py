"""A Hugging Face model as the programs that generate with it. A step gives logits and a token."""

import functools
from typing import Any

import torch

from runparity._api.cases import Provenance

_STATE = ("keys", "values", "cumulative_length")


def _with_choice(logits: torch.Tensor) -> list[torch.Tensor]:
    return [logits[:, -1], logits[:, -1].argmax(-1, keepdim=True)]


def _widen_cache(wraps: str, step: Any) -> None:
    for module in step.get_submodule(wraps).modules():
        number, dtypes = getattr(module, "layer_idx", None), {w.dtype for w in module.parameters()}
        # Cross-attention has a number too, and no part in this cache.
        is_causal = getattr(module, "is_causal", True)
        if isinstance(number, int) and dtypes == {torch.float32} and is_causal:
            for held in (step.cache.layers[number].keys, step.cache.layers[number].values):
                held.data = held.float()


def _of_a_step(wraps: str) -> Provenance:
    return Provenance(
        wraps,
        # As transformers exports it. Otherwise the cache's tensors enter the graph twice.
        needs_strict_export=True,
        is_step=True,
        float32_caveat="The cache of an attention that is kept must be in float32 too.",
        after_promotion=functools.partial(_widen_cache, wraps),
    )


class CausalStep(torch.nn.Module):
    """transformers' own wrapper for export."""

    provenance = _of_a_step("cached.model")

    def __init__(self, network: Any, slots: int) -> None:
        from transformers import GenerationConfig, TorchExportableModuleWithStaticCache

        super().__init__()
        network.generation_config = GenerationConfig(use_cache=True, cache_implementation="static")
        self.cached = TorchExportableModuleWithStaticCache(network, 1, slots)
        self.cache = self.cached.static_cache

    def forward(self, input_ids: torch.Tensor, cache_position: torch.Tensor) -> list[torch.Tensor]:
        return _with_choice(self.cached(input_ids=input_ids, cache_position=cache_position))


class Encoder(torch.nn.Module):
    provenance = Provenance("model")

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.model = network

    def forward(self, **inputs: torch.Tensor) -> Any:
        return self.model.get_encoder()(**inputs)[0]


class DecoderStep(torch.nn.Module):
    """A static cache for self-attention, as in transformers' wrapper for encoder-decoders.

    That wrapper is for float32 alone, needs a module named lm_head, and skips T5's last scaling.
    """

    provenance = _of_a_step("model")

    def __init__(self, network: Any, slots: int) -> None:
        from transformers import StaticCache
        from transformers.configuration_utils import get_head_shapes

        super().__init__()
        self.model = network
        self.cache = StaticCache(config=network.config, max_cache_len=slots)
        heads, width = get_head_shapes(network.config.get_text_config(decoder=True))
        self.cache.early_initialization(1, heads, width, network.dtype, network.device)
        for number, layer in enumerate(self.cache.layers):
            for name in _STATE:
                self.register_buffer(f"{name}_{number}", getattr(layer, name), persistent=False)

    def forward(
        self,
        decoder_input_ids: torch.Tensor,
        cache_position: torch.Tensor,
        encoded: torch.Tensor,
        attention_mask: torch.Tensor | None = None,
    ) -> list[torch.Tensor]:
        from transformers import DynamicCache, EncoderDecoderCache
        from transformers.modeling_outputs import BaseModelOutput

        layers: Any = self.cache.layers
        for layer in layers:
            layer.cumulative_length.copy_(cache_position[0])
        result = self.model(
            decoder_input_ids=decoder_input_ids,
            encoder_outputs=BaseModelOutput(encoded),
            attention_mask=attention_mask,
            cache=EncoderDecoderCache(self.cache, DynamicCache(config=self.model.config)),
            use_cache=True,
        )
        return _with_choice(result.logits)

"""hf:NAME with --prompt: prefill and greedy decoding, with a static key-value cache."""

from typing import Any

import torch
from torch.export import Dim

from runparity._api.cases import Previous, Vector
from runparity._base.errors import UsageError, describe_exception
from runparity._check.hub_loading import load_network, load_processor
from runparity._check.model import HALVES, Model


class _Step(torch.nn.Module):
    """transformers' own wrapper for export, reduced to the last logits and their first choice."""

    def __init__(self, network: Any, slots: int) -> None:
        from transformers import GenerationConfig, TorchExportableModuleWithStaticCache

        super().__init__()
        network.generation_config = GenerationConfig(use_cache=True, cache_implementation="static")
        self.cached = TorchExportableModuleWithStaticCache(network, 1, slots)

    def forward(self, input_ids: torch.Tensor, cache_position: torch.Tensor) -> list[torch.Tensor]:
        logits = self.cached(input_ids=input_ids, cache_position=cache_position)[:, -1]
        return [logits, logits.argmax(-1, keepdim=True)]


def load(place: str, dtype: torch.dtype | None, prompt: str, count: int) -> Model:
    network = _language_model(place, dtype)
    tokenizer = load_processor("AutoTokenizer", place)
    ids = tokenizer(prompt, return_tensors="pt", verbose=False).input_ids
    length = ids.shape[1]
    longest = getattr(network.config.get_text_config(), "max_position_embeddings", None)
    if not length or (longest and length + count > longest):
        raise UsageError(
            f"the prompt has {length:,} tokens. Expected at least one, and with the {count:,} to "
            f"generate at most {longest or 'any number'}."
        )
    calls: list[Any] = [(ids, torch.arange(length))]
    calls += [(Previous(1), torch.tensor([length + step])) for step in range(count - 1)]
    # One program serves the prompt and the single tokens after it.
    tokens = Dim.AUTO(max=length)
    settings: dict[str, Any] = {
        "task": "language-model",
        "decode": tokenizer.decode,
        "dynamic_shapes": ({1: tokens}, {0: tokens}) if length > 1 else None,
    }
    if dtype in HALVES:
        wide = _language_model(place, torch.float32)
        settings["unquantised"] = _cached(wide, length + count, place)
    step = _cached(network, length + count, place)
    return Model(step, None, [Vector("prompt", calls=calls)], tuple, dtype, settings=settings)


def _language_model(place: str, dtype: torch.dtype | None) -> Any:
    network, missing = load_network(place, dtype)
    name = type(network).__name__
    if network.config.is_encoder_decoder or not network.can_generate():
        raise UsageError(
            f"hf:{place} is a {name}, and --prompt is for causal language models. Give your "
            "samples as --inputs."
        )
    if missing:
        raise UsageError(
            f"hf:{place} lacks {len(missing)} of the weights of {name}, such as {missing[0]}. "
            "Expected a whole checkpoint that matches its config.json."
        )
    return network


def _cached(network: Any, slots: int, place: str) -> torch.nn.Module:
    try:
        return _Step(network, slots).eval()
    except Exception as error:
        problem = describe_exception(error).partition("\n")[0]
        raise UsageError(
            f"transformers cannot give hf:{place} a static cache: {problem}\nGive your samples "
            "as --inputs, or wrap the model in FILE.py:function."
        ) from None

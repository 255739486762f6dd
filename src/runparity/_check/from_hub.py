"""hf:NAME as a model: one forward pass, with the head that it was saved with."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from runparity._api.cases import Provenance
from runparity._base.errors import UsageError, describe_exception
from runparity._base.tensors import HALF_DTYPES
from runparity._base.text import first_line
from runparity._base.torch_internals import pytree
from runparity._check.hub_inputs import inputs_like, takes
from runparity._check.hub_loading import load_network, require_whole
from runparity._check.media import HubMedia
from runparity._check.model import Model, Tensors, widening

_STATES = ("last_hidden_state", "pooler_output")


class _Outputs(torch.nn.Module):
    """One pass without a cache."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.outputs: list[str] = []
        has_cache = takes(model, "use_cache")
        self.fixed = {"return_dict": True, **({"use_cache": False} if has_cache else {})}

    def forward(self, **inputs: torch.Tensor) -> list[torch.Tensor]:
        result = self.model(**inputs, **self.fixed)
        return [result[name] for name in self.outputs]


def load(place: str, dtype: torch.dtype | None, like: Mapping[str, Any]) -> Model:
    network, missing = load_network(place, dtype)
    slots, examples, shapes = inputs_like(network, place, like.get("inputs", ()))
    module = _Outputs(network)
    results = _results(module, examples[0].calls[0], missing, place)
    module.outputs = list(results)[: like.get("outputs") or None]
    loaded = Model(module, slots, examples, dict, network.dtype)
    loaded.media = HubMedia(place, network, loaded, shapes)
    loaded.settings |= {"task": _task(network, results), "provenance": Provenance("model")}
    if dtype is not None and dtype in HALF_DTYPES:
        wide = _Outputs(load_network(place, torch.float32)[0])
        _fill(wide.model, missing, 0.0)
        wide.outputs = module.outputs
        loaded.settings["unquantised"] = widening(wide, dtype)
    return loaded


def encoder_inputs(network: Any, place: str) -> Model:
    """A model that only says which inputs the encoder takes."""
    slots, examples, _ = inputs_like(network, place, ())
    for example in examples:
        example.calls[0].pop("decoder_input_ids", None)
    slots = [slot for slot in slots if slot.name != "decoder_input_ids"]
    model = Model(network.get_encoder(), slots, examples, dict, network.dtype)
    model.media = HubMedia(place, network, model, {})
    return model


def _results(
    module: _Outputs, example: Tensors, missing: Sequence[str], place: str
) -> dict[str, list[torch.Tensor]]:
    """The outputs to compare. One that depends on a weight which the files lack is left out."""

    def run(filler: float) -> dict[str, list[torch.Tensor]]:
        _fill(module.model, missing, filler)
        try:
            with torch.no_grad():
                result = module.model(**example, **module.fixed)
        except Exception as error:
            problem = first_line(describe_exception(error))
            raise UsageError(
                f"hf:{place} fails in PyTorch on {' and '.join(example)} alone: {problem}\n"
                "Give it as FILE.py:function, with the inputs that it needs."
            ) from None
        found = {name: pytree.tree_leaves(value) for name, value in result.items()}
        return {name: each for name, each in found.items() if all(map(torch.is_tensor, each))}

    tainted = run(math.nan) if missing else {}
    results = run(0.0)
    heads = [name for name in results if "logits" in name or name.startswith("pred")]
    names = heads or [name for name in _STATES if name in results] or list(results)
    kept = [name for name in names if _nans(tainted.get(name, [])) <= _nans(results[name])]
    if kept[:1] != names[:1]:
        require_whole(module.model, missing, place)
    return {name: results[name] for name in kept}


def _nans(tensors: Sequence[torch.Tensor]) -> int:
    return sum(int(tensor.isnan().sum()) for tensor in tensors)


def _fill(network: Any, names: Sequence[str], value: float) -> None:
    state = network.state_dict()
    for name in names:
        if state[name].is_floating_point():
            state[name].fill_(value)


def _task(network: Any, results: dict[str, list[torch.Tensor]]) -> str:
    name, (first, *_) = next(iter(results.items()))
    if name == _STATES[0]:
        return "embedding"
    if "logits" not in name or first.dim() > 3:
        return "any"
    return "classifier" if network.get_output_embeddings() is None else "language-model"

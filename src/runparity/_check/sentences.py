"""What a sentence-transformers model does after its transformer, as its modules.json lists it."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from runparity._base.errors import UsageError

SENTENCE = "sentence_embedding"
_CURE = "Give FILE.py:function, which returns the SentenceTransformer."
# In the order in which the library joins them. Older files have a flag for each.
_FLAGS = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean": "weightedmean_tokens",
    "lasttoken": "lasttoken",
}


class Ending(torch.nn.Module):
    def __init__(self, modes: list[str], later: list[torch.nn.Module]) -> None:
        super().__init__()
        self.modes, self.later = modes, torch.nn.Sequential(*later)

    def forward(self, tokens: Tensor, mask: Tensor | None) -> Tensor:
        kept = torch.ones_like(tokens[..., :1]) if mask is None else mask[..., None].to(tokens)
        pooled: Tensor = self.later(torch.cat([_pool(m, tokens, kept) for m in self.modes], -1))
        return pooled


class Normalize(torch.nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.nn.functional.normalize(x, dim=-1)


def ending_of(place: str, dtype: torch.dtype) -> Ending:
    modes: list[str] = []
    later: list[torch.nn.Module] = []
    for module in _json(place, "modules.json")[1:]:
        kind, folder = module["type"].rpartition(".")[2], module["path"]
        if kind == "Pooling":
            config = _json(place, f"{folder}/config.json")
            flagged = [mode for mode, flag in _FLAGS.items() if config.get(f"pooling_mode_{flag}")]
            named = config.get("pooling_mode") or flagged
            modes = [named] if isinstance(named, str) else list(named)
        elif kind == "Dense":
            later += _dense(place, folder)
        elif kind == "Normalize":
            later.append(Normalize())
        else:
            raise UsageError(f"hf:{place} has a module {kind}, which check does not know. {_CURE}")
    if not modes or not {*modes} <= _FLAGS.keys():
        raise UsageError(f"hf:{place} does not say how it pools its tokens. {_CURE}")
    return Ending(modes, later).to(dtype).eval()


def _pool(mode: str, tokens: Tensor, kept: Tensor) -> Tensor:
    if mode == "cls":
        return tokens[:, 0]
    if mode == "max":
        return tokens.masked_fill(kept == 0, -torch.inf).amax(1)
    places = torch.arange(1, tokens.shape[1] + 1)[:, None] * kept
    if mode == "lasttoken":
        return (tokens * (places == places.amax(1, keepdim=True))).sum(1)
    weights = places if mode == "weightedmean" else kept
    count = weights.sum(1).clamp(min=1)
    return (tokens * weights).sum(1) / (count.sqrt() if mode == "mean_sqrt_len_tokens" else count)


def _dense(place: str, folder: str) -> list[torch.nn.Module]:
    config = _json(place, f"{folder}/config.json")
    linear = torch.nn.Linear(config["in_features"], config["out_features"], config["bias"])
    weights = load_file(_file(place, f"{folder}/model.safetensors"))
    linear.load_state_dict({name.removeprefix("linear."): t for name, t in weights.items()})
    # Only one of PyTorch's own, since code from the hub is never run.
    activation = getattr(torch.nn, config["activation_function"].rpartition(".")[2], None)
    if activation is None:
        raise UsageError(f"hf:{place} has an activation of its own. {_CURE}")
    return [linear, activation()]


def _json(place: str, name: str) -> Any:
    return json.loads(_file(place, name).read_bytes())


def _file(place: str, name: str) -> Path:
    from transformers.utils import cached_file

    try:
        return Path(cached_file(place, name))
    except OSError:
        raise UsageError(
            f"the file gives {SENTENCE}, but hf:{place} has no {name}, which would define it. Name "
            f"the sentence-transformers model, or leave it out with --map {SENTENCE}="
        ) from None

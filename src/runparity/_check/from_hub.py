"""hf:NAME as a model: one forward pass, with the head that it was saved with."""

import functools
import math
from collections.abc import Collection, Sequence
from typing import Any

import torch

from runparity._api.cases import Provenance, Vector
from runparity._base.errors import UsageError, describe_exception
from runparity._base.tensors import HALF_DTYPES
from runparity._base.text import first_line
from runparity._base.torch_internals import pytree
from runparity._check.hub_inputs import inputs_like, takes
from runparity._check.hub_loading import load_network, require_whole
from runparity._check.media import HubMedia
from runparity._check.model import Model, Tensors, widening
from runparity._check.request import DECODER, ENCODER, is_decoder
from runparity._check.sentences import SENTENCE, Ending, ending_of
from runparity._files.names import spellings
from runparity._workers.specs import Found

_STATES = ("last_hidden_state", "pooler_output")


class _Outputs(torch.nn.Module):
    """One pass without a cache. Of an encoder-decoder, a `part` can run alone."""

    def __init__(self, model: Any, part: str = "", ending: Ending | None = None) -> None:
        super().__init__()
        self.model, self.part, self.ending = model, part, ending
        self.outputs: list[str] = []
        has_cache = takes(model, "use_cache") and part != ENCODER
        self.fixed = {"return_dict": True, **({"use_cache": False} if has_cache else {})}

    def forward(self, **inputs: torch.Tensor) -> dict[str, Any]:
        result = self.all_outputs(**inputs)
        return {name: result[name] for name in self.outputs}

    def all_outputs(self, **inputs: Any) -> dict[str, Any]:
        if self.part == DECODER:
            from transformers.modeling_outputs import BaseModelOutput

            inputs["encoder_outputs"] = BaseModelOutput(inputs.pop("encoded"))
        network = self.model.get_encoder() if self.part == ENCODER else self.model
        result = dict(network(**inputs, **self.fixed))
        if self.ending:
            result[SENTENCE] = self.ending(result[_STATES[0]], inputs.get("attention_mask"))
        return result


def load(
    place: str,
    dtype: torch.dtype | None,
    files: Sequence[Found] = (),
    left_out: Collection[str] = (),
) -> Model:
    network, missing = load_network(place, dtype)
    part = _part(network, files)
    given = {port.name for found in files for port in found.outputs or ()} - {*left_out}
    if files and _STATES[0] in given and "logits" not in given and not part:
        # The file was made for the model without its head.
        network, missing = _without_head(network, missing)
    ending = ending_of(place, network.dtype) if SENTENCE in given else None
    slots, examples, shapes = inputs_like(network, place, files, part)
    module = _Outputs(network, part, ending)
    loaded = Model(module, slots, examples, dict, network.dtype)
    loaded.media = HubMedia(place, network, loaded, shapes, examples[0].calls[0], bool(files))
    if part == DECODER:
        loaded.arrange = functools.partial(_encoded, network)
        loaded.examples = [_with_inputs(v, loaded.arrange(v.calls[0])) for v in examples]
        loaded.note("it reads what PyTorch's encoder gives")
    results = _results(module, loaded.examples[0].calls[0], missing, place, given)
    module.outputs = list(results)
    loaded.settings |= {"task": _task(network, results), "provenance": Provenance("model")}
    if dtype is not None and dtype in HALF_DTYPES and not files:
        wide = _Outputs(load_network(place, torch.float32)[0])
        _fill(wide.model, missing, 0.0)
        wide.outputs = module.outputs
        loaded.settings["unquantised"] = widening(wide, dtype)
    return loaded


def _part(network: Any, files: Sequence[Found]) -> str:
    if not (files and network.config.is_encoder_decoder and takes(network, "decoder_input_ids")):
        return ""
    if is_decoder(files[0]):
        return DECODER
    inputs = [port.name for port in files[0].inputs or ()]
    is_named = network.main_input_name in inputs
    return ENCODER if "decoder_input_ids" not in inputs and (is_named or len(inputs) == 1) else ""


def _without_head(network: Any, missing: Sequence[str]) -> tuple[Any, list[str]]:
    if network.base_model is network:
        return network, list(missing)
    prefix = f"{network.base_model_prefix}."
    return network.base_model, [n.removeprefix(prefix) for n in missing if n.startswith(prefix)]


@torch.no_grad()
def _encoded(network: Any, tensors: Tensors) -> Tensors:
    """The decoder's inputs, from the whole model's."""
    source = {name: t for name, t in tensors.items() if name != "decoder_input_ids"}
    masks = {name: t for name, t in source.items() if name == "attention_mask"}
    encoded = network.get_encoder()(**source)[0]
    return {"decoder_input_ids": tensors["decoder_input_ids"], "encoded": encoded, **masks}


def _with_inputs(vector: Vector, inputs: Tensors) -> Vector:
    return Vector(vector.name, inputs, category=vector.category)


def encoder_inputs(network: Any, place: str) -> Model:
    """A model that only says which inputs the encoder takes."""
    slots, examples, _ = inputs_like(network, place, (), ENCODER)
    model = Model(network.get_encoder(), slots, examples, dict, network.dtype)
    model.media = HubMedia(place, network, model, {}, examples[0].calls[0])
    return model


def _results(
    module: _Outputs, example: Tensors, missing: Sequence[str], place: str, given: set[str]
) -> dict[str, list[torch.Tensor]]:
    """The outputs to compare. One that depends on a weight which the files lack is left out.

    `given` are those that a file has.
    """

    def run(filler: float) -> dict[str, list[torch.Tensor]]:
        _fill(module.model, missing, filler)
        try:
            with torch.no_grad():
                result = module.all_outputs(**example)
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
    if any(name in results for name in given):
        given = {name for each in given for name in spellings(each)}
        names = [name for name in results if name in given]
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
    if name in (_STATES[0], SENTENCE):
        return "embedding"
    if "pred_boxes" in results:
        return "detector"
    if "logits" not in name or first.dim() > 3:
        return "any"
    return "classifier" if network.get_output_embeddings() is None else "language-model"

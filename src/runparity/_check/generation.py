"""hf:NAME with --generate: prefill and greedy decoding, with a static key-value cache."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.export import Dim

from runparity._api.cases import Previous, Vector
from runparity._base.errors import UsageError, describe_exception
from runparity._base.tensors import HALF_DTYPES
from runparity._check import from_hub
from runparity._check.cached_steps import CausalStep, DecoderStep, Encoder
from runparity._check.hub_inputs import end_tokens
from runparity._check.hub_loading import (
    load_config,
    load_network,
    load_processor,
    quietly,
    require_whole,
)
from runparity._check.inputs import vectors_from
from runparity._check.model import Model, Tensors, widening
from runparity._check.request import Request
from runparity._check.samples import Samples

_MOST_SAMPLES = 16


def parts_of(place: str) -> list[str]:
    """transformers exports an encoder-decoder as two programs."""
    return ["encoder", "decoder"] if load_config(place).is_encoder_decoder else []


def load(request: Request, dtype: torch.dtype | None, part: str) -> Model:
    place = request.source.place
    network = _language_model(place, dtype)
    wide = _language_model(place, torch.float32) if dtype in HALF_DTYPES else None
    if part == "encoder":
        return _encoder(request, network, wide)
    tokenizer = load_processor("AutoTokenizer", place)
    if part == "decoder":
        return _decoder(request, network, wide, tokenizer)
    if request.inputs or not request.prompt:
        raise UsageError(f'hf:{place} continues a text. Give --prompt "TEXT", and no --inputs.')
    ids = tokenizer(request.prompt, return_tensors="pt", verbose=False).input_ids
    _require_room(network, ids.shape[1], request.generate)
    vector = Vector("prompt", calls=_calls(ids, request.generate))
    return _stepping(CausalStep, request, network, wide, [vector], tokenizer)


def _encoder(request: Request, network: Any, wide: Any) -> Model:
    model = Model(Encoder(network), None, [], dict, network.dtype, has_gates=False)
    model.examples = [Vector(*sample) for sample in _sources(request, network, model.notes)]
    model.settings |= {"task": "embedding", "provenance": Encoder.provenance}
    model.settings["unquantised"] = wide and widening(Encoder(wide), network.dtype)
    return model


@torch.no_grad()
def _decoder(request: Request, network: Any, wide: Any, tokenizer: Any) -> Model:
    notes = ["it reads what PyTorch's encoder gives. The runtime's encoder has a row of its own"]
    vectors = []
    for name, given in _sources(request, network, notes):
        with quietly():
            # Whisper begins with the language that it hears, and its task.
            forced = network.generation_config.forced_bos_token_id is not None
            opening = {
                "max_new_tokens": 1 + forced,
                "num_beams": 1,
                "return_dict_in_generate": True,
            }
            ids = network.generate(**given, **opening).sequences[:, :-1]
        _require_room(network, ids.shape[1], request.generate)
        context = [Encoder(network)(**given), *(t for n, t in given.items() if "mask" in n)]
        step = _cached(DecoderStep, network, ids.shape[1] + request.generate, request)
        count = _length(step, ids, context, request.generate, end_tokens(network))
        vectors.append(Vector(name, calls=_calls(ids, count, *context)))
    model = _stepping(DecoderStep, request, network, wide, vectors, tokenizer)
    model.notes += notes
    return model


def _sources(request: Request, network: Any, notes: list[str]) -> Iterator[tuple[str, Tensors]]:
    """What the encoder reads, by sample."""
    place, is_text = request.source.place, network.main_input_name == "input_ids"
    if bool(request.prompt) == bool(request.inputs) or (request.prompt and not is_text):
        cure = 'either --prompt "TEXT" or --inputs' if is_text else "--inputs, and no --prompt"
        raise UsageError(f"hf:{place} has an encoder. To generate, give {cure}.")
    if request.prompt:
        ids = load_processor("AutoTokenizer", place)(request.prompt, return_tensors="pt").input_ids
        yield "prompt", {"input_ids": ids}
        return
    model = from_hub.encoder_inputs(network, place)
    for number, vector in enumerate(vectors_from(Samples(request.inputs, model), model)):
        if number == _MOST_SAMPLES:
            raise UsageError(
                f"--generate takes up to {_MOST_SAMPLES} samples. Give fewer, or leave it out."
            )
        yield vector.name, vector.calls[0]
    notes += model.notes


def _calls(ids: torch.Tensor, count: int, *context: torch.Tensor) -> list[Any]:
    length = ids.shape[1]
    later = [(Previous(1), torch.tensor([length + step]), *context) for step in range(count - 1)]
    return [(ids, torch.arange(length), *context), *later]


def _length(step: Any, ids: torch.Tensor, context: list[Any], most: int, ends: list[int]) -> int:
    """How many tokens PyTorch writes, with its end token."""
    token = ids
    for count, (_, positions, *_) in enumerate(_calls(ids, most), 1):
        if (token := step(token, positions, *context)[1]).item() in ends:
            return count
    return most


def _stepping(
    kind: Any, request: Request, network: Any, wide: Any, vectors: list[Vector], tokenizer: Any
) -> Model:
    ids, _, *context = vectors[0].calls[0]
    length = ids.shape[1]
    slots = length + request.generate
    # One program serves the prompt and the single tokens after it.
    tokens = Dim.AUTO(max=length)
    shapes = ({1: tokens}, {0: tokens}, *[None] * len(context))
    settings: dict[str, Any] = {
        "task": "language-model",
        "provenance": kind.provenance,
        "decode": tokenizer.decode,
        "dynamic_shapes": shapes if length > 1 else None,
        "unquantised": wide and widening(_cached(kind, wide, slots, request), network.dtype),
    }
    step = _cached(kind, network, slots, request)
    return Model(step, None, vectors, tuple, network.dtype, settings=settings)


def _require_room(network: Any, length: int, count: int) -> None:
    config = network.config.get_text_config(decoder=True)
    limits = (getattr(config, n, None) for n in ("max_target_positions", "max_position_embeddings"))
    longest = next(filter(None, limits), None)
    if not length:
        raise UsageError("the prompt has no tokens. Give some text.")
    if longest and length + count > longest:
        cure = (
            f"--generate {longest - length:,} or less" if length < longest else "a shorter prompt"
        )
        raise UsageError(
            f"the model has {longest:,} positions, and begins with {length:,} of them. Give {cure}."
        )


def _language_model(place: str, dtype: torch.dtype | None) -> Any:
    network, missing = load_network(place, dtype)
    if not network.can_generate():
        raise UsageError(
            f"hf:{place} is a {type(network).__name__}, which writes no text. Give your samples "
            "as --inputs, without --prompt or --generate."
        )
    require_whole(network, missing, place)
    return network


def _cached(kind: Any, network: Any, slots: int, request: Request) -> torch.nn.Module:
    try:
        step: torch.nn.Module = kind(network, slots).eval()
    except Exception as error:
        problem = describe_exception(error).partition("\n")[0]
        raise UsageError(
            f"transformers cannot give {request.source} a static cache: {problem}\nGive your "
            "samples as --inputs without --generate, or wrap the model in FILE.py:function."
        ) from None
    return step

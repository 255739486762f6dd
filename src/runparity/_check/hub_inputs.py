"""What a Hugging Face model takes, and inputs drawn for it."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from runparity._api.cases import Vector
from runparity._api.rng import Rng
from runparity._base.errors import UsageError
from runparity._cases.flatten import parameters_of
from runparity._check.hub_loading import load_processor
from runparity._check.inputs import padding_of
from runparity._check.model import Size, Slot, Tensors
from runparity._check.request import DECODER, ENCODER
from runparity._files.names import past_of, spellings
from runparity._workers.specs import Found

TOKENS = 16
DECODER_TOKENS = 4
IMAGE_SIZE = 224
_BATCH = Size("batch")
_CHANNELS = (1, 3)

Shapes = Mapping[str, Sequence[int | None]]
_Inputs = tuple[list[Slot], list[Vector]]


def inputs_like(
    network: Any, place: str, files: Sequence[Found], part: str = ""
) -> tuple[list[Slot], list[Vector], Shapes]:
    """Only those that the files ask for, in the sizes that they fix."""
    slots, _ = _inputs(network, place, {})
    slots = [slot for slot in slots if part != ENCODER or slot.name != "decoder_input_ids"]
    told = [_shapes_by_slot(found, slots, part) for found in files if found.inputs]
    shapes = {name: shape for each in told for name, shape in each.items() if any(shape[1:])}
    taken = {slot.name for slot in slots if not (told and slot.optional)}
    taken |= {name for name in (told[0] if told else ()) if all(name in each for each in told)}
    slots, examples = _inputs(network, place, shapes)
    slots = [slot for slot in slots if slot.name in taken]
    for example in examples:
        given = example.calls[0]
        # All that is not drawn is token_type_ids.
        drawn = {s.name: given.get(s.name, given[slots[0].name] * 0) for s in slots}
        example.calls[0] = drawn if files else {n: t for n, t in drawn.items() if n in given}
        example.counted = padding_of(drawn) if files else None
    # Without a mask, a padded text is just another one.
    return slots, examples if "attention_mask" in taken else examples[:1], shapes


def _shapes_by_slot(found: Found, slots: Sequence[Slot], part: str) -> dict[str, list[int | None]]:
    """By name, or else the inputs that the model needs most. Channels come first."""
    ports = [port for port in found.inputs or () if not past_of(port.name)]
    own = {slot.name for slot in slots}
    if part == DECODER:
        own -= {"input_ids"}
    names = [next((name for name in spellings(p.name) if name in own), "") for p in ports]
    if not any(names):
        ports = [port for port in ports if len(port.shape or "..") > 1]
        wanted = sorted(slots, key=lambda slot: slot.optional)[: len(ports)]
        names = [slot.name for slot in slots if slot in wanted]
    shapes = {}
    for name, port in zip(names, ports, strict=False):
        shape = list(port.shapes[0] if port.shapes else port.shape or ())
        is_last = len(shape) == 4 and shape[3] in _CHANNELS and shape[1] not in _CHANNELS
        shapes[name] = [shape[0], shape[3], *shape[1:3]] if is_last else shape
    # One that remembers gets a text of any length, in pieces.
    return {name: [] for name in shapes} if found.is_stateful else shapes


def fixed_size(shapes: Shapes, name: str, axis: int) -> int | None:
    return next(iter(shapes.get(name, ())[axis:]), None)


def _inputs(network: Any, place: str, shapes: Shapes) -> _Inputs:
    rng, main = Rng(), network.main_input_name
    if main == "input_ids":
        slots, examples = _text(network, rng, fixed_size(shapes, main, 1))
    elif main == "pixel_values":
        slots, examples = _image(network, rng, [fixed_size(shapes, main, axis) for axis in (2, 3)])
    elif main in ("input_features", "input_values"):
        slots, examples = _sound(network, rng, place)
    else:
        raise UsageError(
            f"hf:{place} takes {main}. Expected a model of text, images or sound. Give any other "
            "as FILE.py:function."
        )
    if network.config.is_encoder_decoder and takes(network, "decoder_input_ids"):
        slot, ids = _decoder(network, rng, fixed_size(shapes, "decoder_input_ids", 1))
        slots.append(slot)
        for example in examples:
            example.calls[0][slot.name] = ids
    return slots, examples


def takes(network: Any, name: str) -> bool:
    return any(parameter.name == name for parameter in parameters_of(network))


def end_tokens(network: Any) -> list[int]:
    """A config names one, several or none."""
    for settings in (getattr(network, "generation_config", None), network.config):
        if (ends := getattr(settings, "eos_token_id", None)) is not None:
            return [ends] if isinstance(ends, int) else list(ends)
    return []


def _longest(config: Any, *names: str) -> int | None:
    found = (getattr(config, name, None) for name in (*names, "max_position_embeddings"))
    return next((size for size in found if size and size > 0), None)


def _text(network: Any, rng: Rng, tokens: int | None) -> _Inputs:
    config = network.config.get_text_config()
    longest = _longest(config)
    shape = (_BATCH, Size("tokens", 1, longest))
    slots = [
        Slot("input_ids", torch.int64, shape, choices=config.vocab_size),
        Slot("attention_mask", torch.int64, shape, optional=True, choices=2),
    ]
    if takes(network, "token_type_ids"):
        types = getattr(config, "type_vocab_size", None)
        slots.append(Slot("token_type_ids", torch.int64, shape, optional=True, choices=types))
    # Some encoders count their positions from 2.
    count = tokens or (max(1, min(TOKENS, longest - 2)) if longest else TOKENS)

    def sentence(length: int) -> Tensors:
        mask = (torch.arange(count) < length).long()[None]
        ids = rng.integers(1, count, high=config.vocab_size)
        return {"input_ids": ids, "attention_mask": mask}

    padded = Vector("padded", sentence((count + 1) // 2), category="boundary")
    return slots, [Vector("ordinary", sentence(count)), padded]


def _image(network: Any, rng: Rng, fixed: Sequence[int | None]) -> _Inputs:
    config = getattr(network.config, "encoder", network.config)
    size = getattr(config, "image_size", None) or IMAGE_SIZE
    size = (size, size) if isinstance(size, int) else size
    size = [given or usual for given, usual in zip(fixed, size, strict=False)]
    channels = getattr(config, "num_channels", 3)
    slot = Slot("pixel_values", network.dtype, (_BATCH, channels, Size("height"), Size("width")))
    pixels = rng.normal(1, channels, *size, dtype=network.dtype)
    return [slot], [Vector("ordinary", {slot.name: pixels})]


def _sound(network: Any, rng: Rng, place: str) -> _Inputs:
    config, name = network.config, network.main_input_name
    shape: list[int | Size]
    if hasattr(config, "num_mel_bins") and hasattr(config, "max_source_positions"):
        spectrum = (config.num_mel_bins, 2 * config.max_source_positions)
        # Whisper's log-mel features span at most 2.
        drawn = rng.uniform(1, *spectrum, low=-1.0, high=1.0, dtype=network.dtype)
        shape = [_BATCH, *spectrum]
    else:
        extractor = load_processor("AutoFeatureExtractor", place)
        rate = extractor.sampling_rate
        second = rng.uniform(rate, low=-0.5, high=0.5).numpy()
        drawn = extractor(second, sampling_rate=rate, return_tensors="pt")[name].to(network.dtype)
        shape = [_BATCH, *(Size(f"size_{axis}") for axis in range(1, drawn.dim()))]
    return [Slot(name, network.dtype, shape)], [Vector("ordinary", {name: drawn})]


def _decoder(network: Any, rng: Rng, tokens: int | None) -> tuple[Slot, torch.Tensor]:
    config = getattr(network.config, "decoder", network.config)
    longest, words = _longest(config, "max_target_positions"), config.vocab_size
    ids = rng.integers(1, tokens or min(DECODER_TOKENS, longest or DECODER_TOKENS), high=words)
    settings = (getattr(network, "generation_config", None), network.config, config)
    starts = (getattr(each, "decoder_start_token_id", None) for each in settings)
    ids[0, 0] = min(next((start for start in starts if start is not None), 0), words - 1)
    shape = (_BATCH, Size("decoder tokens", 1, longest))
    return Slot("decoder_input_ids", torch.int64, shape, choices=words), ids

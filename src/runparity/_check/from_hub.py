"""hf:NAME as a model: text encoders, causal language models, image classifiers and Whisper."""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

import torch

from runparity._api.cases import Vector
from runparity._api.rng import Rng
from runparity._base.errors import UsageError, describe_exception
from runparity._check.model import HALVES, Model, Size, Slot, Tensors, widening

TOKENS = 16
DECODER_TOKENS = 4
IMAGE_SIZE = 224
_OUTPUTS = ("logits", "start_logits", "end_logits", "last_hidden_state", "pooler_output")
_TEXT_HEADS = ("SEQUENCE_CLASSIFICATION", "TOKEN_CLASSIFICATION", "QUESTION_ANSWERING")
_BATCH = Size("batch")
_MAX_PROBLEM = 300

_Inputs = tuple[list[Slot], list[Vector]]


class _Outputs(torch.nn.Module):
    """One pass without a cache, which gives the logits or else the last states."""

    def __init__(self, model: Any, outputs: list[str]) -> None:
        super().__init__()
        self.model, self.outputs = model, outputs
        has_cache = "use_cache" in inspect.signature(model.forward).parameters
        self.fixed = {"return_dict": True, **({"use_cache": False} if has_cache else {})}

    def forward(self, **inputs: torch.Tensor) -> list[torch.Tensor]:
        result = self.model(**inputs, **self.fixed)
        return [result[name] for name in self.outputs if name in result]


def load(place: str, dtype: torch.dtype | None) -> Model:
    try:
        import transformers
    except ImportError:
        raise UsageError("hf:NAME needs transformers. Run: pip install 'runparity[hf]'") from None
    with _reading(place):
        config = transformers.AutoConfig.from_pretrained(place, trust_remote_code=False)
    head, inputs = _family(config, place)
    with _reading(place):
        model, report = getattr(transformers, head).from_pretrained(
            place, dtype=dtype or "auto", trust_remote_code=False, output_loading_info=True
        )
    missing = sorted(report["missing_keys"])
    if drawn := [key for key in missing if not key.startswith("pooler.")]:
        raise UsageError(
            f"hf:{place} lacks {len(drawn)} of the weights of {type(model).__name__}, such as "
            f"{drawn[0]}. Expected a whole checkpoint that matches its config.json."
        )
    outputs = [name for name in _OUTPUTS if not (missing and name == "pooler_output")]
    slots, examples = inputs(model, Rng())
    loaded = Model(_Outputs(model.eval(), outputs), slots, examples, dict, model.dtype)
    if dtype is not None and dtype in HALVES:
        wide = load(place, torch.float32).module
        assert isinstance(wide, torch.nn.Module)
        loaded.settings["unquantised"] = widening(wide, dtype)
    return loaded


@contextlib.contextmanager
def _reading(place: str) -> Iterator[None]:
    """The tables and bars of transformers would be printed for every row and worker."""
    from transformers.utils import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except Exception as error:
        problem = describe_exception(error).partition("\n")[0][:_MAX_PROBLEM]
        raise UsageError(
            f"cannot load hf:{place}: {problem}\nExpected a model that the hub serves to you, or "
            "a whole folder from save_pretrained. One with code of its own needs FILE.py:function."
        ) from None
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def _family(config: Any, place: str) -> tuple[str, Any]:
    """The Auto class that loads the model, and the function that describes its inputs."""
    from transformers.models.auto import modeling_auto

    def classes(task: str) -> list[str]:
        found = getattr(modeling_auto, f"MODEL_FOR_{task}_MAPPING_NAMES").get(config.model_type, ())
        return [found] if isinstance(found, str) else list(found)

    def is_saved_for(task: str) -> bool:
        return not set(classes(task)).isdisjoint(config.architectures or ())

    if config.model_type == "whisper":
        return "AutoModelForSpeechSeq2Seq", _speech
    if is_saved_for("IMAGE_CLASSIFICATION"):
        return "AutoModelForImageClassification", _image
    if classes("IMAGE_CLASSIFICATION") and not config.sub_configs:
        return "AutoModel", _image
    if not config.is_encoder_decoder:
        if is_saved_for("CAUSAL_LM"):
            return "AutoModelForCausalLM", _text
        for task in filter(is_saved_for, _TEXT_HEADS):
            return f"AutoModelFor{task.title().replace('_', '')}", _text
        if classes("MASKED_LM") or classes("CAUSAL_LM"):
            return "AutoModel", _text
    raise UsageError(
        f"hf:{place} is a {config.model_type} model. Expected a text encoder, a causal language "
        "model, an image classifier or Whisper. Give any other as FILE.py:function."
    )


def _text(model: Any, rng: Rng) -> _Inputs:
    config = model.config.get_text_config()
    longest = getattr(config, "max_position_embeddings", None)
    longest = longest if longest and longest > 0 else None
    shape = (_BATCH, Size("tokens", 1, longest))
    slots = [
        Slot("input_ids", torch.int64, shape, choices=config.vocab_size),
        Slot("attention_mask", torch.int64, shape, optional=True, choices=2),
    ]
    if "token_type_ids" in inspect.signature(model.forward).parameters:
        types = getattr(config, "type_vocab_size", None)
        slots.append(Slot("token_type_ids", torch.int64, shape, optional=True, choices=types))
    # Some encoders count their positions from 2.
    count = max(1, min(TOKENS, longest - 2)) if longest else TOKENS

    def sentence(length: int) -> Tensors:
        mask = (torch.arange(count) < length).long()[None]
        ids = rng.integers(1, count, high=config.vocab_size)
        return {"input_ids": ids, "attention_mask": mask}

    padded = Vector("padded", sentence((count + 1) // 2), category="boundary")
    return slots, [Vector("ordinary", sentence(count)), padded]


def _image(model: Any, rng: Rng) -> _Inputs:
    config = model.config
    size = getattr(config, "image_size", None) or IMAGE_SIZE
    size = (size, size) if isinstance(size, int) else size
    channels = getattr(config, "num_channels", 3)
    slot = Slot("pixel_values", model.dtype, (_BATCH, channels, Size("height"), Size("width")))
    pixels = rng.normal(1, channels, *size, dtype=model.dtype)
    return [slot], [Vector("ordinary", {slot.name: pixels})]


def _speech(model: Any, rng: Rng) -> _Inputs:
    config = model.config
    spectrum = (config.num_mel_bins, 2 * config.max_source_positions)
    tokens = Size("tokens", 1, config.max_target_positions)
    slots = [
        Slot("input_features", model.dtype, (_BATCH, *spectrum)),
        Slot("decoder_input_ids", torch.int64, (_BATCH, tokens), choices=config.vocab_size),
    ]
    ids = rng.integers(1, min(DECODER_TOKENS, config.max_target_positions), high=config.vocab_size)
    ids[0, 0] = min(config.decoder_start_token_id or 0, config.vocab_size - 1)
    # Whisper's log-mel features span at most 2.
    features = rng.uniform(1, *spectrum, low=-1.0, high=1.0, dtype=model.dtype)
    return slots, [Vector("ordinary", {"input_features": features, "decoder_input_ids": ids})]

"""Loads a Hugging Face model and its processors, by transformers' own metadata."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from runparity._base.errors import UsageError, describe_exception

_MAX_PROBLEM = 400
_CURE = (
    "Expected a model that the hub serves to you, or a whole folder from save_pretrained. "
    "One with code of its own needs FILE.py:function."
)


def load_config(place: str) -> Any:
    try:
        import transformers
    except ImportError:
        raise UsageError(
            "hf:NAME needs the extra hf. Run: pip install transformers pillow scipy soundfile"
        ) from None
    with _reading(f"hf:{place}", _CURE):
        return transformers.AutoConfig.from_pretrained(place, trust_remote_code=False)


def load_network(place: str, dtype: torch.dtype | None) -> tuple[Any, list[str]]:
    """The model with the head that it was saved with, and the weights that its files lack."""
    config = load_config(place)
    import transformers

    with _reading(f"hf:{place}", _CURE):
        # An old checkpoint may name a class that is gone.
        plain = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModel"
        heads = (getattr(transformers, name, None) for name in config.architectures or ())
        saved = (head for head in heads if _is_network(head, transformers.PreTrainedModel))
        head: Any = next(saved, getattr(transformers, plain))
        network, report = head.from_pretrained(
            place, dtype=dtype or "auto", trust_remote_code=False, output_loading_info=True
        )
    return network.eval(), sorted(report["missing_keys"])


def require_whole(network: Any, missing: Sequence[str], place: str) -> None:
    if missing:
        raise UsageError(
            f"hf:{place} lacks {len(missing)} of the weights of {type(network).__name__}, "
            f"such as {missing[0]}. Expected a whole checkpoint that matches its config.json."
        )


def load_processor(kind: str, place: str) -> Any:
    """`kind` names one of transformers' Auto classes."""
    import transformers

    cure = "Save it beside the model with save_pretrained, or give tensors as --inputs."
    with _reading(f"the processor of hf:{place}", cure):
        processor = getattr(transformers, kind).from_pretrained(place, trust_remote_code=False)
    # Without its files, a tokenizer is made up that knows only its special tokens.
    if kind == "AutoTokenizer" and len(processor) <= len(processor.all_special_ids):
        raise UsageError(f"hf:{place} has no tokenizer. {cure}")
    return processor


def _is_network(value: object, base: type) -> bool:
    """A class whose packages are missing is a stand-in, which says so when it is used."""
    return isinstance(value, type) and (issubclass(value, base) or hasattr(value, "_backends"))


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """The tables and bars of transformers would be printed for every row and worker."""
    from transformers.utils import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


@contextlib.contextmanager
def _reading(what: str, cure: str) -> Iterator[None]:
    try:
        with quietly():
            yield
    except ImportError as error:
        said = " ".join(str(error).split())[:_MAX_PROBLEM]
        raise UsageError(f"{what} needs a package that is not installed. {said}") from None
    except Exception as error:
        problem = describe_exception(error).partition("\n")[0][:_MAX_PROBLEM]
        raise UsageError(f"cannot load {what}: {problem}\n{cure}") from None

"""What exporters mean by the names of a file's inputs and outputs."""

import re

TOKENS, MASK, POSITIONS = "input_ids", "attention_mask", "position_ids"
# What an input gets if the model has none for it, in words.
SUPPLIED = {
    POSITIONS: "0, 1, 2, ...",
    "cache_position": "0, 1, 2, ...",
    "beam_idx": "each row's number",
    "token_type_ids": "zeros",
    MASK: "ones",
    "encoder_attention_mask": "ones",
    "pixel_mask": "ones",
    "use_cache_branch": "whether the cache is filled",
}
# The model's other names for what a file calls so.
_SYNONYMS = {
    TOKENS: ("decoder_input_ids",),
    "tokens": (TOKENS,),
    "input_pos": ("cache_position",),
    "encoder_hidden_states": ("encoded",),
    "encoder_attention_mask": (MASK,),
    "token_embeddings": ("last_hidden_state",),
    "last_hidden_state": ("token_embeddings",),
}
_DECORATION = re.compile(r"^serving_default_|:\d+$")
_NUMBERED = re.compile(r"(|.*\d|in|input|out|output|result|identity)")
_PAST = re.compile(r"past(?:_key_values?)?[._](.+)")
_PRESENT = re.compile(r"present(?:_key_values?)?[._](.+)")


def plain(name: str) -> str:
    return _DECORATION.sub("", name).lower().replace(".", "_")


def spellings(name: str) -> tuple[str, ...]:
    return plain(name), *_SYNONYMS.get(plain(name), ())


def is_telling(name: str) -> bool:
    """Whether somebody chose it, and it was not made up by an exporter."""
    return not _NUMBERED.fullmatch(plain(name))


def past_of(name: str) -> str | None:
    """Which part of a key-value cache an input takes."""
    return match[1] if (match := _PAST.fullmatch(plain(name))) else None


def present_of(name: str) -> str | None:
    """Which part of a key-value cache an output gives."""
    return match[1] if (match := _PRESENT.fullmatch(plain(name))) else None

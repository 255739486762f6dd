"""The JSON files of profiles and bundles, which may come from anyone."""

import hashlib
import json
from collections import Counter
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from runparity._base.files import first_problem

MAX_JSON_BYTES = 32 * 2**20

Model = TypeVar("Model", bound=BaseModel)


class Flaw(Exception):
    """Why a bundle or a profile cannot be believed."""


class Document(BaseModel):
    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="strings")


class Extensible(Document):
    """A later release may add fields. `verify` vouches for none that it does not know."""

    model_config = ConfigDict(extra="allow")


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def as_bytes(document: BaseModel) -> bytes:
    return document.model_dump_json(indent=1).encode() + b"\n"


def parse_json(name: str, data: bytes) -> Any:
    if len(data) > MAX_JSON_BYTES:
        raise Flaw(f"{name} is over {MAX_JSON_BYTES // 2**20} MiB.")
    try:
        return json.loads(data, object_pairs_hook=_unambiguous)
    except (ValueError, RecursionError) as error:
        raise Flaw(f"{name} is not JSON: {error}.") from None


def parse(model: type[Model], name: str, data: bytes) -> Model:
    """A model with a `format` reads that one and the earlier ones."""
    content = parse_json(name, data)
    if "format" in model.model_fields and isinstance(content, dict):
        found, known = content.get("format"), model.model_fields["format"].default
        if found not in range(1, known + 1):
            cure = " Upgrade runparity." if isinstance(found, int) and found > known else ""
            raise Flaw(f"{name} has format {found!r}, and this release reads up to {known}.{cure}")
    try:
        return model.model_validate(content)
    except ValidationError as error:
        raise Flaw(f"{name} is damaged: {first_problem(error)}.") from None


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Of two equal keys, one reader would take the first and another the last."""
    if len(table := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} is there twice")
    return table

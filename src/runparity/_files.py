"""Reading the files that people edit, and writing files whole or not at all."""

import codecs
import os
import tomllib
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from runparity._errors import UsageError, unknown

MAX_EDITED_FILE_BYTES = 32 * 2**20


class Table(BaseModel):
    """A table in an edited file. Keys match in any letter case, with - or _; others are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        matched = {}
        for key, value in data.items():
            field = canonical_key(key)
            if field not in cls.model_fields:
                raise ValueError(unknown("key", key, cls.model_fields))
            if field in matched:
                raise ValueError(f"{field!r} is set twice. Keep one.")
            matched[field] = value
        return matched


TableT = TypeVar("TableT", bound=BaseModel)


def canonical_key(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def read_text(path: Path) -> str:
    """Read a file as an editor may have saved it: with a BOM, in UTF-16, with any line ending."""
    try:
        if path.stat().st_size > MAX_EDITED_FILE_BYTES:
            raise UsageError(f"{path} is over {MAX_EDITED_FILE_BYTES // 2**20} MiB. Split it.")
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}. Check the path.") from None
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}. Correct that line.") from None


def validate(model: type[TableT], data: object, source: object) -> TableT:
    """Check data against a model; the error names the source and the place in it."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise UsageError(f"{source}: {first_problem(error)}") from None


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    place = "".join(_place(problem["loc"])).lstrip(".")
    return f"{place}: {message}" if place else message


def _place(location: tuple[int | str, ...]) -> Iterator[str]:
    for part in location:
        yield f" (entry {part + 1})" if isinstance(part, int) else f".{part}"


def write_atomically(path: Path, content: str | bytes) -> None:
    data = content.encode(errors="replace") if isinstance(content, str) else content
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        temporary.write_bytes(data)
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)

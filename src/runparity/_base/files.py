"""Reading the files that people edit, and writing files whole or not at all."""

import errno
import os
import re
import tomllib
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from runparity._base.errors import UsageError, unknown

MAX_EDITED_FILE_BYTES = 32 * 2**20
_OPENING_BYTES = 8192
# As words, since a child process or a gateway passes on only its error's text.
_FULL_DISK = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "No usable temporary directory")


class DiskFull(Exception):
    """The message says what was kept. Exit status 3."""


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
    """Read a file as an editor may have saved it: with or without a BOM, with any line ending."""
    try:
        if path.stat().st_size > MAX_EDITED_FILE_BYTES:
            raise UsageError(f"{path} is over {MAX_EDITED_FILE_BYTES // 2**20} MiB. Split it.")
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None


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


def encoded(content: str | bytes) -> bytes:
    return content.encode(errors="replace") if isinstance(content, str) else content


def write_atomically(path: Path, content: str | bytes) -> None:
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        temporary.write_bytes(encoded(content))
        os.replace(temporary, path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def is_torn(path: Path) -> bool:
    """Whether `write_atomically` left it when it was killed."""
    return bool(re.fullmatch(r"\.[0-9a-f]{32}\.tmp", path.name)) and path.is_file()


def is_plain_file(path: Path) -> bool:
    """Readable, and no link: runparity makes none."""
    return os.path.isfile(path) and not os.path.islink(path) and os.access(path, os.R_OK)


def opening_of(path: Path) -> str:
    if not is_plain_file(path):
        return ""
    with path.open("rb") as file:
        return file.read(_OPENING_BYTES).decode("utf-8-sig", "replace")


def tells_of_full_disk(text: str) -> bool:
    return any(words in text for words in _FULL_DISK)


def full_disk(error: BaseException) -> DiskFull | None:
    """What to tell the user, if a full disk is behind the error."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    for link in chain:
        if isinstance(link, DiskFull):
            return link
    for link in reversed(chain):
        is_full = isinstance(link, OSError) and link.errno in (errno.ENOSPC, errno.EDQUOT)
        if is_full or tells_of_full_disk(str(link)):
            file = getattr(link, "filename", None)
            place = f", so {file} cannot be written" if file else ""
            return DiskFull(f"the disk is full{place}. Free some space, and try again.")
    return None

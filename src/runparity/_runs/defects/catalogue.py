"""The format of a catalogue of defects, and reading the files."""

import functools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from runparity._api.cases import Category
from runparity._api.defects import Severity
from runparity._api.vocabulary import Kind, Status
from runparity._base.dtypes import dtype_name
from runparity._base.errors import UsageError
from runparity._base.files import Table, read_toml, validate
from runparity._base.plugins import data_folder

FORMAT = 1
PROJECT_FOLDER = Path("references/defects")


def _words(value: Any) -> Any:
    """A list, or one string with spaces or commas between its words."""
    listed = value.replace(",", " ").split() if isinstance(value, str) else value
    is_text = isinstance(listed, list) and all(isinstance(word, str) for word in listed)
    return [word.strip().lower() for word in listed] if is_text else listed


def _operator(name: str) -> str:
    """`aten.add.Tensor` is `add`."""
    parts = name.removeprefix("torch.").removeprefix("ops.").replace("::", ".").split(".")
    return parts[len(parts) > 1].strip("_")


def _dtype(name: str) -> str:
    try:
        return name if re.search(r"[*?\[]", name) else dtype_name(name)
    except UsageError as error:
        raise ValueError(str(error)) from None


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"it is no regular expression ({error}). Escape its brackets.") from None
    return text


def _calls(text: str) -> str:
    if any(len(call.split()) < 2 for call in text.split(";")):
        raise ValueError('each call needs an operator and a dtype, as in "softmax * after=conv*".')
    return text.lower()


def _id(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", text.strip(), re.ASCII) or text.startswith("new-"):
        raise ValueError("use letters, digits and dashes, as in npu-relu-drops-nan, without new-.")
    return text.strip()


_WORDS = BeforeValidator(_words)
Words = Annotated[list[str], _WORDS]


class Sign(Table):
    """All that it gives must hold of one failing vector. Words may have `*` and `?`."""

    status: Annotated[Status, BeforeValidator(lambda v: str(v).strip().lower())] = "mismatch"
    ops: Annotated[list[Annotated[str, AfterValidator(_operator)]], _WORDS] = Field(
        default_factory=list
    )
    dtypes: Annotated[list[Annotated[str, AfterValidator(_dtype)]], _WORDS] = Field(
        default_factory=list
    )
    arguments: Words = Field(default_factory=list)
    passes: Words = Field(default_factory=list)
    classes: Annotated[list[Category], _WORDS] = Field(default_factory=list)
    kinds: Annotated[list[Kind], _WORDS] = Field(default_factory=list)
    message: Annotated[str, AfterValidator(_pattern)] = ""

    @model_validator(mode="after")
    def _tells_something(self) -> Self:
        if not (self.ops or self.dtypes or self.arguments or self.passes or self.message):
            raise ValueError(
                "it fits every failure. Give it ops, dtypes, arguments, passes or a message."
            )
        return self


class KnownDefect(Table):
    """`check`, `needs`, `script`, `expected` and `actual` are for confirming the example.

    `graphs` and `severity` are for foreseeing it, where its signs would foresee it badly.
    """

    id: Annotated[str, AfterValidator(_id)]
    title: str = Field(min_length=1)
    releases: Words = Field(default_factory=list)
    fixed_in: str = ""
    upstream: str = Field(default="", pattern=r"^(https?://\S+)?$")
    reaches_models: bool = False
    row: str = ""
    example: str = ""
    check: Literal["", "exact", "overwrites", "crash", "error"] = ""
    needs: str = ""
    script: str = ""
    expected: str = ""
    actual: str = ""
    signs: list[Sign] = Field(default_factory=list)
    graphs: list[Annotated[str, AfterValidator(_calls)]] | None = None
    severity: Severity | None = None


class Toolchain(Table):
    """One file. With `delegated`, its defects are not those of a cell that fell back."""

    format: int = FORMAT
    toolchain: str = ""
    runners: Words = Field(min_length=1)
    delegated: bool = False
    about: str = ""
    defect: list[KnownDefect] = Field(default_factory=list)


Catalogue = Sequence[Toolchain]


def load_catalogue(paths: Iterable[Path] = ()) -> Catalogue:
    """Those files and folders, then the project's folder, then the shipped one."""
    shipped = data_folder() / "defects"
    files = []
    for path in [*paths, *filter(Path.is_dir, [PROJECT_FOLDER, shipped])]:
        if not path.exists():
            raise UsageError(f"there is no catalogue of defects {path}. Check the path.")
        files += sorted(path.glob("*.toml")) if path.is_dir() else [path]
    distinct = {file.resolve(): file for file in files if not file.name.startswith(".")}
    return [_read(file, real.stat().st_mtime_ns) for real, file in distinct.items()]


@functools.cache
def _read(file: Path, _modified: int) -> Toolchain:
    data = read_toml(file)
    if isinstance(data.get("format"), int) and data["format"] > FORMAT:
        raise UsageError(f"{file} has the newer format {data['format']}. Upgrade runparity.")
    toolchain = validate(Toolchain, data, file)
    ids = [defect.id for defect in toolchain.defect]
    if twice := next((name for name in ids if ids.count(name) > 1), None):
        raise UsageError(f"{file} has two defects with the id {twice}. Rename one.")
    return toolchain

"""A frozen profile: its manifest, its files, and finding one. Imports no torch."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from runparity._api.cases import Category
from runparity._base.errors import UsageError, unknown
from runparity._base.plugins import data_folder
from runparity._base.sizes import format_size
from runparity._certify.documents import Document, Flaw, parse, sha256
from runparity._graph.documents import StoredGraph
from runparity._judge.policy import Rules

MANIFEST = "profile.json"
INPUTS = "inputs.safetensors"
REFERENCES = "references.safetensors"
FILES = (MANIFEST, INPUTS, REFERENCES)
NAME = r"[a-z0-9][a-z0-9.-]{0,63}"
MAX_ROWS = 2000
MAX_PROFILE_BYTES = 256 * 2**20

_FOLDER = re.compile(rf"({NAME})-v(\d+)")


class Reference(Document):
    """The fields of an `Expected`: those that name a stored tensor, and the others."""

    tensors: dict[str, str]
    fields: dict[str, Any] = Field(default_factory=dict)


class FrozenVector(Document):
    """A call's input is the name of a stored tensor, or the number of an earlier output."""

    name: str
    category: Category
    calls: list[list[str | int]] = Field(min_length=1)
    references: list[list[Reference]]


class FrozenSweep(Document):
    """The row's vectors are classes of a sweep's inputs, of which a call takes `width`."""

    width: int = Field(ge=1)
    possible: int


class FrozenRow(Document):
    """`rules` are set where the profile's author changed the tolerance of this row."""

    suite: str
    source: str
    case: str
    dtype: str
    family: str
    ops: list[str]
    program: StoredGraph
    vectors: list[FrozenVector] = Field(min_length=1)
    rules: Rules | None = None
    sweep: FrozenSweep | None = None

    @property
    def id(self) -> str:
        return f"{self.suite}/{self.case}-{self.dtype}"


class Manifest(Document):
    format: int = 2
    name: str = Field(pattern=f"^{NAME}$")
    version: int
    summary: str
    torch: str
    allows_flushing: bool
    rules: Rules
    digests: dict[str, str]
    strides: dict[str, list[int]]
    rows: list[FrozenRow] = Field(min_length=1, max_length=MAX_ROWS)


@dataclass(frozen=True)
class Profile:
    manifest: Manifest
    files: dict[str, bytes]

    @property
    def label(self) -> str:
        return f"{self.manifest.name}@{self.manifest.version}"

    @property
    def digest(self) -> str:
        """The manifest holds the digests of the tensors, so this covers everything."""
        return sha256(self.files[MANIFEST])

    @property
    def rows(self) -> list[FrozenRow]:
        return self.manifest.rows

    def rules(self, row: FrozenRow) -> Rules:
        return row.rules or self.manifest.rules


def folder_name(name: str, version: int) -> str:
    return f"{name}-v{version}"


def installed_profiles() -> dict[str, Path]:
    """Their folders by NAME@VERSION, each name's newest last."""
    found = [
        (match[1], int(match[2]), file.parent)
        for file in (data_folder() / "profiles").glob(f"*/{MANIFEST}")
        if (match := _FOLDER.fullmatch(file.parent.name))
    ]
    return {f"{name}@{version}": folder for name, version, folder in sorted(found)}


def locate_profile(selector: str) -> Path:
    """An installed NAME or NAME@VERSION, or else a frozen profile's folder."""
    known = installed_profiles()
    known |= {label.partition("@")[0]: folder for label, folder in known.items()}
    if folder := known.get(selector.strip().lower().replace("_", "-")):
        return folder
    path = Path(selector).expanduser()
    path = path.parent if path.name == MANIFEST else path
    if (path / MANIFEST).is_file():
        return path
    if path.is_file() and path.suffix.lower() == ".toml":
        raise UsageError(f"{path} is not frozen yet. Run `runparity profile freeze` on it.")
    if path.exists() or len(path.parts) > 1:
        raise UsageError(f"there is no profile at {path}. Name a folder that holds {MANIFEST}.")
    raise UsageError(f"{unknown('profile', selector, known)} `runparity profile list` shows them.")


def load_profile(folder: Path) -> Profile:
    try:
        if sum((folder / name).stat().st_size for name in FILES) > MAX_PROFILE_BYTES:
            raise UsageError(f"the profile {folder} is over {format_size(MAX_PROFILE_BYTES)}.")
        files = {name: (folder / name).read_bytes() for name in FILES}
        manifest = parse(Manifest, MANIFEST, files[MANIFEST])
        for name in (INPUTS, REFERENCES):
            if manifest.digests.get(name) != sha256(files[name]):
                raise Flaw(f"{name} has changed since it was frozen. Restore it from a copy.")
    except OSError as error:
        raise UsageError(
            f"cannot read {error.filename}: {error.strerror}. Copy the profile's whole folder."
        ) from None
    except Flaw as flaw:
        raise UsageError(f"the profile {folder}: {flaw}") from None
    return Profile(manifest, files)

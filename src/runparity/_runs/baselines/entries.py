"""The format of a baseline file."""

import re
import tomllib
from collections.abc import Container, Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from runparity._api.vocabulary import Kind, Stage, Status
from runparity._base.dtypes import dtype_name, is_dtype
from runparity._base.errors import UsageError
from runparity._base.files import Table, validate

FORMAT = 2
EVERY_VECTOR = "*"


def _word(value: Any) -> Any:
    return value.strip().lower().replace("_", "-") if isinstance(value, str) else value


_ANY_CASE = BeforeValidator(_word)


class Pin(Table):
    """How one vector fails. `error` is the largest finite error; the others count elements.

    An `unstable` failure differs from run to run, so it has at most a status.
    """

    status: Annotated[Status | None, _ANY_CASE] = None
    kind: Annotated[Kind | None, _ANY_CASE] = None
    stage: Annotated[Stage | None, _ANY_CASE] = None
    error: float | None = None
    wrong: int | None = None
    non_finite: int = 0
    unstable: bool = False

    @model_validator(mode="after")
    def _says_how(self) -> Self:
        if self.status is None and not self.unstable:
            raise ValueError('it has no status. Add one, as in status = "mismatch".')
        return self

    @property
    def is_steady_answer(self) -> bool:
        """Whether the program ran, kept to its own tensors, and gave a wrong answer."""
        return self.status == "mismatch" and not self.unstable and self.kind != "overwritten-input"

    @property
    def format(self) -> int:
        """The first format that can hold it."""
        is_new = self.unstable or self.status == "inconclusive" or self.kind == "requirement"
        return 2 if is_new else 1


class Entry(Table):
    """`seen_with`, `defect` and `reason` are not matched. `defect` is an id in a catalogue."""

    cell: str
    platform: str | None = None
    cpu_feature: str | None = None
    seen_with: str = ""
    defect: str = ""
    reason: str = ""
    vectors: dict[str, Pin] = Field(min_length=1)

    @property
    def format(self) -> int:
        """The first format that can hold it."""
        return max(2 if self.defect else 1, *(pin.format for pin in self.vectors.values()))

    def applies_to(self, hardware: Mapping[str, Any]) -> bool:
        if self.platform:
            parts = set(self.platform.strip().lower().replace("macos", "darwin").split("-"))
            if not parts <= set(str(hardware.get("platform", "")).lower().split("-")):
                return False
        if not self.cpu_feature:
            return True
        feature = self.cpu_feature.strip().lower()
        return (feature.lstrip("!") in hardware.get("features", [])) != feature.startswith("!")

    def pin(self, vector: str) -> Pin | None:
        by_lower_name = {name.lower(): pin for name, pin in self.vectors.items()}
        exact = self.vectors.get(vector)
        return exact or by_lower_name.get(vector.lower()) or self.vectors.get(EVERY_VECTOR)


class Solo(Table):
    """A cell that would sink a pack, although no failure says so. It only saves time."""

    cell: str
    reason: str = ""


class BaselineFile(Table):
    format: int = FORMAT
    failure: list[Entry] = Field(default_factory=list)
    solo: list[Solo] = Field(default_factory=list)


def parse_baseline(text: str, source: object) -> BaselineFile:
    try:
        data = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{source} is not valid TOML: {error}. Correct that line.") from None
    if isinstance(data.get("format"), int) and data["format"] > FORMAT:
        raise UsageError(f"{source} has the newer format {data['format']}. Upgrade runparity.")
    return validate(BaselineFile, data, source)


def cell_key(cell_id: str) -> str:
    """The id in one spelling."""
    return "-".join(map(_canonical_dtype, without_release(cell_id).lower().split("-")))


def without_release(cell_id: str) -> str:
    """Versions are recorded, not matched."""
    return re.sub(r"@\d[\w.+!]*$", "", cell_id.strip())


def is_for(written: str, cell_id: str, existing: Container[str]) -> bool:
    """Of two ids with one key: another spelling counts unless it is another cell's own."""
    return written == without_release(cell_id) or written not in existing


def _canonical_dtype(word: str) -> str:
    return dtype_name(word) if is_dtype(word) else word

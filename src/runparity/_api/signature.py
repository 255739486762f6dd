"""What makes two failures the same one. Every command that compares failures asks here."""

import re
from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Protocol, Self

from pydantic import BaseModel, ConfigDict, Field

_CAUSE = re.compile(r"\bSIG[A-Z]+\b|^\w+(?=:)")
_INCIDENTAL = re.compile(
    r"""
    (?P<code> \b(?:status|signal|code|errno|error)[ :=]+-?(?:0x[0-9a-f]{1,4}|\d{1,4})\b )
    | [\w.@+~-]*(?:[/\\][\w.@+~-]+)+                    # A path.
    | \b(?:tmp|temp|runparity-)[\w.-]{6,}               # A temporary name.
    | 0x[0-9a-f]+ | (?<![0-9a-z])[0-9a-f][0-9a-f-]{7,}  # An address or a digest.
    | (?P<dtype> \b(?:b?float|u?int|complex|[su]?i|b?f|fp)\d{1,3}\b )
    | \d+(?:[x,:._ ]+\d+)*
    """,
    re.VERBOSE | re.IGNORECASE,
)
_OPERATOR = re.compile(r"aten(?:::|\.|_)+([a-z]\w*)|\b([a-z]\w*)\.(?:default|[A-Z]\w*)\b")
# Export names values after the inputs and weights, which change as a graph shrinks.
_VALUE = re.compile(r"\b(?:inputs|[pbc]_model)_[\w#]+|_#")
_WORD = re.compile(r"[A-Za-z_]{3,}")
_MAX_WORDING = 600
_WORDED = ("error", "unsupported")
# Releases reword their errors.
_LIKE_WORDS = 0.6


class Result(Protocol):
    """A cell, or one of its vectors."""

    @property
    def status(self) -> str: ...
    @property
    def kind(self) -> str | None: ...
    @property
    def stage(self) -> str | None: ...
    @property
    def message(self) -> str: ...


class Signature(BaseModel):
    """How a cell failed, without what differs between two runs of one failure."""

    model_config = ConfigDict(extra="allow", frozen=True)

    status: str
    kind: str | None = None
    stage: str | None = None
    cause: str = Field(default="", description="A crash's signal, or an error's type.")
    wording: str = Field(default="", description="The headline, without paths and numbers.")
    operators: tuple[str, ...] = Field(default=(), description="Those that the toolchain blames.")
    nodes: tuple[str, ...] = Field(default=(), description="The exported graph's nodes at fault.")

    @classmethod
    def of(
        cls, result: Result, ops: Iterable[str] = (), blamed: Mapping[str, str] | None = None
    ) -> Self:
        """`ops` are the program's operators. `blamed` has the operator of each blamed node."""
        if result.status == "pass":
            return cls(status="pass")
        symptom = {"status": result.status, "kind": result.kind, "stage": result.stage}
        said, blamed = headline(result.message), blamed or {}
        if result.status == "mismatch":
            return cls.model_validate({**symptom, "wording": said * (result.kind == "structure")})
        cause = _CAUSE.search(said) if result.status in ("crash", "error") else None
        named = operators_named(said)
        if result.status in _WORDED:
            named = named or {*map(base_name, ops)} & {*re.findall(r"\w+", said)}
        return cls(
            status=result.status,
            kind=result.kind,
            stage=result.stage,
            cause=cause[0] if cause else "",
            wording=_wording(said),
            operators=tuple(sorted(named or set(map(base_name, blamed.values())))),
            nodes=tuple(blamed),
        )

    @property
    def symptom(self) -> tuple[str, str | None, str | None, str]:
        return self.status, self.kind, self.stage, self.cause

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for the failures of one cause, as far as their words tell."""
        return *self.symptom, self.wording, self.operators

    def equals(self, other: Self) -> bool:
        """The same failure, of the same program on two days."""
        return self._agrees(other) and self.wording == other.wording

    def resembles(self, other: Self) -> bool:
        """The same failure in another release, which may word it otherwise."""
        if not self._agrees(other) or self.status not in _WORDED:
            return self._agrees(other)
        own, theirs = (s.wording.removeprefix(f"{s.cause}:").lower().split() for s in (self, other))
        return SequenceMatcher(None, own, theirs).ratio() >= _LIKE_WORDS

    def is_part_of(self, whole: Self) -> bool:
        """The same failure in a part of the program: it says nothing that the whole did not."""
        if self.symptom != whole.symptom or self.status not in _WORDED:
            return self.symptom == whole.symptom
        own, all_words = (set(_WORD.findall(_VALUE.sub("", s.wording))) for s in (self, whole))
        return own <= all_words and (not whole.operators or {*self.operators} <= {*whole.operators})

    def _agrees(self, other: Self) -> bool:
        is_known = self.operators and other.operators
        return self.symptom == other.symptom and (not is_known or self.operators == other.operators)

    def __str__(self) -> str:
        detail = self.kind or self.cause
        text = f"{self.status} ({detail})" if detail else self.status
        return f"{text} at {self.stage}" if self.stage and not self.kind else text


def headline(message: str) -> str:
    """The first line, with the next if it only leads up to that. The rest is a log."""
    first, _, rest = message.strip().partition("\n")
    if first.rstrip().endswith(":"):
        first += " " + rest.strip().partition("\n")[0]
    return first.strip()


def operators_named(text: str) -> set[str]:
    """The base names of the ATen operators in a toolchain's words."""
    return {base_name(first or second) for first, second in _OPERATOR.findall(text)}


def base_name(operator: str) -> str:
    """`view` for aten.view.default, view_copy and view_."""
    parts = operator.split(".")
    return parts[len(parts) > 1].strip("_").removesuffix("_copy")


@lru_cache(maxsize=4096)
def _wording(said: str) -> str:
    text = _INCIDENTAL.sub(lambda m: m["code"] or m["dtype"] or "#", said[: 4 * _MAX_WORDING])
    return text[:_MAX_WORDING]

"""What makes two failures the same one. Every command that compares failures asks here."""

import re
from collections.abc import Iterable, Iterator, Mapping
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
_VALUE = re.compile(r"\b(?:inputs|[pbc])_[\w#]+|_#")
# The names of inputs and weights, which their author or a release of runparity may change.
_NAME = re.compile(r"inputs_#|[pbc]_[\w#]+")
_OVERLOAD = re.compile(r"\baten(?:::|\.|_)+[\w#]+(?:\.\w+)?")
_TOKEN = re.compile(r"[A-Za-z_][\w#]*")
_EXCEPTIONS = re.compile(r"(?:\w*(?:Error|Exception): *)*")
# What no rewording changes: a status code, a dtype, and the last part of a quoted name.
_FACTS = (
    re.compile(r"\b(?:status|signal|code|errno|error)[ :=]+(-?\d\w*)", re.IGNORECASE),
    re.compile(r"\b(b?float\d+|u?int\d+|complex\d+)\b", re.IGNORECASE),
    re.compile(r"'(?:\w+\.)+([a-z_]+)'"),
)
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
        if not self._agrees(other):
            return False
        if self.wording == other.wording or self.status == "mismatch":
            return True
        for pattern in _FACTS:
            own, theirs = (set(pattern.findall(s.wording.lower())) for s in (self, other))
            if own and theirs and own.isdisjoint(theirs):
                return False
        return self.status not in _WORDED or _is_reworded(self.wording, other.wording)

    def repeats(self, other: Self) -> bool:
        """Likewise, but no word has given way to another, which may be another cause."""
        changes = _changes(self.wording, other.wording) if self.status in _WORDED else []
        return self.resembles(other) and all(names >= min(lengths) for names, *lengths in changes)

    def is_part_of(self, whole: Self) -> bool:
        """The same failure in a part of the program: it says nothing that the whole did not."""
        if self.symptom != whole.symptom or self.status not in _WORDED:
            return self.symptom == whole.symptom
        own, all_words = (set(_WORD.findall(_VALUE.sub("", s.wording))) for s in (self, whole))
        return own <= all_words and (not whole.operators or {*self.operators} <= {*whole.operators})

    def _agrees(self, other: Self) -> bool:
        # Where a message names a node after its operator, the number at its end may change.
        own, theirs = ({re.sub(r"_\d+$", "", name) for name in s.operators} for s in (self, other))
        return self.symptom == other.symptom and (not (own and theirs) or own == theirs)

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


def _is_reworded(one: str, other: str) -> bool:
    """The same exceptions, and most words in common. A value's name stands for any word."""
    rests = [_EXCEPTIONS.sub("", text, count=1) for text in (one, other)]
    if one.removesuffix(rests[0]).split() != other.removesuffix(rests[1]).split():
        return False
    count = sum(len(_TOKEN.findall(rest)) for rest in rests)
    lost = sum(
        own + theirs - 2 * min(names, own, theirs) for names, own, theirs in _changes(*rests)
    )
    return count - lost >= _LIKE_WORDS * count


def _changes(one: str, other: str) -> Iterator[tuple[int, int, int]]:
    """For each stretch that differs: how many names it holds, and its words on either side."""
    # Operators are compared apart, without their overloads.
    own, theirs = (_TOKEN.findall(_OVERLOAD.sub("aten", text.lower())) for text in (one, other))
    for tag, start, end, first, last in SequenceMatcher(None, own, theirs).get_opcodes():
        if tag != "equal":
            sides = own[start:end], theirs[first:last]
            names = max(sum(bool(_NAME.fullmatch(word)) for word in side) for side in sides)
            yield names, end - start, last - first


@lru_cache(maxsize=4096)
def _wording(said: str) -> str:
    text = _INCIDENTAL.sub(lambda m: m["code"] or m["dtype"] or "#", said[: 4 * _MAX_WORDING])
    return text[:_MAX_WORDING]

"""What a column was asked and what it answered, so that a later run can ask the same again."""

from __future__ import annotations

import base64
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from runparity._base.tensors import decode, encode

# Of one transcript's inputs. Larger ones cost more to keep than to make again.
_MOST_BYTES = 2**24


@dataclass
class Execution:
    """`vectors` holds each instance's calls. `answers` is a digest of each one's response."""

    key: str
    recipe: str
    width: int
    registration: dict[str, Any] | None
    vectors: list[list[list[Tensor]]]
    answers: list[str]

    def as_json(self) -> dict[str, Any]:
        vectors = [list(map(_spelled, calls)) for calls in self.vectors]
        return {**vars(self), "vectors": vectors}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Execution:
        vectors = [[_tensors(*call) for call in calls] for calls in fields["vectors"]]
        return cls(**{**fields, "vectors": vectors})


def _spelled(call: list[Tensor]) -> tuple[list[Any], list[str]]:
    layouts, blobs = encode(call)
    return layouts, [base64.b64encode(blob).decode() for blob in blobs]


def _tensors(layouts: list[Any], texts: list[str]) -> list[Tensor]:
    return decode(layouts, (bytearray(base64.b64decode(text)) for text in texts))


@dataclass
class Transcript:
    """It `is_whole` while all that the column did can be done again from the cache."""

    executions: list[Execution] = field(default_factory=list)
    is_whole: bool = True
    _size: int = 0

    def add(self, execution: Execution) -> None:
        self._size += sum(t.nbytes for calls in execution.vectors for call in calls for t in call)
        self.is_whole &= bool(execution.key) and self._size <= _MOST_BYTES
        self.executions = [*self.executions, execution] if self.is_whole else []


class Tape:
    """Holds the transcript that a column's compiler and executor write to, if there is one."""

    transcript: Transcript | None = None

    def spoil(self) -> None:
        if self.transcript:
            self.transcript.is_whole = False

"""What makes two failures the same one."""

import re
from typing import NamedTuple

from runparity._api.records import Cell, Kind, Stage, Status

_SIGNAL_OR_EXCEPTION = re.compile(r"\bSIG[A-Z]+\b|^\w+(?=:)")


class Symptom(NamedTuple):
    """`cause` is a crash's signal, or an error's type of exception."""

    status: Status
    kind: Kind | None = None
    stage: Stage | None = None
    cause: str = ""

    @classmethod
    def of(cls, cell: Cell) -> "Symptom":
        if cell.status == "pass":
            return cls("pass")
        named = _SIGNAL_OR_EXCEPTION.search(cell.message)
        cause = named[0] if named and cell.status in ("crash", "error") else ""
        return cls(cell.status, cell.kind, cell.stage, cause)

    def __str__(self) -> str:
        detail = self.kind or self.cause
        text = f"{self.status} ({detail})" if detail else self.status
        return f"{text} at {self.stage}" if self.stage and not self.kind else text

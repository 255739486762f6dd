"""What the reference hands to the judge."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Expected:
    """The reference for one output of one call. Every field is a tensor, None or JSON."""

    eager: torch.Tensor
    precision: str | None = None
    notes: list[str] = field(default_factory=list)

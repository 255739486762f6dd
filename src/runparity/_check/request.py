"""What `runparity check` was asked, apart from the options of its run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from runparity._check.source import Source


@dataclass
class Request:
    """`like` has the inputs and the count of outputs of an artifact, for a hub's model to match."""

    source: Source
    inputs: Sequence[str] = ()
    require: Sequence[str] = ()
    like: dict[str, Any] = field(default_factory=dict)
    # The rows that an artifact takes at once, if that is fixed.
    batch: int = 0
    prompt: str = ""
    generate: int = 0
    # The programs that generate together, each a row, if there are several.
    parts: Sequence[str] = ()

    def options(self) -> dict[str, Any]:
        """The further keywords of `declare`."""
        given = {k: v for k, v in vars(self).items() if k not in ("source", "inputs")}
        return {name: value for name, value in given.items() if value}

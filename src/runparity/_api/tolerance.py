"""A case's own tolerance."""

import math
from dataclasses import KW_ONLY, dataclass

from runparity._base.errors import UsageError


@dataclass(frozen=True)
class Tolerance:
    """Changes the allowance of one case's floating outputs. Reports show it with its reason.

    `scale` multiplies the allowance that the judge derives (0 removes it), and
    `atol + rtol * |expected|` is added to that.
    """

    reason: str = ""
    _: KW_ONLY
    rtol: float = 0.0
    atol: float = 0.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.reason, str) or not self.reason.strip():
            raise UsageError("a Tolerance needs a reason: Tolerance(reason='...', atol=1e-3).")
        for name in ("rtol", "atol", "scale"):
            value = getattr(self, name)
            is_number = isinstance(value, int | float) and not isinstance(value, bool)
            if not is_number or not 0 <= value < math.inf:
                raise UsageError(f"a Tolerance's {name} is {value!r}. Give a number from 0 up.")

"""What a model is for, and what its user requires of it."""

import re
from typing import NamedTuple, Self

from runparity._base.errors import UsageError, unknown

# The figures that each task gets unasked, where the output has the shape for them.
TASKS = {
    "classifier": ("top1", "top5", "snr"),
    "embedding": ("cosine", "snr"),
    "language-model": ("top1", "kl", "snr"),
    "any": ("top1", "top5", "cosine", "snr"),
}
FIGURES = {
    "top1": "the same first choice",
    "top5": "PyTorch's first choice is among the runtime's five",
    "cosine": "mean cosine similarity",
    "kl": "mean KL divergence, in nats",
    "snr": "signal to noise, in dB",
}
SHARES = ("top1", "top5")
_ALIASES = {"toptoken": "top1", "cos": "cosine"}
_WRITTEN = re.compile(
    r"([a-z][\w -]*?)\s*(>=?|<=?)\s*(-?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(%|db)?"
)


def is_better_lower(figure: str) -> bool:
    return figure == "kl"


class Requirement(NamedTuple):
    figure: str
    relation: str
    bound: float

    @classmethod
    def parse(cls, written: str) -> Self:
        match = _WRITTEN.fullmatch(written.strip().lower().replace("≥", ">=").replace("≤", "<="))
        if match is None:
            raise UsageError(
                f'{written!r} is no requirement. Write it as "top1>=0.99", with the quotes, or '
                "the shell takes > for a file."
            )
        name = re.sub(r"[ _-]", "", match[1])
        if (figure := _ALIASES.get(name, name)) not in FIGURES:
            raise UsageError(unknown("figure", match[1], FIGURES))
        bound = float(match[3]) / (100 if match[4] == "%" else 1)
        if is_better_lower(figure) != match[2].startswith("<"):
            better, relation = ("lower", "<=") if is_better_lower(figure) else ("higher", ">=")
            raise UsageError(f"{written}: a {better} {figure} is better. Use {relation}.")
        if figure in (*SHARES, "cosine") and bound > 1:
            raise UsageError(f"{written}: {figure} is at most 1. Write 0.99 or 99%.")
        return cls(figure, match[2], bound)

    def holds(self, value: float) -> bool:
        if value == self.bound:
            return self.relation.endswith("=")
        return value < self.bound if is_better_lower(self.figure) else value > self.bound

    def __str__(self) -> str:
        return f"{self.figure}{self.relation}{self.bound:.12g}"

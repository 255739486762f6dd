"""What a model is for, and what its user requires of it."""

import re
from typing import NamedTuple, Self

from runparity._base.errors import UsageError, unknown

# The figures that each task gets unasked, where the output has the shape for them.
TASKS = {
    "classifier": ("top1", "top5", "snr"),
    "embedding": ("cosine", "snr"),
    "language-model": ("top1", "kl", "snr"),
    "detector": ("boxes", "snr"),
    "any": ("top1", "top5", "cosine", "snr"),
}
FIGURES = {
    "top1": "the same first choice",
    "top5": "PyTorch's first choice is among the runtime's five",
    "cosine": "mean cosine similarity",
    "kl": "mean KL divergence, in nats",
    "snr": "signal to noise, in dB",
    "boxes": "confident boxes that the other side finds too",
}
SHARES = ("top1", "top5", "boxes")
# Those that need to know which axis holds the classes.
BY_CLASS = ("top1", "top5", "kl")
_ALIASES = {"toptoken": "top1", "cos": "cosine"}
_WRITTEN = re.compile(
    r"""(?: (?P<worst>min|max) \s*\(\s* )? (?P<figure>[a-z][\w\ -]*?) \s*
    (?: \[\s* (?P<output>[\w.]*) \s* (?: :\s* (?P<axis>-?\d) )? \s*\] )? (?(worst) \s*\) ) \s*
    (?P<relation>>=?|<=?) \s* (?P<bound>-?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) \s* (?P<unit>%|db)?""",
    re.VERBOSE | re.IGNORECASE,
)


def is_better_lower(figure: str) -> bool:
    return figure == "kl"


class Requirement(NamedTuple):
    """Without an `output`, it is on every output that has the figure. `axis` holds the classes."""

    figure: str
    relation: str
    bound: float
    is_on_worst: bool = False
    output: str = ""
    axis: int | None = None

    @classmethod
    def parse(cls, written: str) -> Self:
        match = _WRITTEN.fullmatch(written.strip().replace("≥", ">=").replace("≤", "<="))
        if match is None:
            raise UsageError(
                f'{written!r} is no requirement. Write it as "top1>=0.99" or "min(cosine)>=0.98", '
                "with the quotes, or the shell takes > for a file."
            )
        name, relation = re.sub(r"[ _-]", "", match["figure"].lower()), match["relation"]
        if (figure := _ALIASES.get(name, name)) not in FIGURES:
            raise UsageError(unknown("figure", match["figure"].lower(), FIGURES))
        bound = float(match["bound"]) / (100 if match["unit"] == "%" else 1)
        if is_better_lower(figure) != relation.startswith("<"):
            better, relation = ("lower", "<=") if is_better_lower(figure) else ("higher", ">=")
            raise UsageError(f"{written}: a {better} {figure} is better. Use {relation}.")
        if (match["worst"] or _worst(figure)).lower() != _worst(figure):
            raise UsageError(f"{written}: the worst sample is {_worst(figure)}({figure}).")
        if figure in (*SHARES, "cosine") and bound > 1:
            raise UsageError(f"{written}: {figure} is at most 1. Write 0.99 or 99%.")
        axis = int(match["axis"]) if match["axis"] else None
        return cls(figure, relation, bound, bool(match["worst"]), match["output"] or "", axis)

    @property
    def measure(self) -> str:
        """What is held against the bound."""
        place = self.output + ("" if self.axis is None else f":{self.axis}")
        name = f"{self.figure}[{place}]" if place else self.figure
        return f"{_worst(self.figure)}({name})" if self.is_on_worst else name

    def holds(self, value: float) -> bool:
        if value == self.bound:
            return self.relation.endswith("=")
        return value < self.bound if is_better_lower(self.figure) else value > self.bound

    def __str__(self) -> str:
        return f"{self.measure}{self.relation}{self.bound:.12g}"


def _worst(figure: str) -> str:
    return "max" if is_better_lower(figure) else "min"

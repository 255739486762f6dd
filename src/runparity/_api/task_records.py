"""What a cell stores of a user's model and its task."""

import math
from collections import defaultdict
from typing import Literal

from pydantic import Field

from runparity._api.tasks import FIGURES, SHARES, Requirement
from runparity._api.vocabulary import Figure, Record, Status

_MOST_DIGITS = 6
# With fewer, even a runtime that errs in a quarter of its choices often gets them all right.
ENOUGH_PREDICTIONS = 10
_CAUSES = {
    "model": "the model is a cause: PyTorch's own answer is spoilt in half precision",
    "runtime": "the runtime is a cause: it is less accurate than half precision allows",
}


class Agreement(Record):
    """One figure of the model's task, over all its vectors. `low` to `high` is a 95% interval."""

    name: str = Field(description="top1, top5, cosine, kl, snr or boxes.")
    output: str = Field(default="", description="Its name or number, if the model has several.")
    against: Literal["reference", "float"] = "reference"
    value: Figure
    low: Figure | None = None
    high: Figure | None = None
    samples: int
    predictions: int = Field(description="The rows or tokens of all the samples.")
    unanswered: int = Field(default=0, description="Those left out, as PyTorch's is not finite.")
    worst: list[tuple[str, Figure]] = Field(default_factory=list, description="Vectors, by name.")
    requirements: dict[str, bool] = Field(default_factory=dict, description="Whether each is met.")

    def spell(self, value: float) -> str:
        """With enough digits that nothing short of perfect looks perfect."""
        if self.name == "snr":
            return "exact" if value == math.inf else f"{value:.1f}"
        if self.name == "kl":
            return f"{value:.2g}"
        digits = min(math.ceil(-math.log10(1 - value)) + 1, 16) if value < 1 else 0
        if self.name == "cosine" and digits > _MOST_DIGITS + 1:
            return f">0.{'9' * _MOST_DIGITS}"
        if self.name in SHARES:
            return f"{value:.{max(digits - 2, 0 if value in (0, 1) else 1)}%}"
        return f"{value:.{digits and max(digits, 3)}f}"

    def answers(self, gate: Requirement) -> bool:
        return self.name == gate.figure and gate.output in ("", self.output)

    def measured_for(self, gate: Requirement) -> float:
        return self.worst[0][1] if gate.is_on_worst and self.worst else self.value

    @property
    def is_telling(self) -> bool:
        """A share of a few predictions says nothing, unless somebody asked for it."""
        is_few = self.name in SHARES and self.predictions < ENOUGH_PREDICTIONS
        return bool(self.requirements) or not (is_few and self.value == 1)

    @property
    def title(self) -> str:
        return f"{self.name}[{self.output}]" if self.output else self.name

    @property
    def meaning(self) -> str:
        return FIGURES.get(self.name, "")

    @property
    def interval(self) -> str:
        if self.low is None or self.high is None:
            return ""
        low, high = self.spell(self.low), self.spell(self.high)
        return "" if low == high else f"{low} to {high}"

    def __str__(self) -> str:
        return self.spell(self.value) + f" ({self.interval})" * bool(self.interval)


class Generation(Record):
    """What PyTorch and the runtime write, each from its own tokens."""

    expected: str
    actual: str
    tokens: int = Field(description="How many the runtime wrote.")
    kl: list[Figure] = Field(description="By token, with PyTorch's tokens before it.")
    parts_at: int | None = Field(default=None, description="The first token that differs, from 0.")
    choices: list[str] = Field(default_factory=list, description="PyTorch's, and the runtime's.")
    margin: Figure | None = Field(default=None, description="Between those, in PyTorch's logits.")
    status: Status | None = Field(default=None, description="Of that call alone.")

    def __str__(self) -> str:
        if self.parts_at is None:
            return f"all {self.tokens} tokens are the same" if self.tokens else "it wrote nothing"
        own, other = self.choices
        text = f"token {self.parts_at} is {other!r}, where PyTorch has {own!r}"
        text += "" if self.margin is None else f" by a margin of {self.margin:.2g}"
        causes = {
            "pass": "a near tie, which rounding may decide either way",
            "mismatch": "a fault, beyond what rounding may do",
        }
        return (
            f"{text}: {causes.get(self.status or '', 'the judge cannot tell a tie from a fault')}"
        )


class KeptModule(Record):
    """A module that must stay in float32. The cause is `model` if PyTorch needs that too."""

    name: str
    module: str = Field(description="Its class.")
    cause: Literal["model", "runtime"]
    overflows: bool = Field(description="If not, it loses accuracy.")
    message: str = ""


class Promotion(Record):
    """What mends a half-precision model, and how it fared on the runtime with that."""

    modules: list[KeptModule] = Field(default_factory=list)
    status: Status | None = Field(default=None, description="With those modules in float32.")
    message: str = ""
    before_db: Figure | None = Field(default=None, description="Against the float model.")
    after_db: Figure | None = None
    generation: Generation | None = None
    code: str = Field(default="", description="Python that applies it.")
    obstacle: str = Field(default="", description="Why the search ended early.")

    @property
    def is_confirmed(self) -> bool:
        return self.status == "pass" and not self.obstacle

    def phrases(self) -> list[str]:
        """The outcome, then the cause, then the modules by kind."""
        count = f"{len(self.modules)} module{'s' * (len(self.modules) != 1)}"
        if self.is_confirmed:
            outcome = f"with {count} in float32 it passes, which a run confirmed"
            if self.before_db is not None and self.after_db is not None:
                outcome += (
                    f": {self.after_db:.0f} dB against the float model, from {self.before_db:.0f}"
                )
        else:
            why = self.obstacle or f"with {count} in float32 it is {self.status}: {self.message}"
            outcome = f"no modules were found whose promotion to float32 mends it: {why}"
        groups: dict[tuple[str, bool, str], list[KeptModule]] = defaultdict(list)
        for kept in self.modules:
            groups[kept.cause, kept.overflows, kept.module].append(kept)
        causes = {cause for cause, _, _ in groups}
        found = [outcome, *(text for cause, text in _CAUSES.items() if cause in causes)]
        for (cause, overflows, module), (first, *others) in groups.items():
            problem = "overflows" if overflows else "loses accuracy"
            more = f" and {len(others)} more" * bool(others)
            place = "in PyTorch" if cause == "model" else "on the runtime"
            text = f"{module} {problem} {place}, in {first.name or 'the model'}{more}"
            found.append(text + f": {first.message}" * (overflows and cause == "model"))
        return found

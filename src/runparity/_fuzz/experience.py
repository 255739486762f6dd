"""What a hunt has learned of one runner, and so which graphs are worth its time."""

import math
from collections import Counter
from collections.abc import Collection, Sequence

from pydantic import BaseModel, Field

from runparity._api.records import Cell
from runparity._runs.defects.failures import parse_calls

LAYOUT = "channels_last"


def pair(first: str, second: str) -> str:
    return f"{first}>{second}"


def traits_of(calls: Sequence[str]) -> set[str]:
    """The operators, the pairs of which one reads the other, and the layout if it is unusual."""
    parsed = parse_calls(calls)
    traits = {call.op for call in parsed}
    traits |= {pair(maker, call.op) for call in parsed for maker in call.after}
    return traits | {LAYOUT for call in parsed if LAYOUT in (call.options or ())}


class Experience(BaseModel):
    """Counts of graphs. A graph's tags, which name the passes that it aims at, are traits too."""

    reached: Counter[str] = Field(default_factory=Counter)
    refused: Counter[str] = Field(default_factory=Counter)
    # For the traits that a failure was reduced to: how often graphs with them failed, and passed.
    troubles: dict[str, tuple[int, int]] = Field(default_factory=dict)

    def learn(self, cell: Cell) -> None:
        traits = traits_of(cell.calls)
        if cell.reduced:
            key = " ".join(sorted(traits_of(cell.reduced.calls)))
            failed, passed = self.troubles.get(key, (0, 0))
            self.troubles[key] = failed + 1, passed
        elif cell.failed:
            alone = {trait for trait in traits if ">" not in trait}
            self.refused.update(alone.intersection(cell.how.operators) or alone)
        else:
            self.reached.update([*traits, *cell.tags])
            for key, (failed, passed) in self._troubles_in(traits).items():
                self.troubles[key] = failed, passed + 1

    def promise(self, traits: Collection[str]) -> float:
        """How much of a graph is new, times the chance that it meets nothing old."""
        novelty = sum(1 / (1 + self.reached[trait]) for trait in traits) / math.sqrt(
            len(traits) + 4
        )
        records = [(self.refused[trait], self.reached[trait]) for trait in traits]
        records += self._troubles_in(traits).values()
        return novelty * math.prod((good + 0.5) / (good + bad + 0.5) for bad, good in records) ** 2

    def _troubles_in(self, traits: Collection[str]) -> dict[str, tuple[int, int]]:
        return {
            key: record
            for key, record in self.troubles.items()
            if key and all(trait in traits for trait in key.split())
        }

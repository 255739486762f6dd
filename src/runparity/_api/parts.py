"""What each analysis stores in a vector or a cell. They inherit these fields."""

import math
from typing import ClassVar

from pydantic import Field

from runparity._api.sweep_records import SweepResult
from runparity._api.task_records import Agreement, Generation, Promotion
from runparity._api.vocabulary import Figure, Kind, Record, Status


class Accuracy(Record):
    """Signal-to-noise ratios. The reference is PyTorch on the quantised or narrowed model."""

    quantising_db: Figure | None = Field(default=None, description="Float against the reference.")
    runtime_db: Figure | None = Field(
        default=None, description="The reference against the runtime."
    )
    delivered_db: Figure | None = Field(default=None, description="Float against the runtime.")

    # Two honest runs of a quantised model can differ by this much.
    CLEAR_DB: ClassVar[float] = 1.5

    @property
    def nearness(self) -> str:
        """Where the runtime stands to the float model, compared with where its reference does."""
        if self.quantising_db is None or self.delivered_db is None:
            return ""
        if abs(self.delivered_db - self.quantising_db) > self.CLEAR_DB:
            return "nearer" if self.delivered_db > self.quantising_db else "further"
        return "about as near"


class Layer(Record):
    """The verdict on one part of a model, given PyTorch's own inputs."""

    name: str
    module: str = Field(default="", description="The class of its module.")
    ops: list[str] = Field(default_factory=list)
    status: Status
    kind: Kind | None = None
    message: str = ""
    allowance_used: Figure | None = None
    max_steps: Figure | None = None
    own: Accuracy = Field(default_factory=Accuracy, description="On the reference's inputs.")
    total: Accuracy = Field(default_factory=Accuracy, description="With what it inherits.")


class Drift(Record):
    """A sequence of calls in which the runtime got its own outputs back. It is no verdict."""

    calls: int = Field(description="How many of them ran.")
    snr_db: list[Figure | None] = Field(default_factory=list, description="By call.")
    parts_at: int | None = Field(default=None, description="The first with another integer.")

    def __str__(self) -> str:
        if not self.calls:
            return "running free, it gave no output"
        last = f"call {self.calls - 1}"
        facts = (
            [] if self.parts_at is None else [f"first chooses otherwise at call {self.parts_at}"]
        )
        if (snr := self.snr_db[-1]) is not None:
            facts.append(
                f"equals PyTorch at {last}" if snr == math.inf else f"has {snr:.0f} dB at {last}"
            )
        return f"running free, it {' and '.join(facts) or f'equals PyTorch up to {last}'}"


class AccuracyPart(Record):
    quantisation_snr_db: Figure | None = None
    accuracy: Accuracy | None = Field(default=None, description="If quantised or narrowed.")


class SequencePart(Record):
    drift: Drift | None = None
    generation: Generation | None = None


class HypothesisPart(Record):
    hypothesis: str = Field(default="", description="A fault with which PyTorch gives this answer.")


class VectorParts(HypothesisPart, SequencePart, AccuracyPart):
    pass


class LayersPart(Record):
    layers: list[Layer] = Field(default_factory=list, description="If they were judged apart.")
    layers_vector: str = Field(default="", description="The one that their figures are from.")


class TaskPart(Record):
    task: str = Field(default="", description="What the model is for, if its case says so.")
    gates: list[str] = Field(default_factory=list, description="What its case requires of that.")
    agreement: list[Agreement] = Field(default_factory=list)


class AdvicePart(Record):
    promotion: Promotion | None = Field(default=None, description="For half precision.")


class SweepPart(Record):
    sweep: SweepResult | None = None


class KernelsPart(Record):
    kernels: list[str] = Field(
        default_factory=list, description="Of a small mismatch: what PyTorch itself dispatches to."
    )


class CellParts(KernelsPart, SweepPart, AdvicePart, TaskPart, LayersPart):
    pass

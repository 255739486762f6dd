"""What each analysis stores in a vector or a cell. They inherit these fields."""

import json
import math
from typing import ClassVar, Literal

from pydantic import Field

from runparity._api.sweep_records import SweepResult
from runparity._api.task_records import Agreement, Generation, Promotion
from runparity._api.vocabulary import Figure, Kind, Record, Status
from runparity._base.sizes import format_size
from runparity._base.text import counted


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
    """The verdict on one part of a model, given PyTorch's own inputs, or else its file's."""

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
    modules: list[str] = Field(default_factory=list, description="In a file: all that it covers.")
    nodes: list[str] = Field(default_factory=list, description="The file's names for it.")
    fault: str = Field(default="", description="One with which PyTorch gives the file's answer.")
    cost_db: Figure | None = Field(
        default=None, description="Of the model's worst output, if only this layer erred."
    )


class Inside(Record):
    """A look inside a user's own file, on one sample. The figures are of its worst output."""

    paired: int = Field(description="Products, convolutions and norms that were found in it.")
    total: int = Field(description="Those that the model has.")
    plain_db: Figure
    tapped_db: Figure = Field(description="With its inner tensors exposed.")
    tapping: Literal["same", "cures", "spoils"] = Field(
        default="same", description="What exposing them does to its answer."
    )

    @property
    def change(self) -> str:
        figures = f"({self.plain_db:.0f} dB plain, {self.tapped_db:.0f} dB tapped)"
        return {
            "same": "",
            "cures": f"its error vanishes when its inner tensors are exposed {figures}: suspect "
            "the runtime's fusion of operators, or its reuse of buffers",
            "spoils": f"exposing its inner tensors makes it worse {figures}, so no layer is blamed",
        }[self.tapping]

    def __str__(self) -> str:
        return f"{self.paired:,} of {self.total:,} products, convolutions and norms were paired"


class Unquantising(Record):
    """Which of a file's nodes to leave in float, so that its gates are met."""

    layers: list[str]
    nodes: list[str] = Field(description="As its quantiser knows them.")
    is_confirmed: bool = Field(description="Whether the file, so changed, met them on all samples.")
    figures: list[str] = Field(description="What the gates then measured.")

    def phrases(self) -> list[str]:
        count, figures = counted(len(self.layers), "layer"), ", ".join(self.figures)
        if not self.is_confirmed:
            return [f"leaving its {count} that cost most unquantised is not enough: {figures}"]
        return [
            f"to meet its gates, leave {count} unquantised: {', '.join(self.layers)}",
            f"a copy of the file with that change ran, and gave {figures}",
            f"the nodes for your quantiser to exclude: {json.dumps(self.nodes)}",
        ]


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


class Cost(Record):
    """A simulated or emulated cell, or one on a device, has only the size and the compile."""

    artifact_bytes: int
    compile_seconds: float | None = Field(default=None, description="None for a user's own file.")
    load_seconds: float | None = None
    latency_ms: float | None = Field(default=None, description="The median of the warm calls.")
    latency_spread_ms: tuple[float, float] | None = Field(
        default=None, description="Their lower and upper quartile."
    )
    timed_calls: int | None = None
    threads: int | None = None
    peak_memory_bytes: int | None = Field(
        default=None, description="Of a fresh worker, with PyTorch and the runtime imported."
    )

    def spell_latency(self) -> str:
        return _milliseconds(self.latency_ms)

    def __str__(self) -> str:
        facts = [f"{format_size(self.artifact_bytes)} on disk"]
        if self.compile_seconds is not None:
            facts.append(f"compiled in {self.compile_seconds:.1f} s")
        if self.latency_spread_ms and self.peak_memory_bytes and self.threads:
            median, low, high = map(_milliseconds, (self.latency_ms, *self.latency_spread_ms))
            spread = f" ({low} to {high})" if low != high else ""
            facts.insert(0, f"{median} ms a call{spread} on {counted(self.threads, 'thread')}")
            facts.append(f"loaded in {_milliseconds((self.load_seconds or 0) * 1000)} ms")
            facts.append(f"its process peaked at {format_size(self.peak_memory_bytes)}")
        return ", ".join(facts)


def _milliseconds(value: float | None) -> str:
    return f"{value:,.0f}" if value and value >= 100 else f"{value:.3g}"


class AccuracyPart(Record):
    quantisation_snr_db: Figure | None = None
    accuracy: Accuracy | None = Field(
        default=None, description="For a quantised or half-precision model."
    )


class SequencePart(Record):
    drift: Drift | None = None
    generation: Generation | None = None


class HypothesisPart(Record):
    hypothesis: str = Field(default="", description="A fault with which PyTorch gives this answer.")


class SamplePart(Record):
    shapes: str = Field(default="", description="Its inputs' shapes, in a user's file.")
    is_further: bool = Field(default=False, description="Made to try the file at another size.")


class VectorParts(SamplePart, HypothesisPart, SequencePart, AccuracyPart):
    pass


class LayersPart(Record):
    layers: list[Layer] = Field(
        default_factory=list, description="Each layer's verdict, if judged."
    )
    layers_vector: str = Field(default="", description="The vector behind the layers' figures.")
    inside: Inside | None = Field(default=None, description="The look inside a user's file.")


class TaskPart(Record):
    task: str = Field(default="", description="What the model is for, if its case says so.")
    gates: list[str] = Field(default_factory=list, description="The gates that it must meet.")
    agreement: list[Agreement] = Field(default_factory=list)
    doubts: list[str] = Field(default_factory=list, description="Why its figures may prove little.")
    outputs_digest: str = Field(default="", description="Covers the runtime's output bits.")


class AdvicePart(Record):
    promotion: Promotion | None = Field(default=None, description="Modules to keep in float32.")
    unquantising: Unquantising | None = Field(
        default=None, description="Nodes to leave unquantised."
    )


class SweepPart(Record):
    sweep: SweepResult | None = None


class KernelsPart(Record):
    kernels: list[str] = Field(
        default_factory=list, description="What PyTorch dispatches to, for a small mismatch."
    )


class CostPart(Record):
    cost: Cost | None = Field(default=None, description="Time, size and memory.")


class FilePart(Record):
    fit: list[str] = Field(default_factory=list, description="What goes where in a user's file.")
    caveats: list[str] = Field(
        default_factory=list, description="The runner's warnings about a file."
    )
    quantised: str = Field(default="", description="How a float model's file is quantised.")


class CellParts(FilePart, CostPart, KernelsPart, SweepPart, AdvicePart, TaskPart, LayersPart):
    pass

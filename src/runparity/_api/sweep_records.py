"""What a run stores of a sweep: errors in ULPs against the correctly rounded result."""

import bisect
import math
from typing import ClassVar, Self

from pydantic import Field

from runparity._api.vocabulary import Figure, Record, Value

# The sizes at which a bin of the curve starts: finely in float16's range, and coarsely beyond.
EDGES = (
    0.0,
    *(2.0**power for power in range(-126, -14, 16)),
    *(step * 2.0**power for power in range(-14, 16) for step in (1, 1.5)),
    *(2.0**power for power in range(16, 128, 16)),
)
BINS = 2 * len(EDGES)
# Each step of the histogram but the last ends at so many ULPs.
STEPS = (0, 1, 2, 10, 100)
APART = ("subnormal", "nan", "infinity")
_RANGES_TOLD = 3


def bin_of(value: float) -> int:
    """Bins run from the most negative input to the most positive."""
    outwards = bisect.bisect_right(EDGES, abs(value))
    return len(EDGES) - outwards if math.copysign(1, value) < 0 else len(EDGES) + outwards - 1


def spell_ulps(ulps: float | None) -> str:
    if ulps is None:
        return "-"
    if math.isinf(ulps):
        return "infinite"
    return f"{ulps:.2f}" if ulps < 100 else f"{ulps:,.0f}" if ulps < 1e5 else f"{ulps:.1e}"


class Operand(Record):
    bits: str = Field(description="In hexadecimal.")
    value: Value

    def __str__(self) -> str:
        return f"{self.value:.9g} ({self.bits})"


class WorstInput(Record):
    operands: list[Operand]
    exact: Figure
    actual: Figure

    def __str__(self) -> str:
        return ", ".join(map(str, self.operands))


class Apart(Record):
    """Inputs that have such an operand or such a result."""

    inputs: int = 0
    inexact: int = Field(default=0, description="How many answers are not the rounded result.")


class Ulps(Record):
    """One implementation's errors. The first five fields leave out what is counted apart."""

    largest: Figure | None = None
    worst: WorstInput | None = None
    histogram: list[int] = Field(description="Off by 0, 1, 2, up to 10, up to 100, and more.")
    correctly_rounded: Figure | None = Field(default=None, description="As a share.")
    curve: list[Figure | None] = Field(description="The largest error, by bin of the input.")
    subnormal: Apart
    nan: Apart
    infinity: Apart

    STEP_NAMES: ClassVar[tuple[str, ...]] = ("0", "1", "2", "3-10", "11-100", "more")

    def joined(self, other: Self) -> Self:
        worse = max(self, other, key=lambda ulps: -1 if ulps.largest is None else ulps.largest)
        histogram = [a + b for a, b in zip(self.histogram, other.histogram, strict=True)]
        bins = zip(self.curve, other.curve, strict=True)
        update: dict[str, object] = {
            "histogram": histogram,
            "correctly_rounded": histogram[0] / sum(histogram) if any(histogram) else None,
            "curve": [max((x for x in pair if x is not None), default=None) for pair in bins],
        }
        for name in APART:
            a, b = getattr(self, name), getattr(other, name)
            update[name] = Apart(inputs=a.inputs + b.inputs, inexact=a.inexact + b.inexact)
        return worse.model_copy(update=update)

    @property
    def largest_in_words(self) -> str:
        return spell_ulps(self.largest)

    @property
    def share_in_words(self) -> str:
        """Rounded down, so that 100% means all."""
        if (share := self.correctly_rounded) is None:
            return "-"
        return "100%" if share == 1 else f"{math.floor(share * 1e4) / 100:.2f}%"

    @property
    def histogram_in_words(self) -> str:
        steps = zip(self.STEP_NAMES, self.histogram, strict=True)
        return "; ".join(f"{name}: {count:,}" for name, count in steps if count) or "-"

    @property
    def apart_in_words(self) -> str:
        groups = {"subnormal": self.subnormal, "NaN": self.nan, "infinite": self.infinity}
        told = [f"{g.inexact:,} of {g.inputs:,} {name}" for name, g in groups.items() if g.inexact]
        return "; ".join(told) or f"0 of {sum(g.inputs for g in groups.values()):,}"


class SweepResult(Record):
    """If it is exhaustive, the largest error is a bound. Otherwise the true one may be larger."""

    name: str = Field(description="The case's, or that of the whole of which it is a part.")
    width: int = Field(description="The elements in one call of the program.")
    inputs: int
    possible: int
    exhaustive: bool
    runtime: Ulps
    pytorch: Ulps = Field(description="Of PyTorch's own kernel, on the same inputs.")
    valid: list[tuple[Figure, Figure]] | None = Field(
        default=None, description="Open ranges in which each normal input meets its allowance."
    )
    confirmed: int = Field(default=0, description="The worst inputs that mpmath has checked.")
    khronos_ulps: bool = Field(
        default=False, description="If not, errors are halved where the result is a power of two."
    )

    EDGES: ClassVar[tuple[float, ...]] = EDGES

    def joined(self, other: Self) -> Self:
        """With another part of the same sweep."""
        pairs = ((a, b) for a in self.valid or () for b in other.valid or ())
        overlaps = ((max(a[0], b[0]), min(a[1], b[1])) for a, b in pairs)
        update = {
            "inputs": self.inputs + other.inputs,
            "exhaustive": self.inputs + other.inputs == self.possible,
            "runtime": self.runtime.joined(other.runtime),
            "pytorch": self.pytorch.joined(other.pytorch),
            "valid": self.valid and [(low, high) for low, high in overlaps if low < high],
            "confirmed": self.confirmed + other.confirmed,
            "khronos_ulps": self.khronos_ulps and other.khronos_ulps,
        }
        return self.model_copy(update=update)

    @property
    def inputs_in_words(self) -> str:
        return f"all {self.inputs:,}" if self.exhaustive else f"{self.inputs:,} sampled"

    @property
    def valid_bins(self) -> int:
        return sum(map(_bins_spanned, self.valid or ()))

    @property
    def valid_in_words(self) -> str:
        if self.valid is None:
            return "-"
        widest = sorted(sorted(self.valid, key=_bins_spanned, reverse=True)[:_RANGES_TOLD])
        told = [
            f"{low:.6g} < " * math.isfinite(low) + "x" + f" < {high:.6g}" * math.isfinite(high)
            for low, high in widest
        ]
        told += [f"{len(self.valid) - len(told)} more"] * (len(self.valid) > len(told))
        return "everywhere" if told == ["x"] else "; ".join(told) or "no range"


def _bins_spanned(span: tuple[float, float]) -> int:
    return bin_of(span[1]) - bin_of(span[0])

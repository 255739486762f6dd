"""What became of one variant or runtime on one model, and its line in a statuses file."""

from typing import NamedTuple

from .float64 import Excess

# The group of the real ones. A variant's group is its author.
RUNTIMES = "runtimes"
_LEFT_OUT = ("unsupported", "error", "crash", "timeout")
# In place of the statuses, where PyTorch's own answer was given. That would test nothing.
UNCHANGED = "unchanged"


class Trial(NamedTuple):
    label: str
    group: str
    is_honest: bool
    # The cell's status, without and with --layers.
    default: str = UNCHANGED
    layers: str = UNCHANGED
    # Whether the status without --layers is marked `by-layers`.
    is_by_layers: bool = False
    # Only of a fault that is not caught by default.
    excess: Excess | None = None

    @property
    def is_left_out(self) -> bool:
        """A real runtime need not take every model."""
        return self.group == RUNTIMES and self.default in _LEFT_OUT

    @property
    def is_visible(self) -> bool:
        return self.excess is not None and self.excess.is_visible

    @property
    def flaw(self) -> str:
        """What the judge did wrong, if anything."""
        statuses = {self.default, self.layers}
        if self.is_left_out or self.default == UNCHANGED:
            return ""
        if not statuses <= {"pass", "mismatch", "inconclusive"}:
            return "broken"
        if self.is_honest and "mismatch" in statuses:
            return "false alarm"
        if self.is_visible and "mismatch" not in statuses:
            return "visible miss"
        return "inconclusive" if "inconclusive" in statuses else ""

    def line(self) -> str:
        kind, mark = "honest" if self.is_honest else "faulty", "by-layers" * self.is_by_layers
        ratios = [f"{ratio:.4g}" for ratio in self.excess or ()]
        return "\t".join([self.label, self.group, kind, self.default, self.layers, mark, *ratios])

    @classmethod
    def from_line(cls, line: str) -> "Trial":
        label, group, kind, default, layers, mark, *ratios = line.split("\t")
        excess = Excess(*map(float, ratios)) if ratios else None
        return cls(label, group, kind == "honest", default, layers, bool(mark), excess)

"""Whether a wrong answer would have failed."""

from dataclasses import dataclass

from runparity._judge.findings import Array, count

# A zero is tested if its allowance is this many times smaller than the output's largest element.
_NEGLIGIBLE = 16
# An answer that is off by this share throughout is wrong in any dtype, so a pass must rule it out.
PLAINLY_WRONG = 0.1


@dataclass
class Evidence:
    """Counts the elements of one output. `peak` is its largest finite size."""

    peak: float
    elements: int = 0
    nonzero: int = 0
    telling: int = 0
    tested_zeros: int = 0

    def add(self, size: Array, allowance: Array, is_zero: Array) -> None:
        """An element is telling if it would fail as zero, as NaN and infinity do."""
        is_telling = ~(size <= allowance)
        is_zero = is_zero & ~is_telling
        self.elements += size.size
        self.nonzero += size.size - count(is_zero)
        self.telling += count(is_telling)
        self.tested_zeros += count(is_zero & (allowance * _NEGLIGIBLE < (self.peak or 1.0)))

    @property
    def untested(self) -> int:
        """How many elements prove nothing, if that is too many, and otherwise 0.

        Zeros cannot make up for the rest, or a runtime that returns only zeros would pass.
        """
        untested = self.elements - self.telling - self.tested_zeros
        is_enough = self.telling * 2 >= self.nonzero and (self.telling or not self.peak)
        if is_enough and untested * 2 < self.elements:
            return 0
        return untested or self.elements

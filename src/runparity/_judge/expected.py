"""What the reference hands to the judge."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


NO_FLOAT64 = "float64 could not run"
# How many deviations of noise an honest answer may stray. A policy can change that for outputs,
# but not for the intervals that the error model carries from one operator to the next.
DEVIATIONS = 6.0
# The levels of `Expected.unsure`.
ANY_SIGN, ANY_VALUE = 1, 2


@dataclass(frozen=True)
class Expected:
    """The reference for one output of one call. Every field is a tensor, None or JSON.

    With `eager` alone, the answer must equal it.
    """

    eager: Tensor
    _: KW_ONLY

    # The same computation in float64, and for each element how far an honest answer strays from
    # it: `noise` is the deviation of its roundings, `slack` bounds its one-sided errors.
    exact: Tensor | None = None
    noise: Tensor | None = None
    slack: Tensor | None = None
    # False if float64 could not run, so that only the base tolerance around `eager` is known.
    replayed: bool = True

    # In a sweep: the true result, from a formula that loses no digits in float64.
    true: Tensor | None = None

    # The dtype whose tolerances apply, and PyTorch's answer under the runner's declarations.
    precision: str | None = None
    as_declared: Tensor | None = None

    # How many independent errors the elements share, if fewer than one each; the longest sum.
    independent: int | None = None
    terms: int = 1
    # The longest sum that the result is divided by, as in softmax and the norms.
    divisor_terms: int = 1

    # For indices with ties: they point into the last axis of `keys`, from axis `key_axis` of the
    # output. Any index whose key ties within the radii will do; of equal keys the first may win.
    keys: Tensor | None = None
    key_radius: Tensor | None = None
    key_axis: int | None = None
    distinct: bool = False
    first_wins: bool = False

    # Where a step is open, the answer must be near one of a few outcomes, along the first axis.
    outcomes: Tensor | None = None
    outcome_radius: Tensor | None = None
    # Whether those are near ties of a quantiser, which honest kernels do not all round one way.
    is_quantised: bool = False
    # The size of a step, if the output has but one, and the code that stands for zero.
    step: float = 0.0
    zero_point: float = 0.0
    # Whether many coarse roundings, or a choice such as argmax, can hide a fault from this output.
    is_coarse: bool = False
    # Whether no element's allowance is narrow enough to show a plainly wrong answer.
    is_vague: bool = False
    # The value that spoils this output if it overflows the runner's precision, which is no excuse.
    overflow: str = ""

    # Of a model: how many sampled runs these figures are from. `noise` is then around `eager`.
    runs: int = 0
    # The RMS of error over noise that the worst of them has.
    worst_score: float = 0.0
    # How many labels may be none of the `outcomes`, which the runs gave.
    strays: int = 0
    # Whether a ranking or a threshold may fall the other way in a further run.
    has_choices: bool = False

    # Where PyTorch's answer is one of many, or overflowed: another one is not known to be wrong.
    unsure: Tensor | None = None

    notes: list[str] = field(default_factory=list)

    @property
    def is_flat(self) -> bool:
        """Whether some operator had no float64 form, so that a flat tolerance stands in."""
        return not self.replayed or any(note.startswith(NO_FLOAT64) for note in self.notes)


# By call and output.
References = list[list[Expected]]


def is_coarse(references: References) -> bool:
    """Whether a fault could hide below the noise of the whole, in at least half of the calls.

    A language model's logits all but cancel at an odd token, and its other calls still tell.
    """
    coarse = sum(any(expected.is_coarse for expected in call) for call in references)
    return coarse > 0 and 2 * coarse >= len(references)

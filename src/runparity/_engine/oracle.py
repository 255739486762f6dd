"""Where the judge learns what to expect of each output."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

from runparity._api.cases import Previous
from runparity._api.records import Declarations
from runparity._judge.expected import Expected

if TYPE_CHECKING:
    import torch

    Calls = Sequence[Sequence[torch.Tensor | Previous]]

# By call and output.
References = list[list[Expected]]


def is_coarse(references: References) -> bool:
    return any(expected.is_coarse for call in references for expected in call)


class Question(NamedTuple):
    """One vector of a case. `run_eager` gives the reference's outputs, by call."""

    vector: str
    calls: Calls
    run_eager: Callable[[], list[list[torch.Tensor]]]
    make_module: Callable[[], torch.nn.Module]
    program: torch.export.ExportedProgram
    # Whether the inputs are such as the program is meant for, and do not probe its limits.
    is_ordinary: bool = False
    # Whether the program is a user's whole model, which has to fit its runner's precision.
    is_users_model: bool = False


class Oracle(Protocol):
    @property
    def asks_pytorch(self) -> bool:
        """Whether this machine's PyTorch has a say in who is to blame for a mismatch."""

    def expect(self, question: Question, declared: Declarations) -> References: ...


class Replayed:
    """PyTorch's answer, with the allowances of the error model."""

    asks_pytorch = True

    def expect(self, question: Question, declared: Declarations) -> References:
        from runparity._judge.error_model.expect import expect

        return expect(
            question.run_eager(),
            question.make_module,
            question.program,
            question.calls,
            compute_dtype=declared.compute_dtype,
            flushes_subnormals=declared.flushes_subnormals,
            is_ordinary=question.is_ordinary,
            is_users_model=question.is_users_model,
        )


@dataclass(frozen=True)
class Frozen:
    """References that were stored, by vector. What a runner declares changes none of them."""

    references: Mapping[str, References]
    asks_pytorch = False

    def expect(self, question: Question, declared: Declarations) -> References:
        return self.references[question.vector]

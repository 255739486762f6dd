"""Where the judge learns what to expect of each output."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch

from runparity._api.cases import Previous, with_previous
from runparity._api.records import Declarations
from runparity._cases.flatten import Call, FlatVector, like_example
from runparity._cases.instances import with_rounded_weights
from runparity._judge.error_model.formats import Arithmetic
from runparity._judge.error_model.reruns import Reruns
from runparity._judge.expected import References
from runparity._judge.references import Referee

# By call.
Outputs = list[list[torch.Tensor]]
Function = Callable[..., Sequence[torch.Tensor]]


class Question(NamedTuple):
    """One vector of a case. `run_eager` gives the reference's outputs."""

    vector: FlatVector
    run_eager: Callable[[], Outputs]
    make_module: Callable[[], torch.nn.Module]
    program: torch.export.ExportedProgram
    # Of its graph and weights, unless it has operators whose code is not known.
    digest: str | None
    # How many runs to sample, if it is a model.
    runs: int


class Oracle:
    """PyTorch's answer, with the allowances of the error model. Subclasses have other sources."""

    # Makes the Evaluator of a cell from its Bench, unless the engine's own will do.
    evaluator: Callable[..., Any] | None = None
    # If vectors may have any length: how many of their elements the program takes at a time.
    width = 0

    def __init__(self, *, is_users_model: bool = False) -> None:
        """A user's model has to fit its runner's precision. A part or a test of one need not."""
        self.is_users_model, self._referee = is_users_model, Referee()

    def check(self, example: FlatVector, run: Callable[[Call], list[torch.Tensor]]) -> None:
        """Before export: raise UsageError if it cannot answer for the case."""

    def reference(self, module: Function) -> Function:
        """What is to run in PyTorch."""
        return module

    def lead(self, calls: list[Call], run_eager: Callable[[], Outputs]) -> list[Call]:
        """With PyTorch's outputs for Previous, so that no call inherits another's error."""
        if not any(isinstance(value, Previous) for call in calls for value in call):
            return calls
        later = zip(calls[1:], run_eager(), strict=False)
        return [calls[0], *(tuple(fed(call, earlier, calls[0])) for call, earlier in later)]

    def expect(self, question: Question, declared: Declarations) -> References:
        vector, dtype = question.vector, declared.compute_dtype
        must_fit = self.is_users_model and vector.category == "ordinary" and not self.width
        narrowest = getattr(torch, dtype) if dtype else None
        arithmetic = Arithmetic(narrowest, declared.flushes_subnormals, not must_fit)
        make_module = question.make_module
        if declared.weights_dtype:
            make_module = partial(with_rounded_weights, make_module, declared.weights_dtype)
        reruns = Reruns(make_module, question.program, vector.calls)
        return self._referee.expect(question.run_eager(), reruns, arithmetic, question.runs)


def fed(call: Call, earlier: Sequence[torch.Tensor], first: Call) -> list[torch.Tensor]:
    """A call's inputs, given the outputs of the call before, in the layouts of the first call."""
    given = zip(with_previous(call, earlier), call, first, strict=True)
    return [
        like_example(tensor, example) if isinstance(value, Previous) else tensor
        for tensor, value, example in given
    ]

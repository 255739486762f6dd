"""The oracle of a sweep: PyTorch on inputs of any length, beside the true result."""

from collections.abc import Callable

from torch import Tensor

from runparity._api.records import Declarations
from runparity._api.sweeps import Sweep
from runparity._cases.flatten import Call, FlatVector
from runparity._engine.oracle import Function, Oracle, Question
from runparity._judge.expected import References
from runparity._sweeps.evaluator import Sweeper
from runparity._sweeps.references import (
    check_distinct,
    check_elementwise,
    for_sweep,
    in_vector_body,
)


class Swept(Oracle):
    evaluator = Sweeper

    def __init__(self, sweep: Sweep) -> None:
        super().__init__()
        self.sweep, self.width = sweep, sweep.width

    def check(self, example: FlatVector, run: Callable[[Call], list[Tensor]]) -> None:
        check_distinct(self.sweep)
        check_elementwise(example, run)

    def reference(self, module: Function) -> Function:
        return in_vector_body(module)

    def expect(self, question: Question, declared: Declarations) -> References:
        return for_sweep(self.sweep, question.vector, super().expect(question, declared))

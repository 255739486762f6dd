"""Whether a fault fails in its own operator, with no model around it."""

import functools
from collections.abc import Hashable

import torch

from runparity._api.records import Declarations
from runparity._engine.subject import Subject
from runparity._judge.compare import judge
from runparity._judge.error_model.expect import expect
from runparity._judge.policy import Rules

from .variant import Variant


def fails_alone(
    variant: type[Variant], only: Hashable | None, subject: Subject, rules: Rules
) -> bool:
    """Each operator that the fault changes is judged as a case of its own, on its real operands."""
    statuses = []

    class Watched(variant):
        def compute(self, node, op, args, kwargs):
            result = super().compute(node, op, args, kwargs)
            is_pure = torch.is_tensor(result) and not node.target._schema.is_mutable
            operator = functools.partial(node.target, *args, **kwargs)
            if is_pure and "mismatch" not in statuses and not torch.equal(result, operator()):
                (expected,) = expect([[operator()]], lambda: lambda: [operator()], program, [()])
                verdict = judge("", "ordinary", [expected], [[result]], rules, Declarations())
                statuses.append(verdict.status)
            return result

    program = subject.exported
    instance = Watched(program, only)
    for call in subject.vectors[0].calls:
        instance(*call)
    # A fault of state changes no operator, and has no excuse.
    return "mismatch" in statuses or not statuses

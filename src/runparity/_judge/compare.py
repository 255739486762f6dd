"""The verdict on one vector."""

from collections.abc import Sequence

import torch

from runparity._cases import Category
from runparity._judge.expected import Expected
from runparity._judge.policy import Rules
from runparity._records import Declarations, Element, VectorResult


def judge(
    name: str,
    category: Category,
    expected: Sequence[Sequence[Expected]],
    actual: Sequence[Sequence[torch.Tensor]],
    rules: Rules,
    declared: Declarations,
) -> VectorResult:
    result = VectorResult(name=name, category=category, status="pass", stage="compare")
    for step, (references, answers) in enumerate(zip(expected, actual, strict=False)):
        wanted = [(r.eager.dtype, tuple(r.eager.shape)) for r in references]
        got = [(a.dtype, tuple(a.shape)) for a in answers]
        if wanted != got:
            result.status, result.kind, result.step = "mismatch", "structure", step
            result.message = f"expected {wanted}, got {got}"
            return result
        for output, (reference, answer) in enumerate(zip(references, answers, strict=True)):
            eager, bound = reference.eager, 0.0
            if eager.is_floating_point():
                dtype = getattr(torch, reference.precision or "", eager.dtype)
                bound = max(16 * torch.finfo(dtype).eps, 1e-4)
            wrong = ~torch.isclose(answer, eager, rtol=bound, atol=bound, equal_nan=True)
            if wrong.any():
                index = wrong.nonzero()[0].tolist()
                want, have = eager[tuple(index)].item() + 0, answer[tuple(index)].item() + 0
                result.status, result.kind = "mismatch", "values"
                result.step, result.output, result.wrong_elements = step, output, int(wrong.sum())
                result.max_abs_error = abs(want - have)
                result.worst = Element(
                    index=index, expected=want, actual=have, error=abs(want - have), allowance=bound
                )
                result.message = f"expected {want}, got {have} at {index}"
                return result
    return result

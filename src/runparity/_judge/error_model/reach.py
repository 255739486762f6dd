"""How far honest runs get from float64, for an output whose allowances bound next to nothing.

Behind a few open rankings or thresholds, the intervals cover every way that they could all fall.
Real runs turn only a few, and stay far nearer.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from runparity._judge.error_model.calls import named_arguments
from runparity._judge.error_model.formats import Arithmetic, Format
from runparity._judge.error_model.jitter import Jitter
from runparity._judge.error_model.reruns import Rerun
from runparity._judge.evidence import PLAINLY_WRONG
from runparity._judge.expected import Expected
from runparity._judge.integers import untested
from runparity._judge.whole import errors_of

# Each pair has opposite draws, and so its own chance to turn each open choice.
_PAIRS = 6
# Two ULPs is about six times a real rounding, so the runs turn whatever an honest runtime might.
_ULPS = 2
# Sums and library functions in float32 may be hundreds of ULPs off, which the runs must exceed.
_FINEST = 2.0**-13


def with_reach(
    references: Sequence[Sequence[Expected]], rerun: Rerun, arithmetic: Arithmetic
) -> list[list[Expected]]:
    """By call and output."""
    errors = {
        (step, output): errors_of(expected.eager, expected)
        for step, call in enumerate(references)
        for output, expected in enumerate(call)
        if _is_loose(expected)
    }
    found = [list(call) for call in references]
    runs = (_Rough(arithmetic, seed, sign) for seed in range(_PAIRS) for sign in (-1, 1))
    declared = [[e.eager if e.as_declared is None else e.as_declared for e in c] for c in found]
    for variation in (None, *runs) if errors else ():
        try:
            answers = rerun(variation) if variation else declared
        except (IndexError, RuntimeError):
            return found  # A turned choice led PyTorch out of an operator's domain.
        for (step, output), worst in list(errors.items()):
            answer = answers[step][output]
            if answer.shape == worst.shape:
                errors[step, output] = worst.maximum(errors_of(answer, found[step][output]))
            else:
                del errors[step, output]
    for (step, output), worst in errors.items():
        if worst.isfinite().all():
            found[step][output] = replace(found[step][output], reach=worst.norm().item())
    return found


def _is_loose(expected: Expected) -> bool:
    if expected.exact is None or expected.eager.is_complex():
        return False
    if not expected.eager.is_floating_point():
        return bool(untested(expected))
    size = expected.exact.nan_to_num(0.0, 0.0, 0.0).norm()
    parts = (part for part in (expected.noise, expected.slack) if part is not None)
    return any(part.norm() > size * PLAINLY_WRONG for part in parts)


class _Rough(Jitter):
    """Rounds more coarsely than any honest runtime, and breaks exact ties by chance."""

    def _width(self, form: Format) -> float:
        return max(_ULPS * form.ulp, _FINEST)

    def vary(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        arguments = named_arguments(func, args, kwargs)
        is_ranking = func.overloadpacket in (torch.ops.aten.sort, torch.ops.aten.topk)
        if not is_ranking or arguments.get("stable") or not args[0].dim():
            return super().vary(func, args, kwargs)
        keys: Tensor = args[0]
        axis = arguments.get("dim", -1)
        order = self._draw(torch.empty(keys.shape[axis]), 1.0).argsort()
        shuffled = super().vary(torch.ops.aten.index_select.default, (keys, axis, order), {})
        values, indices = super().vary(func, (shuffled, *args[1:]), kwargs)
        return values, indices.copy_(order[indices])

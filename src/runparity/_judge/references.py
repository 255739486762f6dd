"""How far an honest runtime may be from what eager PyTorch gave.

Rules say what one operator may do, and sampling says what a model makes of it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from runparity._base.errors import HarnessFault, describe_exception
from runparity._judge.error_model.calls import NoFloat64Form
from runparity._judge.error_model.formats import Arithmetic, is_inexact
from runparity._judge.error_model.intervals import by_rules, unreplayed
from runparity._judge.error_model.overflows import with_overflows
from runparity._judge.error_model.reruns import Reruns
from runparity._judge.expected import NO_FLOAT64, Expected, References
from runparity._judge.findings import sample_of
from runparity._judge.sampling.references import RUNS, sampled
from runparity._judge.sampling.survey import Survey, survey_of

# From this many products in a row, there are layers to be judged apart.
_LAYERED = 2
# Noise above this share of an output can hide a small fault of one layer, such as another GELU.
_COARSE = 2.0**-16


class Referee:
    """Works out the references of one program's vectors."""

    def __init__(self) -> None:
        self._surveys: dict[str, Survey] = {}

    def expect(
        self,
        eager: Sequence[Sequence[Tensor]],
        reruns: Reruns,
        arithmetic: Arithmetic,
        runs: int = RUNS[0],
    ) -> References:
        """By call and output. `runs` counts only for a model."""
        try:
            if (shapes := reruns.shapes) not in self._surveys:
                self._surveys[shapes] = survey_of(reruns)
            if (survey := self._surveys[shapes]).is_model:
                references = sampled(eager, reruns, survey, arithmetic, runs)
            else:
                references = by_rules(eager, reruns, arithmetic)
            if arithmetic.compute_dtype and not arithmetic.excuses_overflow:
                references = with_overflows(references, reruns, arithmetic)
            return _marked_coarse(references, survey)
        except NoFloat64Form as lack:
            note = f"{NO_FLOAT64} {lack}: judged by the base tolerance"
            return [[unreplayed(output, arithmetic, note) for output in call] for call in eager]
        except Exception as error:
            raise HarnessFault(
                f"no allowance could be worked out: {describe_exception(error)}"
            ) from error


def _marked_coarse(references: References, survey: Survey) -> References:
    """A fault can hide below the noise of honest runs, or behind a token or a class."""
    marked = []
    for call, traces in zip(references, survey.outputs, strict=True):
        pairs = [(e, int(trace.depth)) for e, trace in zip(call, traces, strict=True)]
        seen = max((depth for e, depth in pairs if is_inexact(e.eager.dtype)), default=0)
        marked.append(
            [
                replace(e, is_coarse=True, is_vague=False)
                if depth >= _LAYERED and (depth > seen or _is_noisy(e))
                else e
                for e, depth in pairs
            ]
        )
    return marked


def _is_noisy(expected: Expected) -> bool:
    def size(tensor: Tensor | None) -> float:
        if tensor is None:
            return 0.0
        sizes = tensor.reshape(-1)[sample_of(tensor.numel())]
        return sizes.to(torch.complex128).abs().nan_to_num_(0.0, 0.0).mean().item()

    errors = size(expected.noise) + size(expected.slack) / 3
    return is_inexact(expected.eager.dtype) and errors > size(expected.eager) * _COARSE

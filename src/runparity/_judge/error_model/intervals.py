"""The references of a few operators: each element's float64 value, and an interval around it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from runparity._base.dtypes import spell_dtype
from runparity._judge.error_model.estimates import Estimate
from runparity._judge.error_model.formats import Arithmetic, is_inexact
from runparity._judge.error_model.freedoms import unsure
from runparity._judge.error_model.replay import Replay
from runparity._judge.error_model.reruns import Reruns
from runparity._judge.evidence import PLAINLY_WRONG
from runparity._judge.expected import NO_FLOAT64, Expected, References


def by_rules(
    eager: Sequence[Sequence[Tensor]], reruns: Reruns, arithmetic: Arithmetic
) -> References:
    """Raises NoFloat64Form."""
    replay = Replay(arithmetic, remembers_weights=len(eager) > 1)
    estimates = [[_estimate(t, replay) for t in call] for call in reruns.each_call(replay)]
    doubts = unsure(estimates, reruns, replay.freedoms)
    return [
        [_expected(*facts, replay) for facts in zip(*call, strict=True)]
        for call in zip(eager, estimates, doubts, strict=True)
    ]


def _estimate(output: Tensor, replay: Replay) -> Estimate:
    """A dense copy, which later calls cannot change and safetensors can store."""
    estimate = replay.shadows.read(output.detach())
    if estimate.is_certain:
        return Estimate(_own(output), stored=_own(output))
    if estimate.rivals and not estimate.ranking and not estimate.outcomes:
        rivals = (Estimate(rival) for rival in (estimate.value, *estimate.rivals()))
        if estimate.slack is not None and estimate.slack.isfinite().all():
            estimate = replace(estimate, outcomes=tuple(rivals))
    ranking = estimate.ranking
    ranking = ranking and replace(ranking, keys=_own(ranking.keys), radius=_own(ranking.radius))
    return replace(estimate.map(_own), stored=_own(output), ranking=ranking)


def _precision(output: Tensor, arithmetic: Arithmetic) -> str | None:
    return spell_dtype(arithmetic.format(output.dtype).digits) if is_inexact(output.dtype) else None


def unreplayed(output: Tensor, arithmetic: Arithmetic, note: str) -> Expected:
    is_float = is_inexact(output.dtype)
    notes = [note] if is_float else []
    precision = _precision(output, arithmetic)
    return Expected(output, precision=precision, replayed=not is_float, notes=notes)


def _expected(eager: Tensor, estimate: Estimate, doubt: Tensor | None, replay: Replay) -> Expected:
    replayed = estimate.stored
    if replayed is None or eager.shape != replayed.shape or eager.dtype != replayed.dtype:
        note = "float64 gives another shape: judged by the base tolerance"
        return unreplayed(eager, replay.arithmetic, note)
    precision = _precision(eager, replay.arithmetic)
    notes = [
        f"{NO_FLOAT64} {name}: PyTorch's answer stands in" for name in sorted(replay.unreplayed)
    ]
    if estimate.is_certain or not eager.numel():
        return Expected(eager, precision=precision, unsure=doubt, notes=notes)
    outcomes = () if estimate.ranking else estimate.outcomes
    if replay.arithmetic.flushes and eager.is_floating_point():
        normal = replay.arithmetic.format(eager.dtype).smallest_normal
        estimate, outcomes = (
            _flushed(estimate, normal),
            tuple(_flushed(o, normal) for o in outcomes),
        )
    if eager.is_floating_point():
        # Elements that were only copied from an input have not been rounded yet.
        replayed = replay.arithmetic.format(eager.dtype).rounded(replayed)
    history, ranking, grid = estimate.history, estimate.ranking, estimate.grid
    return Expected(
        eager,
        exact=estimate.value,
        noise=estimate.noise,
        slack=estimate.slack,
        as_declared=None if replay.arithmetic.is_plain else replayed,
        precision=precision,
        independent=None if math.isinf(history.independent) else int(history.independent),
        terms=history.terms,
        divisor_terms=history.divisor_terms,
        keys=ranking.keys if ranking else None,
        key_radius=ranking.radius if ranking else None,
        key_axis=ranking.axis if ranking else None,
        distinct=bool(ranking and ranking.distinct),
        first_wins=bool(ranking and ranking.first_wins),
        outcomes=torch.stack([o.value.to(estimate.value.dtype) for o in outcomes])
        if outcomes
        else None,
        outcome_radius=torch.stack([o.radius for o in outcomes]) if outcomes else None,
        step=grid.step if grid and grid.is_uniform else 0.0,
        zero_point=grid.zero_point if grid else 0.0,
        is_quantised=bool(outcomes)
        and history.has_steps
        and not (history.has_choices or history.may_lean),
        is_vague=_is_vague(estimate, outcomes, eager),
        unsure=doubt,
        notes=notes,
    )


def _is_vague(estimate: Estimate, outcomes: Sequence[Estimate], eager: Tensor) -> bool:
    """Whether PyTorch's answer would pass in every element, were it plainly too large or small."""
    if not is_inexact(eager.dtype):
        return False
    radius = estimate.radius
    if outcomes:
        radius = radius.minimum(torch.stack([outcome.radius for outcome in outcomes]).amax(0))
    size = estimate.value.abs()
    return bool(eager.any() and (radius >= size * PLAINLY_WRONG).all())


def _flushed(estimate: Estimate, normal: float) -> Estimate:
    """To hardware that flushes, any subnormal is as good as another."""
    size = estimate.value.abs()
    return estimate.blurred(slack=((size > 0) & (size < normal)).double() * (2 * normal))


def _own(tensor: Tensor) -> Tensor:
    return tensor.detach().resolve_conj().clone(memory_format=torch.contiguous_format)

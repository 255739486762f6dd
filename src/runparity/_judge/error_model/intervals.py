"""How far an honest runtime may be from what eager PyTorch gave."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace

import torch
from torch import Tensor

from runparity._api.cases import Previous, feed
from runparity._base.dtypes import spell_dtype
from runparity._base.errors import HarnessFault, describe_exception
from runparity._judge.error_model.calls import NoFloat64Form
from runparity._judge.error_model.estimates import Estimate
from runparity._judge.error_model.formats import Arithmetic, is_inexact
from runparity._judge.error_model.freedoms import unsure
from runparity._judge.error_model.jitter import bounded, is_coarse, is_deep
from runparity._judge.error_model.overflows import with_overflows
from runparity._judge.error_model.reach import with_reach
from runparity._judge.error_model.replay import Replay
from runparity._judge.error_model.reruns import Variation
from runparity._judge.evidence import PLAINLY_WRONG
from runparity._judge.expected import NO_FLOAT64, Expected

_Calls = Sequence[Sequence[Tensor | Previous]]
_CONTROL_FLOW = ("cond", "while_loop", "map_impl", "scan")


def expect(
    eager: Sequence[Sequence[Tensor]],
    make_module: Callable[[], torch.nn.Module],
    program: torch.export.ExportedProgram,
    calls: _Calls,
    *,
    compute_dtype: str | None = None,
    flushes_subnormals: bool = False,
    is_ordinary: bool = False,
    is_users_model: bool = False,
) -> list[list[Expected]]:
    """Return what to expect of each output of each call, given eager PyTorch's.

    A user's model must give its answer on ordinary inputs, so there an overflow excuses nothing.
    """
    narrowest = getattr(torch, compute_dtype) if compute_dtype else None
    arithmetic = Arithmetic(narrowest, flushes_subnormals, not (is_users_model and is_ordinary))
    replay = Replay(arithmetic)

    def rerun(variation: Variation) -> list[list[Tensor]]:
        return list(_calls_under(variation, fresh_module(), calls))

    def fresh_module() -> torch.nn.Module:
        # In eager, control flow goes through the compiler, which no replay can follow.
        return copy.deepcopy(program.module()) if _has_control_flow(program) else make_module()

    try:
        module = fresh_module()
        replay.shadows.remember(module.parameters() if len(calls) > 1 else ())
        estimates = [
            [_estimate(output, replay) for output in outputs]
            for outputs in _calls_under(replay, module, calls)
        ]
        doubts = unsure(estimates, rerun, replay.freedoms)
        estimates = bounded(estimates, rerun, arithmetic)
        references = [
            [_expected(*facts, replay) for facts in zip(*call, strict=True)]
            for call in zip(eager, estimates, doubts, strict=True)
        ]
        if is_ordinary and is_deep(replay.history):
            references = with_reach(references, rerun, arithmetic)
        if narrowest and not arithmetic.excuses_overflow:
            references = with_overflows(references, rerun, arithmetic)
        return references
    except NoFloat64Form as lack:
        note = f"{NO_FLOAT64} {lack}: judged by the base tolerance"
        return [[_unreplayed(output, replay, note) for output in step] for step in eager]
    except Exception as error:
        raise HarnessFault(
            f"no allowance could be worked out: {describe_exception(error)}"
        ) from error


def _calls_under(
    variation: Variation, module: torch.nn.Module, calls: _Calls
) -> Iterator[list[Tensor]]:
    def call(inputs: list[Tensor]) -> list[Tensor]:
        with torch.no_grad():
            # Under the replay, so that what an earlier call gave keeps its estimate.
            with variation.active() if isinstance(variation, Replay) else nullcontext():
                copies = [tensor.clone() for tensor in inputs]
            variation.enter(copies)
            with variation.active():
                outputs = list(module(*copies))
        # The next call may change state that an output is a view of.
        return outputs if isinstance(variation, Replay) else [t.detach().clone() for t in outputs]

    variation.begin(module)
    return feed(calls, call)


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


def _has_control_flow(program: torch.export.ExportedProgram) -> bool:
    targets = (node.target for node in program.graph.nodes if node.op == "call_function")
    return any(getattr(target, "__name__", "") in _CONTROL_FLOW for target in targets)


def _precision(output: Tensor, replay: Replay) -> str | None:
    if not is_inexact(output.dtype):
        return None
    return spell_dtype(replay.arithmetic.format(output.dtype).digits)


def _unreplayed(output: Tensor, replay: Replay, note: str) -> Expected:
    is_float = is_inexact(output.dtype)
    precision = _precision(output, replay)
    return Expected(output, precision=precision, replayed=not is_float, notes=[note] * is_float)


def _expected(eager: Tensor, estimate: Estimate, doubt: Tensor | None, replay: Replay) -> Expected:
    replayed = estimate.stored
    if replayed is None or eager.shape != replayed.shape or eager.dtype != replayed.dtype:
        return _unreplayed(
            eager, replay, "float64 gives another shape: judged by the base tolerance"
        )
    precision = _precision(eager, replay)
    notes = [
        f"{NO_FLOAT64} {name}: PyTorch's answer stands in" for name in sorted(replay.unreplayed)
    ]
    if estimate.is_certain or not eager.numel():
        coarse = not is_inexact(eager.dtype) and is_coarse(replay.history, eager.dtype)
        return Expected(eager, precision=precision, is_coarse=coarse, unsure=doubt, notes=notes)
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
        is_coarse=is_coarse(history, eager.dtype),
        is_vague=_is_vague(estimate, outcomes, eager),
        unsure=doubt,
        notes=notes,
    )


def _is_vague(estimate: Estimate, outcomes: Sequence[Estimate], eager: Tensor) -> bool:
    """Whether PyTorch's answer would pass in every element, were it plainly too large or small."""
    if not is_inexact(eager.dtype) or is_coarse(estimate.history, eager.dtype):
        return False  # Honest runs of a coarse model can differ by as much, so its layers decide.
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

"""How far an honest runtime may be from what eager PyTorch gave."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from runparity._api.cases import Previous, feed
from runparity._base.dtypes import spell_dtype
from runparity._base.errors import HarnessFault, describe_exception
from runparity._judge.error_model.calls import NoFloat64Form
from runparity._judge.error_model.formats import Arithmetic, is_inexact
from runparity._judge.error_model.replay import Replay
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
) -> list[list[Expected]]:
    """Return what to expect of each output of each call, given eager PyTorch's."""
    narrowest = getattr(torch, compute_dtype) if compute_dtype else None
    replay = Replay(Arithmetic(narrowest, flushes_subnormals))

    def replayed_call(inputs: list[Tensor]) -> list[Tensor]:
        with torch.no_grad(), replay.active():
            return list(module(*(tensor.clone() for tensor in inputs)))

    try:
        # In eager, control flow goes through the compiler, which no replay can follow.
        module = copy.deepcopy(program.module()) if _has_control_flow(program) else make_module()
        return [
            [_expected(*pair, replay) for pair in zip(wanted, replayed, strict=True)]
            for wanted, replayed in zip(eager, feed(calls, replayed_call), strict=True)
        ]
    except NoFloat64Form as lack:
        note = f"{NO_FLOAT64} {lack}: judged by the base tolerance"
        return [[_unreplayed(output, replay, note) for output in step] for step in eager]
    except Exception as error:
        raise HarnessFault(
            f"no allowance could be worked out: {describe_exception(error)}"
        ) from error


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


def _expected(eager: Tensor, replayed: Tensor, replay: Replay) -> Expected:
    if eager.shape != replayed.shape or eager.dtype != replayed.dtype:
        return _unreplayed(
            eager, replay, "float64 gives another shape: judged by the base tolerance"
        )
    estimate, precision = replay.shadows.read(replayed.detach()), _precision(eager, replay)
    notes = [
        f"{NO_FLOAT64} {name}: PyTorch's answer stands in" for name in sorted(replay.unreplayed)
    ]
    if estimate.is_certain or not eager.numel():
        return Expected(eager, precision=precision, notes=notes)
    if replay.arithmetic.flushes and eager.is_floating_point():
        # To hardware that flushes, any subnormal is as good as another.
        size, normal = estimate.value.abs(), replay.arithmetic.format(eager.dtype).smallest_normal
        estimate = estimate.blurred(slack=((size > 0) & (size < normal)).double() * (2 * normal))
    history, ranking = estimate.history, estimate.ranking
    is_declared = not replay.arithmetic.is_plain and estimate.stored is not None
    return Expected(
        eager,
        exact=_own(estimate.value),
        noise=_own(estimate.noise),
        slack=_own(estimate.slack),
        as_declared=_own(estimate.stored) if is_declared else None,
        precision=precision,
        independent=None if math.isinf(history.independent) else int(history.independent),
        terms=history.terms,
        divisor_terms=history.divisor_terms,
        keys=_own(ranking.keys) if ranking else None,
        key_radius=_own(ranking.radius) if ranking else None,
        key_axis=ranking.axis if ranking else None,
        distinct=bool(ranking and ranking.distinct),
        first_wins=bool(ranking and ranking.first_wins),
        notes=notes,
    )


def _own(tensor: Tensor | None) -> Tensor | None:
    """A dense copy, which later calls cannot change and safetensors can store."""
    if tensor is None:
        return None
    return tensor.detach().resolve_conj().clone(memory_format=torch.contiguous_format)

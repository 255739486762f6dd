"""Runs a module in PyTorch while each operator is repeated in float64, with its errors."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from runparity._judge.error_model.calls import (
    Call,
    NoFloat64Form,
    Refusal,
    named_arguments,
    tensors_of,
    without_mutation,
    written_by,
)
from runparity._judge.error_model.estimates import Estimate, History, distance
from runparity._judge.error_model.formats import Arithmetic, Format, is_inexact, widened
from runparity._judge.error_model.freedoms import DECOMPOSITIONS, OVERFLOW
from runparity._judge.error_model.normalisations import running_statistics
from runparity._judge.error_model.outcomes import carried
from runparity._judge.error_model.reruns import Variation
from runparity._judge.error_model.rules import AT_ITS_WORD, only_copies, rule_for
from runparity._judge.error_model.shadows import Shadows

_UNREPLAYED_ULPS = 8
# Their schema says that they write to an operand, which they do only in training.
_LEAKY_AT_INFERENCE = {
    torch.ops.aten.rrelu_with_noise.default: torch.ops.aten.leaky_relu.default,
    torch.ops.aten.rrelu_with_noise_.default: torch.ops.aten.leaky_relu_.default,
}


class Replay(Variation):
    """PyTorch keeps its own dtypes, so defaults, casts and branches mean what they do in eager.

    Its tensors are rounded as the runner declared, which makes them one honest answer.
    """

    takes_composites_apart = True

    def __init__(self, arithmetic: Arithmetic, *, remembers_weights: bool) -> None:
        super().__init__()
        self.arithmetic, self._remembers_weights = arithmetic, remembers_weights
        self.shadows = Shadows(arithmetic)
        self.unreplayed: set[str] = set()
        # What `freedoms` has to look into.
        self.freedoms: set[str] = set()
        self._fault: Exception | None = None

    def begin(self, module: torch.nn.Module) -> None:
        self.shadows.remember(module.parameters() if self._remembers_weights else ())

    @contextmanager
    def active(self) -> Iterator[None]:
        with super().active():
            yield
        if self._fault:
            raise self._fault  # The module caught it, and went on.

    def vary(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if func.overloadpacket.__name__ in AT_ITS_WORD:
            return func(*args, **kwargs)
        arguments = named_arguments(func, args, kwargs)
        if func in _LEAKY_AT_INFERENCE and not arguments.get("training"):
            slope = (arguments.get("lower", 1 / 8) + arguments.get("upper", 1 / 3)) / 2
            return self.vary(_LEAKY_AT_INFERENCE[func], (args[0], slope), {})
        if (pure := without_mutation(func)) is None:
            return self._apply(func, arguments)
        target = arguments.pop("out") if "out" in arguments else args[0]
        result = self._apply(pure, arguments)
        if result.dtype != target.dtype:
            result = self._apply(
                torch.ops.aten._to_copy.default, {"self": result, "dtype": target.dtype}
            )
        if not target.numel() or ("out" in kwargs and target.shape != result.shape):
            target.resize_(result.shape)  # As PyTorch does to an `out` of another size.
        self.shadows.overwrite(target, result)
        return target

    def _apply(self, func: Any, arguments: dict[str, Any]) -> Any:
        name, inputs = func.overloadpacket.__name__, tensors_of(list(arguments.values()))
        copies = only_copies(name, arguments)
        is_exact = copies and name != "_to_copy" and not any(map(self.shadows.has, inputs))
        if is_exact or any(not tensor.numel() for tensor in inputs if not copies):
            return func(**arguments)
        held, written = arguments, written_by(func, arguments)
        read = self._read_before_writing if written else self.shadows.read
        # Read once, so that rules can tell a tensor that is given twice, as in x != x.
        by_id = {id(tensor): read(tensor) for tensor in inputs}
        estimates = {k: _each(v, lambda t: replace(by_id[id(t)])) for k, v in arguments.items()}
        if not self.arithmetic.is_plain and not copies and not written:
            held = {key: _each(value, self.shadows.held) for key, value in arguments.items()}
        output = func(**held)
        results = tensors_of(output)
        if not results or not results[0].numel():
            return output
        self._note_freedoms(name, results)
        # A scale comes in float64, whatever it was computed in.
        typed = (*inputs, *results) if name.startswith("choose_qparams") else (*results, *inputs)
        dtype = next((t.dtype for t in typed if is_inexact(t.dtype)), torch.float64)
        call = Call.of(func, estimates, results, self.arithmetic.format(dtype, self.within))
        if written:
            self._keep_written(call, written)
        try:
            found = [] if written and "batch_norm" not in name else self._estimates(call)
            found = carried(call, found, copies, self._estimates)
        except Exception as error:
            self._fault = error
            raise
        if not any(found):
            return output if held is arguments else func(**arguments)
        history = History.merged(operand.history for operand in call.operands)
        # Rules build on an operand, whose grid is not that of what they compute from it.
        if not copies and "quantize" not in name:
            found = [estimate and replace(estimate, grid=None) for estimate in found]
        for result, estimate in zip(results, found, strict=False):
            if estimate is not None and result.numel():
                self._keep(result, estimate, history, call.form)
        return output

    def _note_freedoms(self, name: str, results: Sequence[Tensor]) -> None:
        if name in DECOMPOSITIONS:
            self.freedoms.add(name)
        if any(t.dtype == torch.float64 and not t.isfinite().all() for t in results):
            self.freedoms.add(OVERFLOW)

    def _read_before_writing(self, tensor: Tensor) -> Estimate:
        estimate = self.shadows.read(tensor)
        return replace(estimate, value=estimate.value.clone())

    def _keep_written(self, call: Call, written: Sequence[Tensor]) -> None:
        if "batch_norm" in call.name and call["training"]:
            for tensor, statistic in zip(written, running_statistics(call), strict=True):
                self._keep(tensor, statistic, call["input"].history, call.form)
            return
        for tensor in written:
            if estimate := _from_pytorch(tensor, call):
                self.shadows.create(tensor, estimate.map(torch.clone).confined(call.form))

    def _estimates(self, call: Call) -> Sequence[Estimate | None]:
        """PyTorch's own answer stands in for an operator that has no float64 form."""
        try:
            found = rule_for(call)(call)
        except NoFloat64Form:
            pass
        except Refusal:
            if call.has_float64_form():
                raise
        else:
            if all(e is None or _fits(e, r) for e, r in zip(found, call.results, strict=False)):
                return found
            if call.has_float64_form():
                raise ValueError(f"the rule for {call.operator} gives another shape")
        self.unreplayed.add(str(call.operator))
        return [_from_pytorch(result, call) for result in call.results]

    def _keep(self, result: Tensor, estimate: Estimate, history: History, form: Format) -> None:
        estimate = replace(
            estimate, history=History.merged((history, estimate.history)), stored=None
        )
        if result.is_floating_point():
            estimate = estimate.confined(form)
            if form.flushes or form.digits != result.dtype:
                result.copy_(form.rounded(result))
            if form.narrowed:
                lost = distance(form.rounded(estimate.value), estimate.value).nan_to_num_(
                    posinf=0.0
                )
                estimate.noise = (
                    lost / 2 if estimate.noise is None else estimate.noise.fmax(lost / 2)
                )
        self.shadows.create(result, _shaped(estimate, result))


def _each(value: Any, convert: Callable[[Tensor], Any]) -> Any:
    if isinstance(value, list | tuple):
        return [_each(item, convert) for item in value]
    return convert(value) if isinstance(value, Tensor) else value


def _fits(estimate: Estimate, result: Tensor) -> bool:
    shapes = zip(reversed(estimate.value.shape), reversed(result.shape), strict=False)
    return estimate.value.dim() <= result.dim() and all(a in (1, b) for a, b in shapes)


def _from_pytorch(result: Tensor, call: Call) -> Estimate | None:
    if not is_inexact(result.dtype) or not result.numel():
        return None
    size = widened(result).abs().nan_to_num_(posinf=0.0)
    ulps = 1 if call.form.is_half else _UNREPLAYED_ULPS
    return Estimate(widened(result), noise=(size + size.mean()) * (ulps * call.form.ulp))


def _shaped(estimate: Estimate, result: Tensor) -> Estimate:
    value = estimate.value.expand(result.shape)
    if value.dtype == result.dtype:
        value = value.clone()  # It may alias a tensor that is written later.
    noise, slack = (_tidy(error, value) for error in (estimate.noise, estimate.slack))
    outcomes = tuple(_shaped(outcome, result) for outcome in estimate.outcomes)
    return replace(estimate, value=value, noise=noise, slack=slack, outcomes=outcomes)


def _tidy(error: Tensor | None, value: Tensor) -> Tensor | None:
    """An error has the value's shape, and NaN and infinity have none."""
    if error is None:
        return None
    error = error.nan_to_num(nan=0.0, posinf=math.inf).expand(value.shape)
    if not value.sum().isfinite():
        error = error.masked_fill(~value.isfinite(), 0.0)
    return error

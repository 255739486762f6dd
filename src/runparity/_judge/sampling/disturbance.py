"""A run in PyTorch in which each operator errs at random, by as much as its rule allows."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from runparity._judge.error_model import elementwise, products, quantisation
from runparity._judge.error_model.calls import (
    named_arguments,
    tensors_of,
    without_mutation,
    written_by,
)
from runparity._judge.error_model.formats import Arithmetic, Format, is_dense_float, is_inexact
from runparity._judge.error_model.library import Accuracy
from runparity._judge.error_model.reruns import ByStorage, Variation
from runparity._judge.error_model.sums import IN_ORDER
from runparity._judge.sampling.draws import Draws
from runparity._judge.sampling.operators import (
    SOFTMAXES,
    accuracy_of,
    drift_of,
    has_open_ties,
    is_exact,
    is_whole,
    name_of,
    result_dtype,
    terms_of,
)

# How far a value is moved before it is quantised, in steps. One code in 13 then flips, which adds
# about as much noise as quantising did. Two honest runs differ by no more, however their flips
# multiply, so one run shows the worst case where a smaller move would need thousands.
_DITHER = 0.15
# From a deviation to the half-width of the uniform draws that have it.
_UNIFORM = math.sqrt(3)
# A library's bound is for its worst input, and about three deviations of its errors.
_OF_BOUND = _UNIFORM / 3


class Disturbance(Variation):
    """`strength` multiplies the errors. At 0 values are only held as the runner declared."""

    takes_composites_apart = True

    def __init__(self, arithmetic: Arithmetic, seed: int, strength: float = 1.0) -> None:
        super().__init__()
        self._arithmetic, self._strength = arithmetic, strength
        self._draws = Draws(random.Random(seed), strength)
        # A runtime may skip the rounding at which PyTorch overflows.
        self._saturates = bool(strength) and seed % 2 == 1
        self._live = ByStorage[bool]()

    def enter(self, inputs: Sequence[Tensor]) -> None:
        for tensor in inputs:
            self._live.set(tensor, True)

    def vary(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, arguments = name_of(func), named_arguments(func, args, kwargs)
        is_live = any(map(self._live.get, tensors_of(list(arguments.values()))))
        if is_live and self._strength and quantisation.is_quantiser(name):
            output = func(self._dithered(func, arguments), *args[1:], **kwargs)
        elif is_live and self._strength and has_open_ties(name, arguments):
            output = self._ranked_in_any_order(func, arguments)
        elif is_exact(name, arguments):
            output = func(*args, **kwargs)
        elif pure := without_mutation(func):
            output = arguments.pop("out") if "out" in arguments else args[0]
            result = self._compute(pure, arguments)
            (output if output.shape == result.shape else output.resize_(result.shape)).copy_(result)
        elif written_by(func, arguments):
            output = func(*args, **kwargs)
        else:
            output = self._compute(func, arguments)
        if is_live:
            self.enter(tensors_of(output))
        return output

    def _dithered(self, func: Any, arguments: dict[str, Any]) -> Tensor:
        x, *_ = arguments.values()
        if not x.is_floating_point() or arguments.get("decimals"):
            return x  # type: ignore[no-any-return]
        step = quantisation.step_of(name_of(func), arguments, x)
        moved: Tensor = (x + self._draws.by_value(x.float()) * (_DITHER * step)).to(x.dtype)
        return x.copy_(moved) if without_mutation(func) else moved

    def _ranked_in_any_order(self, func: Any, arguments: dict[str, Any]) -> tuple[Tensor, Tensor]:
        keys, axis = arguments["self"], arguments.get("dim", -1)
        order = self._draws.independent([keys.shape[axis]]).argsort()
        values, indices = func(**{**arguments, "self": keys.index_select(axis, order)})
        return values, indices.copy_(order[indices])

    def _compute(self, func: Any, arguments: dict[str, Any]) -> Any:
        """In float32 or wider, and then rounded to the dtype that PyTorch would give."""
        name, dtype = name_of(func), result_dtype(func, arguments)
        if dtype is None:
            return func(**arguments)
        form = self._arithmetic.format(dtype, self.within)
        is_widened = dtype.itemsize < 4 and func.namespace == "aten"
        held = {k: self._held(v, form, is_widened) for k, v in arguments.items()}
        accuracy, terms = accuracy_of(func, arguments), terms_of(name, arguments)
        growth = IN_ORDER * math.sqrt(terms) * form.accumulator.unit if terms > 1 else 0.0
        for key, value in arguments.items() if self._strength and func.namespace == "aten" else ():
            if is_dense_float(value) and self._live.get(value):
                held[key] = self._operand(name, key, held[key], form, accuracy, growth)
        output = func(**held)
        results = tensors_of(output)
        if self._strength and results and is_inexact(results[0].dtype) and results[0].numel():
            self._disturb(name, held, results[0], form, accuracy, growth)
        results = [self._rounded(t, form, dtype if is_widened else t.dtype) for t in results]
        return results[0] if isinstance(output, Tensor) else type(output)(results or output)

    def _held(self, value: Any, form: Format, is_widened: bool) -> Any:
        if isinstance(value, list | tuple):
            return [self._held(item, form, is_widened) for item in value]
        if is_widened and isinstance(value, torch.dtype) and value.is_floating_point:
            return torch.float32
        if not is_dense_float(value):
            return value
        if form.narrowed:
            value = form.rounded(value)
        return value.float() if is_widened and value.itemsize < 4 else value

    def _operand(
        self, name: str, key: str, x: Tensor, form: Format, accuracy: Accuracy | None, growth: float
    ) -> Tensor:
        """A stable kernel gives nearly the exact answer to nearly the given inputs."""
        if accuracy:
            error = elementwise.error_of_argument(accuracy, x, form)
            return x if error is None else self._draws.moved(x, _OF_BOUND, form, error)
        if is_whole(x):
            return x  # Masks, counts and codes are added exactly.
        share = form.unit + growth * (name not in SOFTMAXES and "norm" not in name)
        moved = self._draws.moved(x, share * _UNIFORM, form)
        if name in products.RULES and key in ("self", "mat1", "batch1", "input"):
            # Weights that are rounded anew, as when a norm is folded in, err alike everywhere.
            shape = [x.shape[1], *[1] * (x.dim() - 2)] if key == "input" else x.shape[-1:]
            # What is added to a product may be a mask, whose infinities must stay.
            sizes = moved.nan_to_num(0, 0, 0) if key == "self" and "add" in name else moved
            moved.addcmul_(sizes, self._draws.independent(shape).to(x.dtype), value=form.unit)
        return moved

    def _disturb(
        self,
        name: str,
        arguments: dict[str, Any],
        result: Tensor,
        form: Format,
        accuracy: Accuracy | None,
        growth: float,
    ) -> None:
        if result.is_complex():
            result, accuracy = torch.view_as_real(result.resolve_conj()), None
        share = form.unit + growth * _UNIFORM
        if accuracy:
            share += accuracy.result[form.is_half] * form.ulp * _OF_BOUND
            x = next(iter(tensors_of(list(arguments.values()))), result)
            if (error := elementwise.absolute_error(accuracy, x, result, form)) is not None:
                # Far from zero such formulas lose all of a result that no model would miss.
                error = error + elementwise.error_of_gate(x, form.accumulator.ulp)
                error.add_(result.abs(), alpha=share / _OF_BOUND)
                # They also miss the exact value at which the function saturates.
                self._draws.move_by_argument(result, x, _OF_BOUND, form, error)
                return
        if (drift := drift_of(name, arguments, result, form)) is not None:
            # Rows that repeat one another drift alike, and a later average does not hide that.
            shape = [len(result), 1, result.shape[-1]] if name == "bmm" else []
            result.mul_(1 + drift * self._draws.independent(shape) * self._strength)
        self._draws.move_inexact(result, share, form)

    def _rounded(self, result: Tensor, form: Format, dtype: torch.dtype) -> Tensor:
        if not is_dense_float(result):
            return result
        if self._saturates and form.largest < torch.finfo(result.dtype).max and not form.narrowed:
            result = torch.where(result.isinf(), result, result.clamp(-form.largest, form.largest))
        if form.flushes or form.digits != dtype:
            result = result.copy_(form.rounded(result))
        return result.to(dtype)

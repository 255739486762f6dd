"""A run in PyTorch in which each operator errs at random, by as much as its rule allows."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from runparity._judge.error_model import elementwise, products, quantisation, selections, steps
from runparity._judge.error_model.calls import (
    named_arguments,
    tensors_of,
    without_mutation,
    written_by,
)
from runparity._judge.error_model.formats import Arithmetic, Format, is_inexact
from runparity._judge.error_model.library import ACCURACY, SPECIAL_FUNCTION, Accuracy
from runparity._judge.error_model.reruns import ByStorage, Variation
from runparity._judge.error_model.rules import AT_ITS_WORD, only_copies
from runparity._judge.error_model.sums import IN_ORDER, repeated_share
from runparity._judge.sampling.draws import Draws

# How far a value is moved before it is quantised, in steps. One code in 13 then flips, which adds
# about as much noise as quantising did. Two honest runs differ by no more, however their flips
# multiply, so one run shows the worst case where a smaller move would need thousands.
_DITHER = 0.15
# From a deviation to the half-width of the uniform draws that have it.
_UNIFORM = math.sqrt(3)
# A library's bound is for its worst input, and about three deviations of its errors.
_OF_BOUND = _UNIFORM / 3
_SOFTMAXES = ("_softmax", "_safe_softmax", "_log_softmax")
_SUMS = (*_SOFTMAXES, "sum", "mean", "cumsum", "var", "var_mean", "std", "linalg_vector_norm")
_SQUARE = ("pow", 2)
_ARITHMETIC = ("add", "sub", "rsub", "mul", "addcmul", "_to_copy", "arange")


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
        name, arguments = _name(func), named_arguments(func, args, kwargs)
        is_live = any(map(self._live.get, tensors_of(list(arguments.values()))))
        if is_live and self._strength and quantisation.is_quantiser(name):
            output = func(self._dithered(func, arguments), *args[1:], **kwargs)
        elif is_live and self._strength and _has_open_ties(name, arguments):
            output = self._ranked_in_any_order(func, arguments)
        elif _is_exact(name, arguments):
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
        step = quantisation.step_of(_name(func), arguments, x)
        moved: Tensor = (x + self._draws.independent(x.shape) * (_DITHER * step)).to(x.dtype)
        return x.copy_(moved) if without_mutation(func) else moved

    def _ranked_in_any_order(self, func: Any, arguments: dict[str, Any]) -> tuple[Tensor, Tensor]:
        keys, axis = arguments["self"], arguments.get("dim", -1)
        order = self._draws.independent([keys.shape[axis]]).argsort()
        values, indices = func(**{**arguments, "self": keys.index_select(axis, order)})
        return values, indices.copy_(order[indices])

    def _compute(self, func: Any, arguments: dict[str, Any]) -> Any:
        """In float32 or wider, and then rounded to the dtype that PyTorch would give."""
        name, dtype = _name(func), _result_dtype(func, arguments)
        if dtype is None:
            return func(**arguments)
        form = self._arithmetic.format(dtype, self.within)
        is_widened = dtype.itemsize < 4 and func.namespace == "aten"
        held = {k: self._held(v, form, is_widened) for k, v in arguments.items()}
        accuracy, terms = _accuracy(func, arguments), _terms(name, arguments)
        growth = IN_ORDER * math.sqrt(terms) * form.accumulator.unit if terms > 1 else 0.0
        for key, value in arguments.items() if self._strength and func.namespace == "aten" else ():
            if _is_dense_float(value) and self._live.get(value):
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
        if not _is_dense_float(value):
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
        if _is_whole(x):
            return x  # Masks, counts and codes are added exactly.
        share = form.unit + growth * (name not in _SOFTMAXES and "norm" not in name)
        moved = self._draws.moved(x, share * _UNIFORM, form)
        if name in products.RULES and key in ("self", "mat1", "batch1", "input"):
            # Weights that are rounded anew, as when a norm is folded in, err alike everywhere.
            shape = [x.shape[1], *[1] * (x.dim() - 2)] if key == "input" else x.shape[-1:]
            moved.addcmul_(moved, self._draws.independent(shape).to(x.dtype), value=form.unit)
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
        share, sizes = form.unit + growth * _UNIFORM, None
        if accuracy:
            share += accuracy.result[form.is_half] * form.ulp * _OF_BOUND
            x = next(iter(tensors_of(list(arguments.values()))), result)
            if (error := elementwise.absolute_error(accuracy, x, result, form)) is not None:
                # Far from zero such formulas lose all of a result that no model would miss.
                error = error + elementwise.error_of_gate(x, form.accumulator.ulp)
                share, sizes = _OF_BOUND, error.add(result.abs(), alpha=share / _OF_BOUND)
        if (drift := _drift(name, arguments, result, form)) is not None:
            # Rows that repeat one another drift alike, and a later average does not hide that.
            shape = [len(result), 1, result.shape[-1]] if name == "bmm" else []
            result.mul_(1 + drift * self._draws.independent(shape) * self._strength)
        self._draws.move_inexact(result, share, form, sizes)

    def _rounded(self, result: Tensor, form: Format, dtype: torch.dtype) -> Tensor:
        if not _is_dense_float(result):
            return result
        if self._saturates and form.largest < torch.finfo(result.dtype).max and not form.narrowed:
            result = torch.where(result.isinf(), result, result.clamp(-form.largest, form.largest))
        if form.flushes or form.digits != dtype:
            result = result.copy_(form.rounded(result))
        return result.to(dtype)


@cache
def _name(func: Any) -> str:
    name: str = func.overloadpacket.__name__
    return name.removesuffix("_")


def _is_dense_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and value.layout == torch.strided


def _is_whole(x: Tensor) -> bool:
    # Its ends nearly always settle that.
    return not x.numel() or not (x[(-1,) * x.dim()].item() % 1 or x.frac().any())


def _has_open_ties(name: str, arguments: dict[str, Any]) -> bool:
    is_ranking = name in ("sort", "topk") and not arguments.get("stable")
    return is_ranking and arguments["self"].dim() > 0 and "values" not in arguments


def _is_exact(name: str, arguments: dict[str, Any]) -> bool:
    if name == "_to_copy":
        source, target = arguments["self"].dtype, arguments.get("dtype")
        return not (target and target.is_floating_point and target.itemsize < source.itemsize)
    if name == "div":
        return arguments.get("rounding_mode") is not None
    if name in selections.MOVES:
        return only_copies(name, arguments)
    rounds_nothing = (AT_ITS_WORD, elementwise.EXACT_OPERATORS, selections.RULES, steps.RULES)
    return any(name in names for names in rounds_nothing) or name.startswith(
        ("quantize_", "fake_quantize_", "_fake_quantize_", "choose_qparams")
    )


def _result_dtype(func: Any, arguments: dict[str, Any]) -> torch.dtype | None:
    """Of the floating results, if there may be any."""
    if dtype := arguments.get("dtype") or arguments.get("out_dtype"):
        return dtype if is_inexact(dtype) else None
    given = [t for t in tensors_of(list(arguments.values())) if is_inexact(t.dtype)]
    if not given or _name(func).startswith("dequantize_"):
        return torch.float32
    if torch.Tag.pointwise not in func.tags:
        return given[0].dtype
    dtypes = {t.dtype for t in given if t.dim()} or {t.dtype for t in given}
    dtype = dtypes.pop()
    return torch.promote_types(dtype, dtypes.pop()) if dtypes else dtype


def _accuracy(func: Any, arguments: dict[str, Any]) -> Accuracy | None:
    """Of an operator that works element by element."""
    name = _name(func)
    if name in _ARITHMETIC or "dequantize" in name or (name, arguments.get("exponent")) == _SQUARE:
        return Accuracy((0, 0))
    return ACCURACY.get(name, SPECIAL_FUNCTION if torch.Tag.pointwise in func.tags else None)


def _terms(name: str, arguments: dict[str, Any]) -> int:
    """How long its sums are."""
    if name in products.RULES:
        return products.terms_of(name, arguments)
    if name == "native_layer_norm":
        return math.prod(arguments["normalized_shape"])
    if name == "native_group_norm":
        return int(arguments["C"] * arguments["HxW"] // arguments["group"])
    if name.startswith("avg_pool"):
        return math.prod(arguments["kernel_size"])
    return math.prod(arguments["self"].shape[axis] for axis in _summed_axes(name, arguments))


def _summed_axes(name: str, arguments: dict[str, Any]) -> list[int]:
    if name not in _SUMS or not (rank := arguments["self"].dim()):
        return []
    axes = arguments.get("dim")
    return sorted(a % rank for a in ([axes] if isinstance(axes, int) else axes or range(rank)))


def _drift(name: str, arguments: dict[str, Any], result: Tensor, form: Format) -> Tensor | None:
    """By what share adding in order may miss each sum, because its terms repeat."""
    # On average, a partial sum is half of the total.
    unit = form.accumulator.unit / 2
    if name == "bmm":
        weights = arguments["self"]
        shares = repeated_share(weights, unit) if weights[-1, -1].min() >= 0 else None
        return shares
    axes = _summed_axes(name, arguments)
    if not axes or name not in ("_softmax", "_safe_softmax", "sum", "mean", "cumsum"):
        return None
    terms = result if "softmax" in name else arguments["self"]
    if not terms.is_floating_point() or _is_whole(terms):
        return None
    last = list(range(-len(axes), 0))
    if (shares := repeated_share(terms.movedim(axes, last).flatten(last[0]), unit)) is None:
        return None
    shares = shares.reshape([1 if a in axes else size for a, size in enumerate(terms.shape)])
    return shares if shares.dim() == result.dim() else shares.reshape(result.shape)

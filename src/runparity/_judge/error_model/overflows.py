"""Finds the value that spoils an output by overflowing the runner's declared precision."""

from __future__ import annotations

import bisect
import functools
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from runparity._base.dtypes import spell_dtype
from runparity._base.torch_internals import pytree, schema
from runparity._judge.error_model.calls import tensors_of
from runparity._judge.error_model.formats import Arithmetic, Format, is_dense_float
from runparity._judge.error_model.reruns import Reruns, Variation
from runparity._judge.expected import Expected

# Their results are whatever the memory held.
_UNINITIALISED = "empty"


def with_overflows(
    references: Sequence[Sequence[Expected]], rerun: Reruns, arithmetic: Arithmetic
) -> list[list[Expected]]:
    """By call and output, each with the first overflow that changes it.

    Most overflows change nothing. A mask of the lowest float32 does its work as minus infinity.
    """

    @functools.cache
    def run(count: float) -> tuple[list[list[Tensor]], list[str]]:
        variation = _Overflowing(arithmetic, count)
        return rerun(variation), variation.overflows

    def culprit(call: int, output: int) -> str:
        def is_spoilt_by(count: float) -> bool:
            spoilt, sound = (run(number)[0][call][output] for number in (count, 0))
            return spoilt.shape != sound.shape or not spoilt.isclose(sound, 0, 0, True).all()

        if not (overflows := run(math.inf)[1]) or not is_spoilt_by(math.inf):
            return ""
        return overflows[bisect.bisect(range(1, len(overflows)), False, key=is_spoilt_by)]

    return [
        [replace(expected, overflow=culprit(step, output)) for output, expected in enumerate(call)]
        for step, call in enumerate(references)
    ]


class _Overflowing(Variation):
    """Keeps all of PyTorch's digits, and lets the first `count` overflows happen."""

    def __init__(self, arithmetic: Arithmetic, count: float) -> None:
        super().__init__()
        self._arithmetic, self._count = arithmetic, count
        self.overflows: list[str] = []
        self._names: dict[torch.UntypedStorage, str] = {}
        self._layers = [""]

    def begin(self, module: torch.nn.Module) -> None:
        self._module = module
        for path, weight in (*module.named_parameters(), *module.named_buffers()):
            self._name(weight, f"the weight {_own(path)}")

    def enter(self, inputs: Sequence[Tensor]) -> None:
        for number, tensor in enumerate(inputs):
            self._name(tensor, f"input {number}")

    @contextmanager
    def active(self) -> Iterator[None]:
        with ExitStack() as hooks:
            for path, layer in self._module.named_modules():
                if not isinstance(layer, torch.jit.ScriptModule):
                    enter = functools.partial(self._enter_layer, _own(path))
                    hooks.enter_context(layer.register_forward_pre_hook(enter))
                    hooks.enter_context(layer.register_forward_hook(self._leave_layer))
            # A fused attention would hide its scores.
            with sdpa_kernel(SDPBackend.MATH), self:
                yield

    def vary(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, layer = func.overloadpacket.__name__, self._layers[-1]
        place = f" in layer {layer}" if layer else ""
        is_writing = schema(func).is_mutable

        def held(value: Any) -> Any:
            if isinstance(value, float):
                return self._held_number(value, place)
            if not is_dense_float(value) or (is_writing and value is args[0]):
                return value
            known = self._names.get(value.untyped_storage())
            return self._held(value, known or f"a constant that {name} reads{place}")

        output = func(*pytree.tree_map(held, args), **pytree.tree_map(held, kwargs))
        for result in filter(is_dense_float, tensors_of(output)):
            if _UNINITIALISED in name:
                result.zero_()
            elif (kept := self._held(result, f"the result of {name}{place}")) is not result:
                result.copy_(kept)
        return output

    def _enter_layer(self, path: str, *_: object) -> None:
        self._layers.append(path)

    def _leave_layer(self, *_: object) -> None:
        self._layers.pop()

    def _name(self, tensor: Tensor, name: str) -> None:
        if is_dense_float(tensor) and type(tensor.data) is Tensor:
            self._names[tensor.untyped_storage()] = name

    def _held_number(self, number: float, place: str) -> float:
        form = self._arithmetic.format(torch.float64)
        if not form.largest < abs(number) < math.inf:
            return number
        happens = self._happens(f"the constant {number:.3g}{place}", form)
        return number * math.inf if happens else number

    def _held(self, tensor: Tensor, what: str) -> Tensor:
        form = self._arithmetic.format(tensor.dtype)
        if not form.narrowed:
            return tensor
        overflows = tensor.to(form.digits).isinf() & tensor.isfinite()
        if not overflows.any():
            return tensor
        beyond = tensor[overflows]
        worst = beyond[beyond.abs().argmax()].item()
        happens = self._happens(f"{what}, which reaches {worst:.3g},", form)
        return torch.where(overflows, tensor * math.inf, tensor) if happens else tensor

    def _happens(self, what: str, form: Format) -> bool:
        self.overflows.append(
            f"{what} overflows the runner's {spell_dtype(form.digits)} (largest value "
            f"{form.largest:.5g}). Bring it into that range, or compute in a wider dtype"
        )
        return len(self.overflows) <= self._count


def _own(path: str) -> str:
    """The user's name for a part of their model, which the reference holds as `model`."""
    return path.partition(".")[2]

"""A user's half-precision model, and which of its modules PyTorch itself needs in float32."""

from __future__ import annotations

import copy
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from runparity._api.task_records import KeptModule
from runparity._base.tensors import HALF_DTYPES
from runparity._base.torch_internals import pytree
from runparity._cases.flatten import FlatVector
from runparity._cases.float32_modules import code_for, keep_in_float32
from runparity._engine.blame import Invalid
from runparity._engine.subject import Subject
from runparity._judge.accuracy import snr

# Against the float model: below the first a model is spoilt, and from the second it is mended.
SPOILT_DB, MENDED_DB = 20.0, 26.0
_MOST_RUNS = 200
# Masks hold the least finite float32, which is no amount.
_MASK = 1e30


class HalfModel:
    """Names are those of the user's model. The case's provenance says where that is."""

    def __init__(self, subject: Subject, module: torch.nn.Module, half: torch.dtype) -> None:
        self._subject, self._module, self.half = subject, module, half
        self._provenance = subject.case.provenance

    @classmethod
    def of(cls, subject: Subject) -> HalfModel | None:
        if not isinstance(module := subject.case.module, torch.nn.Module):
            return None
        dtypes = {weight.dtype for weight in module.parameters()}
        return next((cls(subject, module, half) for half in HALF_DTYPES if half in dtypes), None)

    def code(self, names: Sequence[str]) -> str:
        code, caveat = code_for(names, self.half), self._provenance.float32_caveat
        return f"{code}\n# {caveat}" if caveat else code

    def class_of(self, name: str) -> str:
        return type(self._own(self._module).get_submodule(name)).__name__

    def promoted(self, names: Sequence[str]) -> torch.nn.Module:
        holder = self._subject.make_module(self._module)
        if "" in names:
            keep_in_float32(holder, self._original, ["model"], self.half)
        module: torch.nn.Module = holder.get_submodule("model")
        if "" not in names:
            original = self._own(self._original.get_submodule("model"))
            keep_in_float32(self._own(module), original, names, self.half)
            self._provenance.after_promotion(module)
        return module

    def needed_by_pytorch(self, vector: FlatVector) -> list[KeptModule]:
        """Few and small modules that mend it, if PyTorch's own answer is spoilt."""
        try:
            floats = self._run(vector, self.promoted([""]))
        except Invalid:
            return []  # It casts to half precision by itself, so there is no float model.
        runs = iter(range(_MOST_RUNS))

        @functools.cache
        def decibels(names: tuple[str, ...]) -> float:
            if next(runs, None) is None:
                return -math.inf
            try:
                found = snr(floats, self._run(vector, self.promoted(names)))
            except Invalid:  # Such as a module that writes its result into a half-precision cache.
                return -math.inf
            return math.inf if found is None else found

        if decibels(()) >= SPOILT_DB:
            return []
        first = dataclasses.replace(vector, calls=vector.calls[:1])
        inside, peaks = self._survey(first)
        names = _finest(inside, lambda names: decibels(tuple(sorted(names))) >= MENDED_DB)
        return [self._described(name, peaks[name]) for name in inside if name in names]

    @functools.cached_property
    def _original(self) -> torch.nn.Module:
        """In a holder. The float model has the weights that narrowing made infinite."""
        wide = self._subject.case.unquantised
        if isinstance(wide, torch.nn.Module) and _form(wide) == _form(self._module):
            return torch.nn.ModuleDict({"model": wide})
        return copy.deepcopy(self._subject.make_module()).float()

    def _own(self, module: torch.nn.Module) -> torch.nn.Module:
        return module.get_submodule(self._provenance.wraps)

    def _run(self, vector: FlatVector, module: torch.nn.Module) -> list[torch.Tensor]:
        return [output for call in self._subject.run_eager(vector, module) for output in call]

    def _survey(self, vector: FlatVector) -> tuple[dict[str, list[str]], dict[str, float]]:
        """In float32: the modules that each one calls, and the largest value that it meets."""
        whole, watch = self.promoted([""]), _Watch()
        for name, module in self._own(whole).named_modules():
            # Functions, which the copies of the module share.
            if name:
                module.register_forward_pre_hook(lambda *_, name=name: watch.enter(name))
                module.register_forward_hook(lambda *_: watch.leave())
        with watch:
            self._run(vector, whole)
        return watch.inside, watch.peaks

    def _described(self, name: str, peak: float) -> KeptModule:
        overflows = peak > torch.finfo(self.half).max
        return KeptModule(
            name=name,
            module=self.class_of(name),
            cause="model",
            overflows=overflows,
            message=f"its values reach {peak:.2g}" * overflows,
        )


class _Watch(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.inside: dict[str, list[str]] = {"": []}
        self.peaks = {"": 0.0}
        self._open = [""]

    def enter(self, name: str) -> None:
        if name not in self.inside:
            owner = next(n for n in reversed(self._open) if not n or name.startswith(f"{n}."))
            self.inside[owner].append(name)
            self.inside[name], self.peaks[name] = [], 0.0
        self._open.append(name)

    def leave(self) -> None:
        self._open.pop()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        for value in pytree.tree_leaves((args, kwargs, result)) if self._open[1:] else ():
            if isinstance(value, torch.Tensor) and value.is_floating_point() and value.numel():
                sizes = value.detach().float().abs()
                peak = sizes.where(sizes < _MASK, 0).max().item()
                self.peaks |= {name: max(self.peaks[name], peak) for name in self._open}
        return result


def _form(module: torch.nn.Module) -> list[tuple[str, type]]:
    return [(name, type(part)) for name, part in module.named_modules()]


def _finest(inside: dict[str, list[str]], mends: Callable[[list[str]], bool]) -> list[str]:
    """From the whole model down, a module gives way to those of its parts that are needed."""
    chosen, open_ones = [""], [""]
    while open_ones:
        name = open_ones.pop()
        others = [other for other in chosen if other != name]
        if inside[name] and mends([*others, *inside[name]]):
            needed = _needed(inside[name], others, mends)
            chosen, open_ones = [*others, *needed], [*open_ones, *needed]
    return chosen


def _needed(names: list[str], given: list[str], mends: Callable[[list[str]], bool]) -> list[str]:
    """All the names mend it, together with those that are given."""
    if mends(given):
        return []
    if len(names) == 1:
        return names
    first, second = names[: len(names) // 2], names[len(names) // 2 :]
    second = _needed(second, [*given, *first], mends)
    return [*_needed(first, [*given, *second], mends), *second]

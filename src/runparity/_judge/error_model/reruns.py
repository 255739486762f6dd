"""Runs of a module in PyTorch in which some operators behave as another honest runtime's might."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from runparity._api.cases import Previous, feed
from runparity._base.tensors import HALF_DTYPES
from runparity._base.torch_internals import HigherOrderOperator, TorchDispatchMode
from runparity._judge.error_model.calls import NoFloat64Form, tensors_of

PLAIN_TENSORS = (Tensor, torch.nn.Parameter)
_CONTROL_FLOW = ("cond", "while_loop", "map_impl", "scan")
_MANY_SCORES = 2**20
_Fact = TypeVar("_Fact")


class Variation(TorchDispatchMode):
    supports_higher_order_operators = True
    # Whether it is to see the steps of attention and LSTM, which fused kernels would hide.
    takes_composites_apart = False

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        # The dtype of a half-precision call that may widen inside, as attention and RMS norm do.
        self.within: torch.dtype | None = None

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if isinstance(func, HigherOrderOperator):
            with self:
                return _control_flow(func.name(), *args)
        if any(kind not in PLAIN_TENSORS for kind in types):
            return NotImplemented  # The subclass turns this into operators on plain tensors.
        if func.is_view or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs or {})
        return self.vary(func, args, kwargs or {})

    def begin(self, module: torch.nn.Module) -> None:
        """Hear of the instance that is about to be called."""

    def enter(self, inputs: Sequence[Tensor]) -> None:
        """Hear of a call's inputs."""

    @contextmanager
    def active(self) -> Iterator[None]:
        with _Composites(self) if self.takes_composites_apart else nullcontext(), self:
            yield

    def vary(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Call an operator that is no view."""
        raise NotImplementedError


@dataclass
class Reruns:
    """One vector's calls, which can be made under any variation."""

    make_module: Callable[[], torch.nn.Module]
    program: torch.export.ExportedProgram
    calls: Sequence[Sequence[Tensor | Previous]]

    @property
    def shapes(self) -> str:
        return repr([[getattr(value, "shape", value) for value in call] for call in self.calls])

    def __call__(self, variation: Variation) -> list[list[Tensor]]:
        return [[output.detach().clone() for output in call] for call in self.each_call(variation)]

    def each_call(self, variation: Variation) -> Iterator[list[Tensor]]:
        """The next call may change state that an output is a view of."""

        def call(inputs: list[Tensor]) -> list[Tensor]:
            with torch.no_grad():
                variation.enter(inputs)
                # Under the variation, so that it can follow what an earlier call gave.
                with variation.active():
                    return list(module(*(tensor.clone() for tensor in inputs)))

        # In eager, control flow goes through the compiler, which no variation can follow.
        targets = (getattr(node.target, "__name__", "") for node in self.program.graph.nodes)
        is_branching = any(name in _CONTROL_FLOW for name in targets)
        module = copy.deepcopy(self.program.module()) if is_branching else self.make_module()
        variation.begin(module)
        return feed(self.calls, call)


class ByStorage(Generic[_Fact]):
    """Facts about tensors, which follow views and writes, and end with the memory."""

    def __init__(self) -> None:
        self._facts = WeakIdKeyDictionary()

    def get(self, tensor: Tensor) -> _Fact | None:
        return self._facts.get(tensor.untyped_storage()) if _has_storage(tensor) else None

    def set(self, tensor: Tensor, fact: _Fact) -> None:
        if _has_storage(tensor):
            self._facts[tensor.untyped_storage()] = fact


def _has_storage(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and type(tensor) in PLAIN_TENSORS


class _Composites(TorchFunctionMode):
    def __init__(self, variation: Variation) -> None:
        super().__init__()
        self._variation = variation

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        values = [*args, *kwargs.values()]
        dtypes = {tensor.dtype for tensor in tensors_of(values) if tensor.is_floating_point()}
        dtypes |= {value for value in values if isinstance(value, torch.dtype)}
        self._variation.within = next((half for half in HALF_DTYPES if dtypes == {half}), None)
        name = getattr(func, "__name__", "")
        if "attention" in name:
            with sdpa_kernel(SDPBackend.MATH):
                is_plain = name.startswith("scaled_dot_product_attention")
                return (_attend_by_head if is_plain else func)(*args, **kwargs)
        if "lstm" in name:
            with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
                return func(*args, **kwargs)
        return func(*args, **kwargs)


def _attend_by_head(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    *rest: Any,
    **named: Any,
) -> Tensor:
    """Long sequences go one head at a time, which bounds the memory that their scores take."""
    attend = torch.nn.functional.scaled_dot_product_attention
    if query.dim() < 3 or query.shape[:-1].numel() * key.shape[-2] < _MANY_SCORES:
        return attend(query, key, value, attn_mask, *rest, **named)
    heads = query.shape[-3]

    def part(tensor: Any, head: int) -> Any:
        if tensor is None or tensor.dim() < 3:
            return tensor
        return tensor.narrow(-3, head * tensor.shape[-3] // heads, 1)

    parts = ([part(t, head) for t in (query, key, value, attn_mask)] for head in range(heads))
    return torch.cat([attend(*tensors, *rest, **named) for tensors in parts], -3)


def _control_flow(name: str, *args: Any) -> Any:
    if name == "cond":
        predicate, if_true, if_false, operands = args
        return (if_true if predicate else if_false)(*operands)
    if name == "while_loop":
        goes_on, body, carried, constants = args
        while goes_on(*carried, *constants):
            carried = body(*carried, *constants)
        return tuple(carried)
    if name == "map_impl":
        body, mapped, constants = args
        steps = [body(*items, *constants) for items in zip(*mapped, strict=True)]
        return [torch.stack(column) for column in zip(*steps, strict=True)]
    raise NoFloat64Form(name)

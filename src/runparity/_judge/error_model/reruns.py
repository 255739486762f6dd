"""Runs of a module in PyTorch in which some operators behave as another honest runtime's might."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor

from runparity._base.torch_internals import HigherOrderOperator, TorchDispatchMode
from runparity._judge.error_model.calls import NoFloat64Form

PLAIN_TENSORS = (Tensor, torch.nn.Parameter)


class Variation(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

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

    def active(self) -> AbstractContextManager[Any]:
        return self

    def vary(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Call an operator that is no view."""
        raise NotImplementedError


# The module's outputs under a variation, by call.
Rerun = Callable[[Variation], list[list[Tensor]]]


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

"""Keeps the names of a model's modules when it has become a graph, as it does in PT2E."""

import contextlib
import functools
import inspect
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import GraphModule, Interpreter, Node
from torch.fx import traceback as fx_traceback

_STACK = "nn_module_stack"


@contextlib.contextmanager
def modules_named(root: torch.nn.Module) -> Iterator[None]:
    """Export does this by itself only for an outermost graph."""
    graphs = [
        (path, module)
        for path, module in root.named_modules()
        if isinstance(module, GraphModule) and any(_STACK in n.meta for n in module.graph.nodes)
    ]
    for path, module in graphs:
        module.forward = functools.partial(_interpret, module, path)
    try:
        yield
    finally:
        for _, module in graphs:
            del module.forward


def _interpret(module: GraphModule, path: str, *args: Any, **kwargs: Any) -> Any:
    forward = inspect.signature(type(module).forward).bind(module, *args, **kwargs)
    forward.apply_defaults()
    with fx_traceback.preserve_node_meta():
        return _Naming(module, path).run(*forward.args[1:])


class _Naming(Interpreter):
    def __init__(self, module: GraphModule, path: str) -> None:
        super().__init__(module)
        self.extra_traceback, self._path = False, path

    def run_node(self, n: Node) -> Any:
        meta = n.meta
        stack = {"": ("", "torch.nn.modules.module.Module")}
        for key, (path, kind) in meta.get(_STACK, {"": ("", "torch.fx.GraphModule")}).items():
            stack[f"{self._path}_{key}"] = (f"{self._path}.{path}".rstrip("."), kind)
        n.meta = {key: meta[key] for key in ("stack_trace",) if key in meta} | {_STACK: stack}
        try:
            return super().run_node(n)
        finally:
            n.meta = meta

"""Keeps the tables that PyTorch would build again for every compile.

Nothing here changes what is compiled. Each function applies only if it finds the source that it was
written for, and each table is built again once further operators have been registered.
"""

import collections.abc
import contextlib
import copy
import functools
import hashlib
import inspect
import sys
from importlib import import_module
from typing import Any, NamedTuple

import torch

from runparity._base.torch_internals import OpOverload

# Digests of all of `_override_composite_implicit_decomp`, since a further step would be lost.
# They are of torch 2.11 to 2.13, of 2.14 and of 2.16.
_KNOWN_OVERRIDES = "4422dc79d0792af7", "e96e2a4f053f0684", "7a3af8d5c75f0289"


@functools.cache
def keep_export_tables() -> None:
    _keep_operator_scans(import_module("torch._export.utils"))
    _skip_annotations(import_module("torch._ops"))
    _keep_overrides(import_module("torch.export.exported_program"))


@functools.cache
def keep_onnx_registry() -> None:
    """It parses the source of some 500 functions."""
    module = import_module("torch.onnx._internal.exporter._registration")
    kind = getattr(module, "ONNXRegistry", None)
    if not _has(kind, "from_torchlib", "registry = cls()", "get_torchlib_ops()"):
        return
    assert kind is not None
    if not _has(kind, "__init__", "self.functions: dict"):
        return
    build = kind.from_torchlib

    @functools.lru_cache(maxsize=2)
    def built(operators: frozenset[str], *args: Any, **kwargs: Any) -> Any:
        return build(*args, **kwargs)

    def from_torchlib(*args: Any, **kwargs: Any) -> Any:
        """A copy, since a caller may add to it."""
        operators = frozenset(torch._C._dispatch_get_all_op_names())
        registry = copy.copy(built(operators, *args, **kwargs))
        registry.functions = {name: list(found) for name, found in registry.functions.items()}
        return registry

    kind.from_torchlib = staticmethod(from_torchlib)


def _keep_operator_scans(utils: Any) -> None:
    """Each decomposition looks up every composite operator, once for each namespace."""
    name = "_collect_all_valid_cia_ops_for_namespace"
    is_known = _has(utils, name, "_materialize_cpp_cia_ops()", "_is_preservable_cia_op(")
    if not (is_known and all(hasattr(torch.library, each) for each in ("_defs", "_impls"))):
        return
    materialise, collect = utils._materialize_cpp_cia_ops, getattr(utils, name)
    materialised = functools.lru_cache(maxsize=1)(lambda registrations: materialise())
    kept: dict[str, tuple[object, set[Any]]] = {}

    def collected(namespace: Any) -> set[Any]:
        materialised(registrations := _registrations())
        # A namespace lists an operator only once somebody has looked it up.
        state = registrations, len(namespace._dir)
        if namespace.name not in kept or kept[namespace.name][0] != state:
            kept[namespace.name] = state, collect(namespace)
        return set(kept[namespace.name][1])

    utils._materialize_cpp_cia_ops = lambda: materialised(_registrations())
    setattr(utils, name, collected)


def _registrations() -> tuple[int, ...]:
    """Operators come with an import, a loaded library, or a call of torch.library."""
    sources = sys.modules, torch.ops.loaded_libraries, torch.library._defs, torch.library._impls
    return tuple(map(len, sources))


class _Override(NamedTuple):
    """What PyTorch made of an operator that had the kernels `before`, and no fake rule."""

    before: dict[Any, Any]
    kernels: dict[Any, Any]
    fake_rule: Any


def _keep_overrides(module: Any) -> None:
    """Each decomposition gives some 20 kernels to every composite operator, and takes them back."""
    name = "_override_composite_implicit_decomp"
    if hashlib.sha256(_source(module, name).encode()).hexdigest()[:16] not in _KNOWN_OVERRIDES:
        return
    override, composite = getattr(module, name), torch._C.DispatchKey.CompositeImplicitAutograd
    fake_rules = import_module("torch._subclasses.fake_impls").op_implementations_dict
    kept: dict[Any, _Override] = {}

    @contextlib.contextmanager
    def overriding(decompositions: dict[Any, Any]) -> collections.abc.Iterator[None]:
        known, others = [], {}
        for op, decomposition in decompositions.items():
            if (found := kept.get(op)) and found.before == op.py_kernels and op not in fake_rules:
                known.append((op, decomposition, found))
            else:
                others[op] = decomposition
        plain = (op for op in others if isinstance(op, OpOverload) and op not in fake_rules)
        new = {op: op.py_kernels.copy() for op in plain}
        with override(others):
            kept.update((op, _Override(new[op], {**op.py_kernels}, fake_rules[op])) for op in new)
            for op, decomposition, found in known:
                _set_kernels(op, found.kernels)
                op.py_kernels[composite], fake_rules[op] = decomposition, found.fake_rule
            try:
                yield
            finally:
                for op, _, found in known:
                    _set_kernels(op, found.before)
                    module._deregister_op_impl(op)

    setattr(module, name, overriding)


def _set_kernels(op: Any, kernels: dict[Any, Any]) -> None:
    op.py_kernels.clear()
    op.py_kernels.update(kernels)
    op._dispatch_cache.clear()


class _PlainCallable:
    """Stands for `Callable`, and makes nothing of a subscript."""

    def __getitem__(self, item: object) -> object:
        return collections.abc.Callable

    def __instancecheck__(self, value: object) -> bool:
        return callable(value)


def _skip_annotations(ops: Any) -> None:
    """`py_impl` runs 12,000 times in each decomposition, and spends most of that on annotations."""
    if _has(ops.OperatorBase, "py_impl", "def inner(fn: Callable[_P, _T])"):
        ops.Callable = _PlainCallable()


def _has(owner: object, name: str, *lines: str) -> bool:
    source = _source(owner, name)
    return all(line in source for line in lines)


def _source(owner: object, name: str) -> str:
    try:
        return inspect.getsource(getattr(owner, name))
    except (AttributeError, OSError, TypeError):
        return ""

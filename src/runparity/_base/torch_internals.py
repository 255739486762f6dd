"""Every private name of torch that runparity uses. A new release can break only this file.

The functions import on first use, where that takes long.
"""

from contextlib import suppress
from importlib import import_module
from operator import attrgetter
from typing import Any, BinaryIO

import torch
from torch._library.custom_ops import CustomOpDef
from torch._ops import HigherOrderOperator, OpOverload
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, is_traceable_wrapper_subclass

__all__ = [
    "FakeTensorMode",
    "HigherOrderOperator",
    "OpOverload",
    "TorchDispatchMode",
    "is_traceable_wrapper_subclass",
    "pytree",
]

# Torch has the operators of `quantized_decomposed`, but registers them only with this module.
QUANTISED_OPERATORS = "torch.ao.quantization.fx._decomposed"


def schema(operator: Any) -> torch.FunctionSchema:
    found: torch.FunctionSchema = operator._schema
    return found


def schema_if_any(target: object) -> Any:
    """A graph also calls plain functions, such as getitem."""
    return getattr(target, "_schema", None)


def without_dispatch_modes() -> Any:
    """A context in which no TorchDispatchMode sees the operators."""
    return import_module("torch.utils._python_dispatch")._disable_current_modes()


def operator_names() -> list[str]:
    return torch._C._dispatch_get_all_op_names()


def native_library() -> str:
    return torch._C.__file__


def assume(condition: Any) -> None:
    """Tell export that a condition on sizes holds."""
    torch._check(condition)


def register_quantised_operators() -> None:
    import_module(QUANTISED_OPERATORS)


def import_exporter() -> None:
    for module in ("torch._dynamo", "torch.export._trace", "torch.export.pt2_archive._package"):
        # A worker's own torch may be older than any that runparity runs under.
        with suppress(ImportError):
            import_module(module)


def import_serialiser() -> None:
    for module in ("torch._export.serde.serialize", "torch.export.pt2_archive._package"):
        import_module(module)


def programs_in(archive: BinaryIO) -> dict[str, torch.export.ExportedProgram]:
    from torch.export.pt2_archive._package import load_pt2

    return load_pt2(archive).exported_programs


def operator_path(value: object) -> str:
    """Where `torch.ops` has an operator or a library of them, which pickle refuses."""
    if isinstance(value, CustomOpDef):
        value = value._opoverload
    if isinstance(value, HigherOrderOperator):
        return f"higher_order.{value.name()}"
    if isinstance(value, torch._ops._OpNamespace):
        return value.name
    return str(value) if isinstance(value, OpOverload | torch._ops.OpOverloadPacket) else ""


def operator_at(path: str) -> Any:
    return attrgetter(path)(torch.ops)


def dynamo() -> Any:
    """The package of `config`, `error_on_graph_break` and `utils.counters`."""
    return import_module("torch._dynamo")


def inductor() -> Any:
    """The package of `aoti_compile_and_package` and `aoti_load_package`."""
    return import_module("torch._inductor")


def ask_for_vector_instructions() -> None:
    """Inductor does that in every process, by building and running a program for each set."""
    import_module("torch._inductor.cpu_vec_isa").pick_vec_isa()


def import_inductor_compiler() -> None:
    import_module("torch._inductor.compile_fx")


def spec_violation() -> type[Exception]:
    from torch._export.verifier import SpecViolationError

    return SpecViolationError


def control_flow(name: str) -> Any:
    """`map` or `scan`."""
    return getattr(import_module(f"torch._higher_order_ops.{name}"), name)


def opinfo_table() -> list[Any]:
    return list(import_module("torch.testing._internal.common_methods_invocations").op_db)


def range_of(size: Any, ranges: Any) -> Any:
    from torch.utils._sympy.value_ranges import bound_sympy

    return bound_sympy(size, ranges)


def check_input_sizes(inputs: list[Node], given: Any, ranges: Any) -> None:
    """`given` has each input with its path in the tree of arguments. Raises RuntimeError."""
    from torch._export.utils import _check_input_constraints_for_graph

    _check_input_constraints_for_graph(inputs, given, ranges)


def shape_environment(module: GraphModule) -> Any:
    from torch._export.utils import _get_shape_env_from_gm

    return _get_shape_env_from_gm(module)


def tensor_metadata(tensor: torch.Tensor) -> Any:
    from torch.fx.passes.shape_prop import _extract_tensor_metadata

    return _extract_tensor_metadata(tensor)

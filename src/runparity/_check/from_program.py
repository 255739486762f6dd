"""An exported program, from a .pt2 file, as a model."""

import contextlib
import re
import zipfile
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch.export import Dim, ExportedProgram
from torch.export.graph_signature import InputKind

from runparity._api.cases import Provenance, Vector
from runparity._api.rng import Rng
from runparity._base.dtypes import spell_dtype
from runparity._base.errors import UsageError, describe_exception
from runparity._base.tensors import HALF_DTYPES
from runparity._base.text import first_line
from runparity._base.torch_internals import QUANTISED_OPERATORS, programs_in, pytree
from runparity._check.model import Model, Size, Slot, cast_weights, widening

_GRAPH_FILE = re.compile(r"(^|/)models/[^/]+\.json$")
_EXPECTED = "Expected a whole .pt2 file, as torch.export.save writes it."
# A program names operators and types that only these imports register.
_PROVIDERS = {
    b"torch.ops.quantized_decomposed.": QUANTISED_OPERATORS,
    b"torchao": "torchao.quantization",
    b"transformers.modeling_outputs.": "transformers.modeling_outputs",
}
_DTYPE_CHECK = torch.ops.aten._assert_tensor_metadata.default


def import_providers(path: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            texts = [archive.read(name) for name in archive.namelist() if _GRAPH_FILE.search(name)]
    except Exception:
        texts = []
    if not texts:
        raise UsageError(
            f"{path} is cut off, damaged or no exported program. {_EXPECTED} If torch 2.7 or "
            "earlier saved it, export and save it again."
        )
    for mark, module in _PROVIDERS.items():
        if any(mark in text for text in texts):
            with contextlib.suppress(ImportError):
                import_module(module)


def load(path: Path, dtype: torch.dtype | None) -> Model:
    import_providers(path)
    try:
        # torch.export.load hides why an archive fails.
        with path.open("rb") as file:
            programs = programs_in(file)
        program = programs.get("model") or next(iter(programs.values()))
    except Exception as error:
        cause = error
        while isinstance(cause.__cause__, Exception):
            cause = cause.__cause__
        problem = first_line(describe_exception(cause))
        raise UsageError(
            f"torch {torch.__version__} cannot load {path}: {problem}\n{_EXPECTED} If it has "
            "operators or types of your own, load it in a function and give FILE.py:function."
        ) from None
    if len(programs) > 1 and "model" not in programs:
        raise UsageError(
            f"{path} holds several programs: {', '.join(programs)}. Save one with "
            "torch.export.save, or return one from a function and give FILE.py:function."
        )
    return of(program, dtype, is_reloaded=True)


def of(program: ExportedProgram, dtype: torch.dtype | None, *, is_reloaded: bool = False) -> Model:
    specs = zip(program.graph.nodes, program.graph_signature.input_specs, strict=False)
    inputs = [(node, spec.arg) for node, spec in specs if spec.kind == InputKind.USER_INPUT]
    declared = [node.meta.get("val") for node, _ in inputs]
    leaves = _example(program, declared)
    positions = [i for i, value in enumerate(declared) if isinstance(value, torch.Tensor)]
    module = _Flattened(program, leaves, positions)
    found = _cast(module, program, [leaves[i] for i in positions], dtype) if dtype else set()
    example = [leaves[i].to(dtype) if leaves[i].dtype in found else leaves[i] for i in positions]
    shapes = [declared[i].shape for i in positions]
    slots = [
        Slot(inputs[i][1].name, tensor.dtype, [_size(program, size) for size in shape])
        for i, tensor, shape in zip(positions, example, shapes, strict=True)
    ]
    provenance = Provenance("program", [slot.name for slot in slots], is_reloaded)
    dynamic = _dynamic_shapes(program, shapes)
    unquantised = None
    if dtype is not None and dtype in HALF_DTYPES and found == {torch.float32}:
        unquantised = widening(_Flattened(program, leaves, positions), dtype)
    return Model(
        module,
        slots,
        [Vector("example", tuple(example))],
        lambda tensors: tuple(tensors.values()),
        dtype,
        converts={torch.float32, *found},
        keeps_example=dynamic is not None,
        settings={"dynamic_shapes": dynamic, "unquantised": unquantised, "provenance": provenance},
    )


class _Flattened(torch.nn.Module):
    """Takes the tensors alone, since a program may have both arguments and keywords."""

    def __init__(self, program: ExportedProgram, leaves: list[Any], positions: list[int]) -> None:
        super().__init__()
        self.program = program.module(check_guards=False)
        # The slots check the inputs, and PyTorch's hook does not survive a copy.
        self.program._forward_pre_hooks.clear()
        self.program._forward_pre_hooks_with_kwargs.clear()
        tree = program.call_spec.in_spec

        def arguments(tensors: Sequence[torch.Tensor]) -> Any:
            given = dict(zip(positions, tensors, strict=True))
            return pytree.tree_unflatten([given.get(i, v) for i, v in enumerate(leaves)], tree)

        self.arguments = arguments

    def forward(self, *tensors: torch.Tensor) -> Any:
        args, kwargs = self.arguments(tensors)
        return self.program(*args, **kwargs)


def _example(program: ExportedProgram, declared: list[Any]) -> list[Any]:
    """The saved example, or where it was removed one drawn for the declared inputs."""
    if program.example_inputs is not None:
        args, kwargs = program.example_inputs
        order = program.call_spec.in_spec.child(1).context
        return pytree.tree_leaves((args, {name: kwargs[name] for name in order}))
    rng, leaves = Rng(), []
    for value in declared:
        if isinstance(value, torch.Tensor):
            shape = [size if isinstance(size, int) else size.node.hint or 2 for size in value.shape]
            # Zero is an index of every table.
            drawn = rng.normal(*shape) if value.is_floating_point() else torch.zeros(shape)
            value = (drawn == 0 if value.dtype == torch.bool else drawn).to(value.dtype)
        leaves.append(value)
    return leaves


def _size(program: ExportedProgram, size: Any) -> int | Size:
    if isinstance(size, int) or size.node.expr.is_number:
        return int(size)
    bounds = program.range_constraints.get(size.node.expr)
    if bounds is None:
        return Size(str(size), 0)
    high = int(bounds.upper) if float(bounds.upper) < 2**62 else None
    # Export writes 2 for a size that may also be 1, and PyTorch's own check allows for that.
    return Size(str(size), int(bounds.lower) if bounds.lower > 2 else 1, high)


def _dynamic_shapes(program: ExportedProgram, shapes: Sequence[Any]) -> Any:
    def dim(size: Any) -> Any:
        bounds = _size(program, size)
        if not isinstance(bounds, Size):
            return None
        # Export finds again which sizes are equal, or derived from others.
        return Dim.AUTO(min=bounds.low if bounds.low > 1 else None, max=bounds.high)

    dims = tuple(tuple(map(dim, shape)) for shape in shapes)
    return dims if any(any(each) for each in dims) else None


def _cast(
    module: _Flattened, program: ExportedProgram, inputs: list[torch.Tensor], dtype: torch.dtype
) -> set[torch.dtype]:
    """Cast the weights, and return the dtypes that were replaced."""
    stored = [*inputs, *program.state_dict.values(), *program.constants.values()]
    floating = {t.dtype for t in stored if isinstance(t, torch.Tensor) and t.is_floating_point()}
    if floating == {dtype}:
        return set()
    parts = [part for part in module.modules() if isinstance(part, torch.fx.GraphModule)]
    # A dtype in the graph may stand for the model's own or for a deliberate upcast.
    fixed = [
        f"{node.target} names {spell_dtype(value)}"
        for part in parts
        for node in part.graph.nodes
        for value in pytree.tree_leaves((node.args, node.kwargs))
        if isinstance(value, torch.dtype) and value.is_floating_point and value != dtype
        if node.target is not _DTYPE_CHECK
    ]
    if fixed or not floating:
        raise UsageError(
            f"the program cannot be cast to {spell_dtype(dtype)}: "
            f"{fixed[0] if fixed else 'it has no floating input or weight'}. Export it in "
            f"{spell_dtype(dtype)} and leave out --dtype, or give the model as FILE.py:function."
        )
    # The module shares its weights with the program, which may serve another dtype next.
    for part in module.modules():
        for name, weight in list(part.named_parameters(recurse=False, remove_duplicate=False)):
            part.register_parameter(name, torch.nn.Parameter(weight.detach(), weight.requires_grad))
    cast_weights(module, dtype)
    for part in module.modules():
        for name, value in vars(part).items():
            if isinstance(value, torch.Tensor) and value.is_floating_point():
                vars(part)[name] = value.to(dtype)
    for part in parts:
        for node in part.graph.find_nodes(op="call_function", target=_DTYPE_CHECK):
            part.graph.erase_node(node)
        part.recompile()
    return floating

"""How a program reaches its toolchain: exported afresh from its case, or loaded from a file."""

import operator
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram

from runparity._base.errors import HarnessFault, describe_exception
from runparity._base.tensors import decode, dense, digest_of, encode
from runparity._base.torch_internals import (
    pytree,
    schema_if_any,
    shape_environment,
    tensor_metadata,
)
from runparity._cases.export import export
from runparity._cases.flatten import Arguments
from runparity._cases.programs import graph_facts, graphs, state_of
from runparity._service.origins import torch_version
from runparity._service.registration import build_at


def content_digest(program: ExportedProgram) -> str:
    return digest_of([*graph_facts(program), *state_of(program)])


def write_tensors(program: ExportedProgram, file: Path) -> dict[str, Any]:
    """On the host: save the example and the weights in a form that any torch reads."""
    inputs = program.example_inputs[0]
    layouts, blobs = encode([dense(t) for t in [*inputs, *_plain(state_of(program))]])
    with file.open("wb") as stream:
        stream.writelines(blobs)
    sizes = [blob.nbytes for blob in blobs]
    return {"file": str(file), "layouts": layouts, "sizes": sizes, "inputs": len(inputs)}


def export_afresh(source: dict[str, Any], tensors: dict[str, Any] | None) -> ExportedProgram:
    """Build the case and export it, as its owner's script would. Raises HarnessFault.

    Another torch may draw other numbers from the same seed, so it gets the host's `tensors`.
    """
    try:
        case = build_at(source)
        arguments = Arguments(case.example.calls[0])
        arguments.mutated = set(source["mutated"])
        example, weights = arguments.flatten(case.example, dynamic=True).calls[0], None
        if tensors:
            given = _read_tensors(tensors)
            example, weights = tuple(given[: tensors["inputs"]]), given[tensors["inputs"] :]
        program = export(case, arguments, example, strict=source["strict"])
    except Exception as error:
        problem = describe_exception(error)
        raise HarnessFault(f"torch {torch_version()} cannot export the case: {problem}") from error
    if weights is not None:
        _set_weights(program, weights)
    elif content_digest(program) != source["digest"]:
        raise HarnessFault("the case has other operators or weights each time that it is built.")
    return program


def load_saved(path: str, *, mended: bool) -> ExportedProgram:
    """`mended` gives back what a fresh export has and saving drops."""
    try:
        program = torch.export.load(path)
    except Exception as error:
        problem = describe_exception(error)
        raise HarnessFault(f"the worker could not read the exported program: {problem}") from error
    if mended:
        _drop_derived_ranges(program)
        for node in (node for graph in graphs(program) for node in graph.nodes):
            _restore_value(node)
    return program


def _read_tensors(tensors: dict[str, Any]) -> list[torch.Tensor]:
    with open(tensors["file"], "rb") as stream:
        blobs = [bytearray(stream.read(size)) for size in tensors["sizes"]]
    return decode(tensors["layouts"], blobs)


def _set_weights(program: ExportedProgram, weights: list[torch.Tensor]) -> None:
    own = list(_plain(state_of(program)))
    if [(t.dtype, t.shape) for t in own] != [(t.dtype, t.shape) for t in weights]:
        raise HarnessFault(
            f"under torch {torch_version()} the case has weights or constants of other shapes, "
            "so it cannot be given the same ones."
        )
    for tensor, weight in zip(own, weights, strict=True):
        tensor.data = weight


def _plain(tensors: Iterable[Any]) -> Iterator[torch.Tensor]:
    """A quantised weight is a wrapper round plain tensors."""
    for tensor in tensors:
        if hasattr(tensor, "__tensor_flatten__"):
            yield from _plain(getattr(tensor, name) for name in tensor.__tensor_flatten__()[0])
        else:
            yield tensor


def _drop_derived_ranges(program: ExportedProgram) -> None:
    """Loading files a size such as 3*n among the symbols, and tracing again then fails."""
    if (shapes := shape_environment(program.graph_module)) is not None:
        for derived in [size for size in shapes.var_to_range if not size.is_Symbol]:
            del shapes.var_to_range[derived]


def _restore_value(node: torch.fx.Node) -> None:
    """Loading forgets which values share memory, and forbids real kernels in later tracing."""
    value = node.meta.get("val")
    if not (isinstance(value, torch.Tensor) and value.layout == torch.strided):
        return
    mode = value.fake_mode  # type: ignore[attr-defined]
    mode.allow_fallback_kernels = True
    returns = getattr(schema_if_any(node.target), "returns", ())
    if node.target is operator.getitem:
        parts = node.all_input_nodes[0]
        returns = getattr(schema_if_any(parts.target), "returns", ())
    if any(each.alias_info for each in returns) and _is_static(node):
        with mode, torch.no_grad():
            node.meta["val"] = value = _traced(node).detach()
    node.meta.setdefault("tensor_meta", tensor_metadata(value))


def _is_static(node: torch.fx.Node) -> bool:
    """Tracing it again could add a guard to a dynamic size."""
    values = pytree.tree_leaves([each.meta.get("val") for each in (node, *node.all_input_nodes)])
    return all(
        isinstance(value, torch.Tensor) and all(isinstance(size, int) for size in value.shape)
        for value in values
    )


def _traced(node: torch.fx.Node) -> Any:
    target: Any = node.target
    if target is operator.getitem:
        return _traced(node.all_input_nodes[0])[node.args[1]]
    # Detached, since an operator such as `t_` changes its operand's shape.
    args, kwargs = torch.fx.map_arg((node.args, node.kwargs), lambda n: n.meta["val"].detach())
    return target(*args, **kwargs)

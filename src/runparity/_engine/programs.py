"""An exported program: its operators, its identity, and its way to a worker."""

from __future__ import annotations

import functools
import hashlib
import io
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from runparity._engine.attempt import Failure
from runparity._cases.export import exported_from
from runparity._cases.export import state_of as state_of
from runparity._engine.pool import Pool
from runparity._base.errors import describe_exception
from runparity._cases.suites import Row
from runparity._worker.fingerprint import installed_contents
from runparity._worker.reexport import write_source
from runparity._worker.registration import address_of
from runparity._base.tensors import dense, layout, raw_bytes

_TORCH_NAMESPACES = {"aten", "prim", "prims", "higher_order"}


class Program:
    """Made and saved only when a compile needs it. Without a digest it is never cached."""

    def __init__(self, make: Callable[[], ExportedProgram], digest: str | None) -> None:
        self._make, self.digest = make, digest
        # What a worker needs to register the operators, if torch does not bring them all.
        self.registration: dict[str, Any] | None = None
        self.is_strict = False
        self._path: Path | None = None
        self._source: dict[str, Any] | None = None

    @classmethod
    def of(cls, exported: ExportedProgram, row: Row, is_strict: bool = False) -> Program:
        custom = [op for op in operators(exported) if op.namespace not in _TORCH_NAMESPACES]
        libraries = sorted({op.namespace for op in custom})
        state = state_of(exported)
        subclasses = {type(t).__module__ for t in state if is_traceable_wrapper_subclass(t)}
        libraries += sorted({name.partition(".")[0] for name in subclasses})
        identities = [_identity(library) for library in libraries]
        facts = [torch.__version__, *identities, *graph_facts(exported)]
        program = cls(lambda: exported, None if None in identities else digest_of([*facts, *state]))
        program.is_strict = is_strict
        if libraries:
            program.registration = {
                "imports": libraries + [row.module] * bool(row.module and not program.digest),
                "operators": list(map(str, custom)),
                "case": address_of(row) if row.module else None,
            }
        return program

    def request(self, pool: Pool) -> dict[str, Any]:
        """The arguments with which a worker gets a private copy."""
        if self._path is None or not self._path.exists():
            path = pool.make_folder() / "program.pt2"
            try:
                _save(self._make(), path)
            except OSError as error:
                raise Failure("incomplete", f"the program was not saved: {error}") from error
            except Exception as error:
                message = f"torch.export.save fails: {describe_exception(error)}"
                raise Failure("invalid", message, "export") from error
            self._path, self._source = path, None
        if self._source is None and any(d.has_other_torch for d in pool._descriptions.values()):
            self._source = self._write_source(self._path.with_name("tensors"))
        source = {"source": self._source} if self._source else {}
        return {"program": str(self._path), **source}

    def discard(self) -> None:
        if self._path is not None:
            shutil.rmtree(self._path.parent, ignore_errors=True)

    def _write_source(self, file: Path) -> dict[str, Any]:
        exported = self._make()
        row = exported_from.get(exported)
        try:
            return write_source(row, exported, file, self.is_strict) if row and row.module else {}
        except OSError as error:
            raise Failure("incomplete", f"the weights were not saved: {error}") from error


class _File(io.FileIO):
    """torch aborts the process if a write fails, so the error is held back until it is done."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest and self.error is None:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(whole)


def _save(program: ExportedProgram, path: Path) -> None:
    with _File(path, "w") as file:
        torch.export.save(program, file)
    if file.error:
        raise file.error


def graphs(program: ExportedProgram) -> Iterator[torch.fx.Graph]:
    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            yield module.graph


def operators(program: ExportedProgram) -> list[Any]:
    """The operators that the program calls, each once, in its branches and loops too."""
    targets = (node.target for graph in graphs(program) for node in graph.nodes)
    return list(dict.fromkeys(t for t in targets if isinstance(t, torch._ops.OpOverload)))


def digest_of(parts: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        for piece in _pieces(part):
            digest.update(piece)
    return digest.hexdigest()


def _pieces(part: object) -> Iterator[bytes | memoryview]:
    if not isinstance(part, torch.Tensor):
        yield f"{part!r}\n".encode()
    elif is_traceable_wrapper_subclass(part):
        names, settings = part.__tensor_flatten__()
        for inner in (type(part).__name__, settings, *(getattr(part, name) for name in names)):
            yield from _pieces(inner)
    else:
        is_plain = part.is_cpu and part.is_contiguous() and not (part.is_conj() or part.is_neg())
        tensor = part.detach() if is_plain else dense(part)
        yield from _pieces(layout(tensor))
        yield raw_bytes(tensor)


def graph_facts(program: ExportedProgram) -> Iterator[object]:
    """Symbols print under names that come from the inputs' names, so they repeat."""
    yield [(spec.kind.name, spec.target) for spec in program.graph_signature.input_specs]
    yield [(spec.kind.name, spec.target) for spec in program.graph_signature.output_specs]
    yield sorted((str(symbol), str(bounds)) for symbol, bounds in program.range_constraints.items())
    for graph in graphs(program):
        for node in graph.nodes:
            yield node.op, node.name, target_name(node.target), node.args, dict(node.kwargs)
            value = node.meta.get("val")
            if isinstance(value, torch.Tensor):
                yield value.dtype, str(value.shape), str(value.stride())
    yield [layout(tensor) for tensor in program.example_inputs[0]]


def target_name(target: object) -> str:
    """A function prints with its address, which differs between processes."""
    if isinstance(target, FunctionType):
        return f"{target.__module__}.{target.__qualname__}"
    return str(target)


@functools.cache
def _identity(library: str) -> str | None:
    contents = installed_contents(library)
    return contents and digest_of([contents])

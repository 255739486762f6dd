"""Rewrites a .pte so that it also returns its inner tensors, and runs that.

Each result is copied to memory of its own, so the program's plan of memory stays as it was.
"""

import copy
import json
import math
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from executorch.exir import schema
from executorch.exir._serialize._program import deserialize_pte_binary, serialize_pte_binary
from executorch.exir.tensor import get_scalar_type

from runparity import CannotExecute, Grid, InnerTensor

from ._delegates import XNNPACK
from ._graphs import kernel_name
from ._runtime import MANIFEST, PROGRAM, Instance
from ._xnnpack_graph import IS_INPUT, IS_OUTPUT, XnnpackGraph, type_of

_TYPES = schema.ScalarType
# XNNPACK can give out no others, such as those that it quantises as it goes.
_XNNPACK_TYPES = {"fp32": _TYPES.FLOAT, "fp16": _TYPES.HALF, "qint8": _TYPES.CHAR}
_COPY = schema.Operator("aten::alias_copy", "out")
# Memory is planned for a tensor's largest size. Above this it is a cache, or has no real bound.
_MOST_BYTES = 2**28
# XNNPACK may read a little past the end of a tensor.
_ALIGNMENT = 64


def tap(
    folder: Path, inputs: Sequence[torch.Tensor], keep: Callable[[InnerTensor], None]
) -> list[torch.Tensor]:
    file = deserialize_pte_binary((folder / PROGRAM).read_bytes())
    method = json.loads((folder / MANIFEST).read_text())["method"]
    plan = next(plan for plan in file.program.execution_plan if plan.name == method)
    count, rewriter = len(plan.outputs), _Rewriter(file.program, plan)
    rewriter.rewrite()
    shutil.copytree(folder, tapped := folder / "tapped", ignore=shutil.ignore_patterns(PROGRAM))
    (tapped / PROGRAM).write_bytes(
        bytes(serialize_pte_binary(file, extract_delegate_segments=True))
    )
    instance = Instance(tapped)
    results = instance(*inputs)
    for tensor, place in rewriter.told:
        keep(tensor if place is None else tensor._replace(values=results[place]))
    return [result.clone() for result in results[:count]]


class _Rewriter:
    """`told` has each inner tensor, with its place among the outputs if it has one."""

    def __init__(self, program: Any, plan: Any) -> None:
        self._program, self._plan = program, plan
        self.told: list[tuple[InnerTensor, int | None]] = []
        # What each value holds now. A view that was left out holds what its memory does.
        self._names: dict[object, str] = {}
        self._grids: dict[str, Grid] = {}
        self._instructions: list[Any] = []
        self._memory = len(plan.non_const_buffer_sizes)
        plan.non_const_buffer_sizes.append(_ALIGNMENT)
        plan.operators.append(_COPY)

    def rewrite(self) -> None:
        (chain,) = self._plan.chains
        for index in self._plan.inputs:
            self._written(index, [], "input")
        for number, instruction in enumerate(chain.instructions):
            call = instruction.instr_args
            if isinstance(call, schema.JumpFalseCall):
                raise CannotExecute("a .pte with branches or loops cannot be tapped")
            self._instructions.append(instruction)
            if isinstance(call, schema.KernelCall):
                self._kernel(call, number)
            elif isinstance(call, schema.DelegateCall):
                self._delegate(call, number)
        chain.instructions = self._instructions

    def _kernel(self, call: Any, number: int) -> None:
        """Its last argument is what it returns, unless it only fills a list."""
        kernel, values = kernel_name(self._plan.operators[call.op_index]), self._plan.values
        results = self._tensors(call.args[-1])
        if (
            not results
            and call.args[1:]
            and isinstance(values[call.args[-2]].val, schema.TensorList)
        ):
            results = self._tensors(call.args[-2])
        given = (index for argument in call.args for index in self._tensors(argument))
        reads = [self._name(index) for index in given if index not in results]
        grid = None
        if kernel == "quantized_decomposed::quantize_per_tensor.out":
            scale, *numbers = (values[index].val for index in call.args[1:5])
            grid = Grid(float(scale.double_val), *(number.int_val for number in numbers))
        for index in results:
            self._written(index, reads, f"{number}: {kernel}", grid)

    def _delegate(self, call: Any, number: int) -> None:
        delegate = self._plan.delegates[call.delegate_index]
        if delegate.id != XNNPACK:
            # Its outputs are the arguments that nothing has written yet.
            results = [index for index in call.args if index not in self._names]
            reads = [self._name(index) for index in call.args if index not in results]
            for index in results:
                self._written(index, reads, f"{number}: {delegate.id}")
            return
        blobs = self._program.backend_delegate_data
        graph = XnnpackGraph(blobs[delegate.processed.index].data)
        self._inside(graph, call, number)
        # Calls with the same graph share it, and each needs outputs of its own.
        delegate = copy.deepcopy(delegate)
        call.delegate_index, delegate.processed.index = len(self._plan.delegates), len(blobs)
        self._plan.delegates.append(delegate)
        blobs.append(schema.BackendDelegateInlineData(graph.to_bytes()))

    def _inside(self, graph: XnnpackGraph, call: Any, number: int) -> None:
        given = {i: call.args[t.externalId] for i, t in graph.tensors.items() if t.flags & IS_INPUT}
        names = {key: self._name(index) for key, index in given.items()}
        for step, (kind, reads, writes) in enumerate(graph.nodes()):
            read, node = [names.get(key, "") for key in reads], f"{number}.{step}: XNNPACK {kind}"
            for key in writes if any(read) else ():
                tensor, about = graph.tensors[key], graph.quantisers[key]
                is_codes = type_of(tensor) == "qint8"
                grid = Grid(about.scale, about.zeroPoint, -128, 127) if is_codes else None
                if tensor.flags & IS_OUTPUT:
                    names[key] = self._written(call.args[tensor.externalId], read, node, grid)
                else:
                    names[key] = self._tell(read, node, grid, self._exposed(graph, tensor, call))
                if "Conv2d" in kind and any(type_of(graph.tensors[k]) == "qcint8" for k in reads):
                    told, place = self.told[-1]
                    self.told[-1] = told._replace(is_by_channel=True), place

    def _exposed(self, graph: XnnpackGraph, tensor: Any, call: Any) -> int | None:
        """Make it a further output of the delegate. Return its place among the method's."""
        sizes = [] if tensor.dims is None else [int(size) for size in tensor.dims]
        kind, varies = _XNNPACK_TYPES.get(type_of(tensor)), schema.TensorShapeDynamism.DYNAMIC_BOUND
        if kind is None or not sizes or not all(sizes):
            return None
        form = schema.Tensor(kind, 0, sizes, list(range(len(sizes))), False, 0, 0, None, varies)
        if (index := self._new_output(form)) is None:
            return None
        tensor.flags, tensor.externalId = IS_OUTPUT, graph.graph.numExterns
        graph.graph.numExterns += 1
        graph.graph.outputIds = [*graph.graph.outputIds, tensor.idOut]
        call.args.append(index)
        return len(self._plan.outputs) - 1

    def _written(
        self, index: int, reads: Sequence[str], node: str, grid: Grid | None = None
    ) -> str:
        """Note that the last instruction has written this value, and copy it."""
        tensor, place = self._plan.values[index].val, None
        dtype = get_scalar_type(tensor.scalar_type)
        if dtype == torch.int8 and not grid and len(reads) == 1:
            grid = self._grids.get(reads[0])
        is_wanted = (dtype.is_floating_point or grid) and (any(reads) or node == "input")
        if is_wanted and (kept := self._new_output(tensor)) is not None:
            copying = schema.KernelCall(len(self._plan.operators) - 1, [index, kept, kept])
            self._instructions.append(schema.Instruction(copying))
            place = len(self._plan.outputs) - 1
        name = self._tell(reads, node, grid, place) if any(reads) or node == "input" else ""
        self._names[index] = self._names[_memory_of(tensor) or index] = name
        return name

    def _tell(self, reads: Sequence[str], node: str, grid: Grid | None, place: int | None) -> str:
        name = str(len(self.told))
        self.told.append((InnerTensor(name, reads, None, grid, node), place))
        self._grids |= {name: grid} if grid else {}
        return name

    def _new_output(self, like: Any) -> int | None:
        size = math.prod(like.sizes) * get_scalar_type(like.scalar_type).itemsize
        if not 0 < size <= _MOST_BYTES:
            return None
        sizes, tensor = self._plan.non_const_buffer_sizes, copy.copy(like)
        high, low = divmod(sizes[self._memory], 2**32)
        tensor.allocation_info = schema.AllocationDetails(self._memory, low, high)
        tensor.data_buffer_idx, tensor.extra_tensor_info = 0, None
        sizes[self._memory] += size + -size % _ALIGNMENT + _ALIGNMENT
        self._plan.values.append(schema.EValue(tensor))
        self._plan.outputs.append(len(self._plan.values) - 1)
        return len(self._plan.values) - 1

    def _name(self, index: int) -> str:
        """Empty for what does not depend on the inputs."""
        place = _memory_of(self._plan.values[index].val)
        return self._names.get(index, self._names.get(place, ""))

    def _tensors(self, index: int) -> list[int]:
        value = self._plan.values[index].val
        if isinstance(value, schema.TensorList | schema.OptionalTensorList):
            return [inner for item in value.items if item >= 0 for inner in self._tensors(item)]
        return [index] if isinstance(value, schema.Tensor) else []


def _memory_of(tensor: Any) -> tuple[int, int] | None:
    place = getattr(tensor, "allocation_info", None)
    return place and (place.memory_id, place.memory_offset)

"""A MIL program as plain data, which loads without coremltools."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from runparity import LoweredOp
from runparity.kit import dependent_outputs

Array = NDArray[Any]
Arrays = dict[str, Array]

_GRAPH_FILE = "mil.json"
_CONSTANTS_FILE = "mil.safetensors"


class Variable(NamedTuple):
    """`dtype` is NumPy's name for the declared type. None in `shape` is a dynamic size."""

    name: str
    dtype: str
    shape: Sequence[int | None]


class Operation(NamedTuple):
    """`inputs` binds each parameter to names: several for a tuple, otherwise one."""

    kind: str
    inputs: Mapping[str, Sequence[str]]
    outputs: Sequence[Variable]
    blocks: Sequence[Block]

    def reads(self) -> list[str]:
        """The names that it reads, in its blocks too."""
        names = [name for bound in self.inputs.values() for name in bound]
        for block in self.blocks:
            names += [name for inner in block.operations for name in inner.reads()]
            names += block.outputs
        return names

    def writes(self) -> Sequence[str]:
        if self.kind == "write_state":
            return self.inputs["input"]
        return [output.name for output in self.outputs]

    def walk(self) -> Iterator[Operation]:
        yield self
        for block in self.blocks:
            for inner in block.operations:
                yield from inner.walk()


class Block(NamedTuple):
    inputs: Sequence[Variable]
    operations: Sequence[Operation]
    outputs: Sequence[str]


@dataclass
class Program:
    """The main function. `const` operators are held by name in `constants` and `strings`.

    `size_ranges` has the lowest and highest size of each dimension of a flexible input.
    """

    main: Block
    states: Sequence[Variable]
    size_ranges: Mapping[str, Sequence[Sequence[int]]]
    strings: Mapping[str, str]
    constants: Arrays

    def save(self, folder: Path) -> None:
        graph = [self.main, self.states, self.size_ranges, self.strings]
        (folder / _GRAPH_FILE).write_text(json.dumps(graph))
        save_file(self.constants, folder / _CONSTANTS_FILE)

    @classmethod
    def load(cls, folder: Path) -> Program:
        main, states, size_ranges, strings = json.loads((folder / _GRAPH_FILE).read_text())
        constants = load_file(folder / _CONSTANTS_FILE)
        return cls(_block(*main), _variables(states), size_ranges, strings, constants)

    def output_dtypes(self) -> list[str]:
        made = [output for operation in self.main.operations for output in operation.outputs]
        dtypes = {name: array.dtype.name for name, array in self.constants.items()}
        dtypes |= {variable.name: variable.dtype for variable in (*self.main.inputs, *made)}
        return [dtypes[name] for name in self.main.outputs]

    def inputs_behind(self, names: Iterable[str]) -> list[str]:
        """The inputs that these values depend on."""
        needed = set(names)
        for operation in reversed(self.main.operations):
            if needed.intersection(operation.writes()):
                needed.update(operation.reads())
        return [variable.name for variable in self.main.inputs if variable.name in needed]

    def notes(self) -> list[str]:
        return ["mutable buffers became Core ML state, which is fp16"] if self.states else []

    def lowered_ops(
        self, devices: Mapping[str, str] | None = None, wanted: str = "cpu"
    ) -> list[LoweredOp]:
        """List the operators. `devices` places them, by the name of their first output."""
        operations = self.main.operations
        steps = [(operation.reads(), operation.writes()) for operation in operations]
        feeds = dependent_outputs(steps, self.main.outputs)
        lowered = []
        for operation, outputs in zip(operations, feeds, strict=True):
            if self.states and not outputs:
                # What only feeds the state reaches the outputs of a later call.
                outputs = list(range(len(self.main.outputs)))
            for inner in operation.walk():
                device = devices.get(inner.outputs[0].name) if devices and inner.outputs else None
                delegated = None if device is None or wanted == "cpu" else device == wanted
                lowered.append(LoweredOp(inner.kind, outputs, delegated, device))
        return lowered


def _variables(rows: Sequence[Any]) -> list[Variable]:
    return [Variable(*row) for row in rows]


def _block(inputs: Sequence[Any], rows: Sequence[Any], outputs: Sequence[str]) -> Block:
    operations = [
        Operation(kind, bound, _variables(made), [_block(*block) for block in blocks])
        for kind, bound, made, blocks in rows
    ]
    return Block(_variables(inputs), operations, outputs)

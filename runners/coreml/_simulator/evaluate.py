"""Runs a program operator by operator, rounding each result to its declared type."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from runparity import CannotExecute

from .._program import Array, Arrays, Block, Operation, Program, Variable
from .registry import OPERATORS, Either, Undefined

# Sees each operation of the main block once it has run, with the values by name.
Watch = Callable[[Operation, Mapping[str, Any]], None]

_TUPLE_PARAMETERS = frozenset(("values", "loop_vars", "ref_tensors", "begins", "ends", "end_masks"))


class Simulator:
    """One instance of a program. Whatever goes wrong in here is no verdict on Core ML."""

    def __init__(self, program: Program, state: Arrays) -> None:
        self._program = program
        self._state = state

    def predict(self, feed: Arrays, watch: Watch | None = None) -> list[Array]:
        self._check_sizes(feed)
        first = _Evaluation(self._program, self._state, second_reading=False)
        results = first.run(feed, watch)
        if first.open_questions:
            # An open answer often goes unused, as with tied indices when only values are kept.
            others = _Evaluation(self._program, self._state, second_reading=True).run(feed)
            if not _same(results, others):
                pairs = zip(first.kept, results, others, strict=True)
                open_names = [name for name, one, other in pairs if not _same([one], [other])]
                reason = f"MIL leaves open {', and '.join(first.open_questions)}"
                raise _no_verdict(reason, self._program, open_names)
        count = len(self._program.main.outputs)
        self._state = dict(zip(self._state, results[count:], strict=True))
        return [np.atleast_1d(result) for result in results[:count]]

    def _check_sizes(self, feed: Arrays) -> None:
        for name, ranges in self._program.size_ranges.items():
            for size, (lowest, highest) in zip(feed[name].shape, ranges, strict=True):
                if size < lowest or 0 < highest < size:
                    raise CannotExecute(
                        f"the package takes sizes {lowest} to {highest} for input {name}, "
                        f"not {size}. Widen the case's dynamic shapes."
                    )


class _Evaluation:
    """One pass over the program, taking the same side of every `Either`."""

    def __init__(self, program: Program, state: Arrays, *, second_reading: bool) -> None:
        self._program = program
        self._second_reading = second_reading
        self._values: dict[str, Any] = {**program.constants, **program.strings, **state}
        self.kept = [*program.main.outputs, *state]
        self.open_questions: list[str] = []

    def run(self, feed: Arrays, watch: Watch | None = None) -> list[Array]:
        """Return the outputs, followed by the new state."""
        self._values |= feed
        operations = self._program.main.operations
        last_reader = {name: op for op in operations for name in op.reads()}
        for name in self.kept:
            last_reader.pop(name, None)
        with np.errstate(all="ignore"):
            for operation in operations:
                self._step(operation)
                if watch:
                    watch(operation, self._values)
                for name in operation.reads():
                    if last_reader.get(name) is operation:
                        self._values.pop(name, None)
        return [self._values[name] for name in self.kept]

    def _step(self, operation: Operation) -> None:
        try:
            results = self._results(operation)
            for declared, result in zip(operation.outputs, results, strict=True):
                self._values[declared.name] = _rounded(result, declared)
        except CannotExecute:
            raise
        except Undefined as error:
            reason = f"MIL does not define {error} in {operation.kind}"
            raise _no_verdict(reason, self._program, operation.reads()) from None
        except Exception as error:
            reason = f"the simulator failed on {operation.kind}: {type(error).__name__}: {error}"
            raise _no_verdict(reason, self._program, operation.reads()) from error

    def _results(self, operation: Operation) -> Sequence[Any]:
        arguments: dict[str, Any] = {}
        for parameter, names in operation.inputs.items():
            values = [self._values[name] for name in names]
            arguments[parameter] = values if parameter in _TUPLE_PARAMETERS else values[0]
        match operation.kind:
            case "read_state":
                return [arguments["input"]]
            case "write_state":
                self._values[operation.inputs["input"][0]] = arguments["data"]
                return []
            case "cond":
                return self._call(operation.blocks[0 if arguments["pred"] else 1], [])
            case "while_loop":
                (condition, body), carried = operation.blocks, arguments["loop_vars"]
                while self._call(condition, carried)[0]:
                    carried = self._call(body, carried)
                return list(carried)
        return self._apply(operation, arguments)

    def _apply(self, operation: Operation, arguments: dict[str, Any]) -> Sequence[Any]:
        if operation.kind not in OPERATORS:
            reason = f"the simulator lacks MIL's {operation.kind}"
            raise _no_verdict(reason, self._program, operation.reads())
        function, in_float64 = OPERATORS[operation.kind]
        if in_float64:
            arguments = {parameter: _widened(value) for parameter, value in arguments.items()}
        result = function(**arguments)
        if not isinstance(result, Either):
            return _listed(result)
        first, second = _listed(result.first), _listed(result.second)
        question = f"{result.question} in {operation.kind}"
        if question not in self.open_questions and not _same(first, second):
            self.open_questions.append(question)
        return second if self._second_reading else first

    def _call(self, block: Block, arguments: Sequence[Array]) -> list[Array]:
        self._values.update(zip((v.name for v in block.inputs), arguments, strict=True))
        for operation in block.operations:
            self._step(operation)
        return [self._values[name] for name in block.outputs]


def _no_verdict(reason: str, program: Program, names: Sequence[str]) -> CannotExecute:
    """The inputs keep their PyTorch names, so they point at the place, in a pack too."""
    inputs = program.inputs_behind(names)
    return CannotExecute(f"{reason} (fed by {', '.join(inputs)})" if inputs else reason)


def _listed(result: Any) -> list[Any]:
    return result if isinstance(result, list) else [result]


def _same(first: Sequence[Array], second: Sequence[Array]) -> bool:
    return all(np.array_equal(a, b, equal_nan=True) for a, b in zip(first, second, strict=True))


def _widened(value: Any) -> Any:
    if isinstance(value, list):
        return [_widened(item) for item in value]
    is_float = isinstance(value, np.ndarray) and value.dtype.kind == "f"
    return value.astype(np.float64) if is_float else value


def _rounded(result: Any, declared: Variable) -> Array:
    array = np.asarray(result).astype(declared.dtype, copy=False)
    fits = array.ndim == len(declared.shape) and all(
        wanted in (None, size) for wanted, size in zip(declared.shape, array.shape, strict=True)
    )
    if not fits:
        raise Undefined(f"a result of shape {list(array.shape)} that is declared {declared.shape}")
    return array

"""Watching coremltools' graph passes, and leaving some out. Only triage does either."""

import contextlib
from collections.abc import Callable, Collection, Iterator
from typing import Any
from unittest import mock

from coremltools.converters.mil.mil.passes.graph_pass import AbstractGraphPass

from runparity import Pass

from .._pass_log import PassLog

# Without these there is no valid program, or none of the precision that was asked for.
_REQUIRED = (
    *("add_fp16_cast", "add_int16_cast", "adjust_io", "dead_code", "dedup_op", "handle_"),
    *("lower_complex", "sanitize_", "topological_reorder", "torch_", "update_output_dtypes"),
)


def leaving_out(names: Collection[str]) -> contextlib.AbstractContextManager[object]:
    """`PassPipeline.remove_passes` does not reach the passes of the back end."""
    run = AbstractGraphPass.__call__

    def unless_named(graph_pass: Any, program: Any) -> None:
        if str(graph_pass) not in names:
            run(graph_pass, program)

    if not names:
        return contextlib.nullcontext()
    return mock.patch.object(AbstractGraphPass, "__call__", unless_named)


def watched(compile: Callable[[], None]) -> list[Pass]:
    log = PassLog(_wiring, lambda name: not name.startswith(_REQUIRED))
    run = AbstractGraphPass.__call__

    def logged(graph_pass: Any, program: Any) -> None:
        end = log.begin(str(graph_pass), program)
        run(graph_pass, program)
        end(program)

    with mock.patch.object(AbstractGraphPass, "__call__", logged):
        return log.of(compile)


def _wiring(program: Any) -> list[Any]:
    """By identity. Each object is kept beside its id, so that no other can take that."""

    def walk(block: Any) -> Iterator[Any]:
        for operation in block.operations:
            yield from (operation, *operation.get_flattened_inputs())
            for inner in operation.blocks:
                yield from walk(inner)

    return [(id(each), each) for function in program.functions.values() for each in walk(function)]

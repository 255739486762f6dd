"""Watching coremltools' graph passes, and leaving some out. Only triage does either."""

import contextlib
from collections.abc import Collection, Iterator
from typing import Any
from unittest import mock

from coremltools.converters.mil.mil.passes.graph_pass import AbstractGraphPass

from runparity import Pass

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


@contextlib.contextmanager
def watching() -> Iterator[list[Pass]]:
    log: list[Pass] = []
    run = AbstractGraphPass.__call__

    def watched(graph_pass: Any, program: Any) -> None:
        name, before = str(graph_pass), _wiring(program)
        log.append(Pass(name, True, not name.startswith(_REQUIRED)))
        run(graph_pass, program)
        # `before` keeps its objects alive, so no id is used again.
        log[-1] = log[-1]._replace(changed=[*map(id, _wiring(program))] != [*map(id, before)])

    with mock.patch.object(AbstractGraphPass, "__call__", watched):
        yield log


def _wiring(program: Any) -> list[Any]:
    def walk(block: Any) -> Iterator[Any]:
        for operation in block.operations:
            yield from (operation, *operation.get_flattened_inputs())
            for inner in operation.blocks:
                yield from walk(inner)

    return [each for function in program.functions.values() for each in walk(function)]

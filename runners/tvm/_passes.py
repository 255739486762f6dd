"""Watching TVM's passes. Only triage does."""

from collections.abc import Collection
from typing import Any

import tvm
from tvm_ffi import structural_hash

from runparity import Pass

# The others lower the program, and there is none without them.
_OPTIONAL = ("FoldConstant", "FuseOps", "RewriteDataflowReshape", "StaticPlanBlockMemory")


def watcher(log: list[Pass], transforms: Collection[str]) -> Any:
    """An instrument for a PassContext, which fills the log."""
    # Passes run others: for each that has begun, its place in the log and what it was given.
    begun: list[tuple[int, int]] = []

    class Watcher:
        def run_before_pass(self, module: Any, info: Any) -> None:
            name = str(info.name)
            begun.append((len(log), structural_hash(module)))
            log.append(Pass(name, True, name in (*_OPTIONAL, *transforms)))

        def run_after_pass(self, module: Any, info: Any) -> None:
            at, before = begun.pop()
            log[at] = log[at]._replace(changed=structural_hash(module) != before)

    return tvm.instrument.pass_instrument(Watcher)()

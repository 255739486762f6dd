"""Watching TVM's passes. Only triage does."""

from collections.abc import Callable, Collection
from typing import Any

import tvm
from tvm_ffi import structural_hash

from runparity import Pass

from .._pass_log import PassLog

# The others lower the program, and there is none without them.
_OPTIONAL = ("FoldConstant", "FuseOps", "RewriteDataflowReshape", "StaticPlanBlockMemory")


def watched(build: Callable[[Any], object], transforms: Collection[str]) -> list[Pass]:
    """`build` takes an instrument for its PassContext."""
    log = PassLog(structural_hash, lambda name: name in (*_OPTIONAL, *transforms))
    # Passes run others.
    ends = []

    class Watcher:
        def run_before_pass(self, module: Any, info: Any) -> None:
            ends.append(log.begin(str(info.name), module))

        def run_after_pass(self, module: Any, info: Any) -> None:
            ends.pop()(module)

    return log.of(lambda: build(tvm.instrument.pass_instrument(Watcher)()))

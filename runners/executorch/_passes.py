"""Watching ExecuTorch's passes, and leaving some out. Only triage does either."""

import contextlib
from collections.abc import Callable, Collection
from typing import Any
from unittest import mock

from torch.fx import GraphModule, map_arg
from torch.fx.passes.infra.pass_base import PassBase, PassResult

from runparity import Pass

from .._pass_log import PassLog

# The others lower the program, and there is none without them.
_OPTIONAL = (
    *("ConstPropPass", "ConvertToLinearPass", "FuseActivationPass", "FuseBatchNormPass"),
    *("NormalizeViewCopyBasePass", "RemoveNoopPass", "RemoveRedundantCopyPass"),
    *("ReplaceViewCopyWithViewPass", "XNNPACKRemoveCloneOpsTransform"),
)


def leaving_out(names: Collection[str]) -> contextlib.AbstractContextManager[object]:
    """A delegate takes no list of passes, so the call that all passes share is replaced."""
    run = PassBase.__call__

    def unless_named(step: PassBase, module: GraphModule) -> PassResult | None:
        return PassResult(module, False) if type(step).__name__ in names else run(step, module)

    if not names:
        return contextlib.nullcontext()
    return mock.patch.object(PassBase, "__call__", unless_named)


def watched(compile: Callable[[], None], transforms: Collection[str]) -> list[Pass]:
    # Most passes say that they changed the graph, whatever they did.
    log, run = PassLog(_wiring, lambda name: name in (*_OPTIONAL, *transforms)), PassBase.__call__

    def logged(step: PassBase, module: GraphModule) -> PassResult | None:
        end = log.begin(type(step).__name__, module)
        result = run(step, module)
        end(result.graph_module if result else module)
        return result

    with mock.patch.object(PassBase, "__call__", logged):
        return log.of(compile)


def _wiring(module: GraphModule) -> list[Any]:
    """Without names, which tracing again changes."""
    numbers = {node: number for number, node in enumerate(module.graph.nodes)}
    calls = (node for node in numbers if node.op != "placeholder")
    return [repr([n.target, map_arg((n.args, n.kwargs), numbers.__getitem__)]) for n in calls]

"""Watching ExecuTorch's passes, and leaving some out. Only triage does either."""

import contextlib
from collections.abc import Collection, Iterator
from typing import Any
from unittest import mock

from torch.fx import GraphModule, map_arg
from torch.fx.passes.infra.pass_base import PassBase, PassResult

from runparity import Pass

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


@contextlib.contextmanager
def watching(transforms: Collection[str]) -> Iterator[list[Pass]]:
    log: list[Pass] = []
    run = PassBase.__call__

    def watched(step: PassBase, module: GraphModule) -> PassResult | None:
        name, before, at = type(step).__name__, _wiring(module), len(log)
        log.append(Pass(name, True, name in (*_OPTIONAL, *transforms)))
        result = run(step, module)
        # Most passes say that they changed the graph, whatever they did.
        after = _wiring(result.graph_module if result else module)
        log[at] = log[at]._replace(changed=after != before)
        return result

    with mock.patch.object(PassBase, "__call__", watched):
        yield log


def _wiring(module: GraphModule) -> list[Any]:
    """Without names, which tracing again changes."""
    numbers = {node: number for number, node in enumerate(module.graph.nodes)}
    calls = (node for node in numbers if node.op != "placeholder")
    return [repr([n.target, map_arg((n.args, n.kwargs), numbers.__getitem__)]) for n in calls]

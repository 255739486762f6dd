"""Whether a fault fails in its own operator, with no model around it."""

from collections.abc import Hashable

import torch
from runparity._judge.error_model.expect import expect
from torch.fx import Node, map_arg

from runparity._api.records import Declarations
from runparity._engine.subject import Subject
from runparity._judge.compare import judge
from runparity._judge.policy import Rules

from .variant import Variant


def fails_alone(
    variant: type[Variant], only: Hashable | None, subject: Subject, rules: Rules
) -> bool:
    """Each operator that the fault changes is judged as a case of its own, on its real operands."""
    statuses = []

    class Watched(variant):
        def compute(self, node, op, args, kwargs):
            result = super().compute(node, op, args, kwargs)
            is_pure = torch.is_tensor(result) and not node.target._schema.is_mutable
            if is_pure and "mismatch" not in statuses:
                kernel = _kernel(node)
                if not torch.equal(result, node.target(*args, **kwargs)):
                    actual = _run(kernel[kernel.index(node) + 1 :], {**self.env, node: result})
                    statuses.append(status(lambda: [_run(kernel, self.env)], actual, result))
            return result

    def status(module, actual, unquantised):
        expected = expect([module()], lambda: module, subject.exported, [()])
        answer = unquantised if actual is None else actual
        return judge("", "ordinary", expected, [[answer]], rules, Declarations()).status

    instance = Watched(subject.exported, only)
    for call in subject.vectors[0].calls:
        instance(*call)
    # A fault of state changes no operator, and has no excuse.
    return "mismatch" in statuses or not statuses


def _kernel(node: Node) -> list[Node]:
    """An integer kernel also holds the dequantisers before it, and the quantiser after."""
    before = [source for source in node.all_input_nodes if "dequantize_per" in str(source.target)]
    after = list(node.users)[:1]
    if after and str(after[0].target).startswith(("aten.relu", "aten.hardtanh")):
        after += list(after[0].users)[:1]
    is_static = before and after and ".quantize_per_tensor.default" in str(after[-1].target)
    return [*before, node, *after] if is_static else [node]


def _run(nodes: list[Node], given: dict) -> torch.Tensor | None:
    values, last = dict(given), None
    for node in nodes:
        args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
        # An activation in place must not change the run that is being watched.
        args = (args[0].clone(), *args[1:]) if node.target._schema.is_mutable else args
        values[node] = last = node.target(*args, **kwargs)
    return last

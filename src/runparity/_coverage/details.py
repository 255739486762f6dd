"""A program's calls as a cell records them, with the further facts that foretell a defect."""

from collections.abc import Collection, Iterator, Sequence

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from runparity._base.dtypes import spell_dtype
from runparity._base.torch_internals import OpOverload, pytree, schema_if_any
from runparity._cases.calls import described_nodes, is_channels_last, short_name, weight_names

# Toolchains drop these, so the operators on either side become neighbours.
_DROPPED = ("dropout", "feature_dropout", "alias", "detach", "clone", "contiguous")


def detailed_calls(program: ExportedProgram) -> dict[str, str]:
    """Each distinct one, with the name of the first module that makes it."""
    weights, found = weight_names(program), dict[str, str]()
    for node, words in described_nodes(program):
        paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
        module = paths[-1] if paths else ""
        facts = [*_facts(node, weights), *_neighbours(node)]
        facts += ["numbered"] if module[:1].isdigit() else []
        found.setdefault(" ".join(dict.fromkeys([*words.split(), *facts])), module)
    return found


def _facts(node: Node, weights: Collection[str]) -> Iterator[str]:
    inputs, results = _tensors(node.all_input_nodes), _tensors([node])
    numbers = [n for n in pytree.tree_leaves(node.args[1:]) if type(n) in (int, float)]
    held = [each for each in node.all_input_nodes if each.name in weights]
    sizes = [size for tensor in (*inputs, *results) for size in tensor.shape]
    holds = {
        "0d": any(tensor.dim() == 0 for tensor in (*inputs, *results)),
        "empty": any(isinstance(size, int) and size == 0 for size in sizes),
        "mixed": len({tensor.dtype for tensor in inputs}) > 1,
        "negative": any(number < 0 and isinstance(number, int) for number in numbers),
        "fraction": any(number % 1 for number in numbers),
        "mixed_layouts": len({is_channels_last(t) for t in inputs if t.dim() == 4}) > 1,
        "input_first": any(
            n.op == "placeholder" and n not in held for n in node.all_input_nodes[:1]
        ),
        "in_place": bool(schema_if_any(node.target).is_mutable),
        "weight": bool(held),
        "shared_weight": any(len(each.users) > 1 for each in held),
        "reused": len(node.users) > 1,
        "returned": any(user.op == "output" for user in node.users),
    }
    yield from (fact for fact, is_so in holds.items() if is_so)
    yield from (f"number={n:g}" for n in node.args[1:2] if type(n) in (int, float))
    yield f"tensors={len(inputs)}"
    yield from (f"rank={tensor.dim()}" for tensor in inputs[:1])
    for result in results[:1]:
        yield f"gives={spell_dtype(result.dtype)}"
        yield from ["adds_axes"] if inputs and result.dim() > inputs[0].dim() else []
        yield f"gives_rank={result.dim()}"


def _tensors(nodes: Sequence[Node]) -> list[torch.Tensor]:
    values = pytree.tree_leaves([node.meta.get("val") for node in nodes])
    return [value for value in values if isinstance(value, torch.Tensor)]


def _neighbours(node: Node) -> Iterator[str]:
    for maker in node.all_input_nodes:
        while isinstance(maker.target, OpOverload) and short_name(maker) in _DROPPED:
            maker = maker.all_input_nodes[0]
            yield from (
                [f"after={short_name(maker)}"] if isinstance(maker.target, OpOverload) else []
            )

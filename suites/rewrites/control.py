"""Branches and loops. A variation takes the other branch."""

import torch
from torch import Tensor

from runparity.kit.torch_internals import control_flow

from ._operands import given
from ._rows import Family, Function

map_rows, scan = control_flow("map"), control_flow("scan")
row = Family("control", "loop_invariant_elimination iree-global-opt-loop-invariant-code-motion")


def branch(m: Tensor, yes: Function, no: Function, *operands: Tensor) -> Tensor:
    result: Tensor = torch.cond(m.sum() > 0, yes, no, operands)
    return result


def _both_ways(name: str, function: Function) -> None:
    row(name, function, "negated", m=given("HW", 0.5, 2))


_both_ways("cond", lambda m, n: branch(m, torch.sin, torch.cos, n))
_both_ways("cond_with_weights", lambda m, l, k: branch(m, lambda a: a @ l, lambda a: a @ k, m))
_both_ways("cond_passes_through", lambda m, n: branch(m, torch.clone, torch.neg, n))
_both_ways(
    "cond_operand_read_after", lambda m, n: branch(m, torch.sin, torch.neg, y := n.exp()) + y
)
row(
    "cond_in_cond",
    lambda m, n: branch(m * m, lambda a: branch(-a * a, torch.sin, torch.cos, a), torch.neg, n),
)
row("two_conds", lambda m, n: [branch(sign * m * m, torch.sin, torch.cos, n) for sign in (1, -1)])


def repeat_three_times(body: Function, *carried: Tensor) -> tuple[Tensor, ...]:
    results: tuple[Tensor, ...] = torch.while_loop(
        lambda count, *_: count < 3,
        lambda count, *values: (count + 1, *body(*values)),
        (torch.zeros((), dtype=torch.int64), *carried),
    )
    return results[1:]


row("loop", lambda m: repeat_three_times(lambda a: [a.sin() * 2], m))
row("loop_swaps_values", lambda m, n: repeat_three_times(lambda a, b: [b.clone(), a + b], m, n))
row("loop_with_invariant", lambda m, l: repeat_three_times(lambda a: [a @ l.tanh()], m))
row(
    "loop_start_read_after",
    lambda m: (y := m.exp()) - repeat_three_times(lambda a: [a * 0.5], y)[0],
)
row("map_over_rows", lambda m, n: map_rows(lambda a, b: a * b[0] + 1, m, n))
row(
    "scan_over_rows",
    lambda m, n: scan(lambda total, a: (total * 0.5 + a, total - a), n[0].clone(), m),
)

"""Branches and loops. Each row takes both ways in one call, or loops several times."""

import torch
from torch import Tensor
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan

from ._operands import given
from ._rows import Family, Function

row = Family("control", "loop_invariant_elimination iree-global-opt-loop-invariant-code-motion")
POSITIVE = given("HW", 0.5, 2)


def both_ways(m: Tensor, yes: Function, no: Function, *operands: Tensor) -> list[Tensor]:
    total = m.sum()
    return [torch.cond(holds, yes, no, operands) for holds in (total > 0, total < 0)]


row("cond", lambda m, n: both_ways(m, torch.sin, torch.cos, n), m=POSITIVE)
row(
    "cond_swaps_operands",
    lambda m, n: both_ways(m, lambda a, b: a - b, lambda a, b: b - a, m, n),
    m=POSITIVE,
)
row(
    "cond_with_weights",
    lambda m, l, k: both_ways(m, lambda a: a @ l, lambda a: a @ k, m),
    m=POSITIVE,
)
row("cond_passes_through", lambda m, n: both_ways(m, torch.clone, torch.neg, n), m=POSITIVE)
row(
    "cond_operand_read_after",
    lambda m, n: [r + y for y in [n.exp()] for r in both_ways(m, torch.sin, torch.neg, y)],
    m=POSITIVE,
)
row(
    "cond_results_combined",
    lambda m, n: torch.sub(*both_ways(m, lambda a: a.sin() * 2, lambda a: a.cumsum(0), n)),
    m=POSITIVE,
)


def inner_cond(a: Tensor) -> Tensor:
    result: Tensor = torch.cond(a.sum() < 0, torch.sin, torch.cos, (a,))
    return result


row("cond_in_cond", lambda m: both_ways(m, inner_cond, torch.neg, m), m=POSITIVE)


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

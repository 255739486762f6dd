"""Cases that the pinned toolchains get wrong, each needing another part of the bare calls."""

import torch

from runparity import Case, Vector, case


class StatefulRemainder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.tensor([4, 5]))

    def forward(self, x):
        return self.total.add_(x) % 3


@case
def stateful_remainder():
    return Case(StatefulRemainder(), [Vector("calls", calls=[torch.tensor([-3, -3])] * 2)])


@case
def exp_of_nan():
    return torch.exp, (torch.tensor([float("nan"), 1.0]),)


@case
def fmod_in_place():
    operands = torch.tensor([[1e9, -3e9], [7.0, 11.0]], dtype=torch.bfloat16)
    return (lambda x, y: x.clone().fmod_(y)), tuple(operands)


@case
def floor_divide_large():
    operands = torch.tensor([[2**53 + 1, 2**60 + 7], [1, 2]])
    return (lambda x, y: torch.div(x, y, rounding_mode="floor")), tuple(operands)


@case
def add_alpha_bfloat16():
    return (lambda x: torch.add(x, x, alpha=3)), (torch.ones(2, dtype=torch.bfloat16),)


@case
def remainder_by_one():
    return (lambda x: x % 1), (torch.tensor([0.75, 3.5]),)

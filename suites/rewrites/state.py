"""Copies into and between buffers. Each row is called three times."""

import torch
from torch import Tensor

from ._operands import Operand
from ._rows import Family

row = Family(
    "state",
    "canonicalize_inplace_pattern prefer_state_in_downstream iree-util-simplify-global-accesses "
    "iree-util-fold-globals",
)


def remember_input(m: Tensor, p: Tensor) -> Tensor:
    before = p + 0.5
    p.copy_(m)
    return before


def remember_result(m: Tensor, p: Tensor) -> Tensor:
    before = p * m
    p.copy_(m.sin())
    return before


def return_old_state(m: Tensor, p: Tensor) -> Tensor:
    before = p.clone()
    p.add_(m)
    return before


def read_old_state_late(m: Tensor, p: Tensor) -> Tensor:
    before = p.clone()
    p.copy_(m * 2)
    return (m.cumsum(0) @ m) + before


def delay_by_two(m: Tensor, p: Tensor, q: Tensor) -> Tensor:
    oldest = q + m
    q.copy_(p)
    p.copy_(m * 2)
    return oldest


def swap(m: Tensor, p: Tensor, q: Tensor) -> Tensor:
    kept = p.clone()
    p.copy_(q)
    q.copy_(kept)
    return p * m


def cross_update(m: Tensor, p: Tensor, q: Tensor) -> Tensor:
    first, second = q + m, p - m
    p.copy_(first)
    q.copy_(second)
    return first * second


def one_value_to_two_buffers(m: Tensor, p: Tensor, q: Tensor) -> Tensor:
    result = p - 2 * q + m
    p.copy_(result)
    q.copy_(result)
    return result


def write_twice(m: Tensor, p: Tensor) -> Tensor:
    between = p.add_(m) * 2
    p.mul_(0.5)
    return between


def shift_rows(m: Tensor, p: Tensor) -> Tensor:
    p.copy_(torch.cat([p[1:], m[:1]]))
    return p.sum(0)


def transpose_in_place(m: Tensor, p: Tensor) -> Tensor:
    p.copy_(p.T.clone())
    return p + m


def add_to_row(m: Tensor, p: Tensor) -> Tensor:
    p[1] += m[0]
    return p * 2


def write_at_counter(m: Tensor, p: Tensor, count: Tensor) -> Tensor:
    p.index_copy_(0, count, m[:1])
    count.add_(1)
    return p.sum(1)


def reset(m: Tensor, p: Tensor) -> Tensor:
    before = p + m
    p.zero_()
    return before


def remember_weight(m: Tensor, p: Tensor, l: Tensor) -> Tensor:
    before = p * m
    p.copy_(l)
    return before


def remember_broadcast(m: Tensor, p: Tensor) -> Tensor:
    before = p + 1
    p.copy_(m[0])
    return before


def read_unwritten_buffer(m: Tensor, p: Tensor, q: Tensor) -> Tensor:
    return p.add_(q * m) + q


for body in (
    *(remember_input, remember_result, remember_weight, remember_broadcast, reset),
    *(return_old_state, read_old_state_late, read_unwritten_buffer, write_twice, add_to_row),
    *(delay_by_two, swap, cross_update, one_value_to_two_buffers, shift_rows, transpose_in_place),
):
    row(body.__name__, body)
row("write_at_counter", write_at_counter, count=Operand("buffer", "1", 0, 0, torch.int64))
row("return_new_state", lambda m, p: p.add_(m))
row("return_view_of_new_state", lambda m, p: p.mul_(m).view(-1))
row("state_through_activation", lambda m, p: p.add_(m).relu_() + 1)

"""Cases whose verdict depends on what the toolchain is given."""

import os
import random

import torch
from torch import nn

from runparity import Rng, case


@case
def write_through_view():
    def update(table, x):
        copy = table.clone()
        copy[2][1:3] = x
        return copy

    return update, (Rng(1).normal(4, 5, 3), Rng(2).normal(2, 3))


@case
def fake_quantised():
    return (lambda x: torch.fake_quantize_per_tensor_affine(x, 0.25, 0, -128, 127)), (
        torch.tensor([-1.1, 0.3, 2.05]),
    )


@case
def shifted_in_place():
    def shift(queue):
        queue[1:] = queue[:-1].clone()
        return queue + 1

    return shift, (Rng(3).normal(6, 48),)


@case
def added_in_place():
    def add(x, total):
        total.add_(x)
        return total * 2

    return add, (Rng(4).normal(4, 3), Rng(5).normal(4, 3))


@case
def numbered_modules():
    layers = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8))
    return Rng(6).initialise(layers), (Rng(7).normal(1, 3, 9, 9),)


@case
def another_factor_each_time():
    factor = float(random.Random(os.getpid()).randrange(2, 2**20))
    return (lambda x: x * factor), (torch.tensor([1.0, 2.0]),)

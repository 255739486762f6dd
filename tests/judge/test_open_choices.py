"""A model whose rankings and thresholds may fall either way is still judged."""

import copy
from functools import cache

import pytest
import torch
from torch import nn

from judge.honest import CorrectlyRounded, StepByStep
from judge.verdicts import reference, verdict
from runparity import Rng, Tolerance

WIDTH, EXPERTS = 32, 8


def top_three(scores):
    best, index = scores.topk(3)
    return torch.zeros_like(scores).scatter(1, index, best.softmax(-1))


def top_one(scores):
    return torch.eye(EXPERTS, dtype=scores.dtype)[scores.argmax(-1)]


def threshold(scores):
    return (scores > 0.5).to(scores.dtype) / 2


def quantised(scores):
    return (top_three(scores) * 8).round() / 8


class Mixture(nn.Module):
    def __init__(self, gate):
        super().__init__()
        self.gate, self.norm, self.router = gate, nn.LayerNorm(WIDTH), nn.Linear(WIDTH, EXPERTS)
        self.experts = nn.Linear(WIDTH, WIDTH * EXPERTS)

    def forward(self, x):
        h = self.norm(x)
        answers = self.experts(h).unflatten(-1, (EXPERTS, WIDTH))
        return x + (self.gate(self.router(h))[..., None] * answers).sum(1)


def mixtures(gate):
    model = nn.Sequential(*(Mixture(gate) for _ in range(4)), nn.Linear(WIDTH, 24))
    model = Rng(0).initialise(model).requires_grad_(False)
    return model.bfloat16(), (Rng(1).normal(32, WIDTH) * 3).bfloat16()


@cache
def judged(gate):
    model, x = mixtures(gate)
    return model, x, reference(model, x)


def with_a_lost_residual(model, x):
    """As if the second norm wrote over its input."""
    return model[1:](model[1].norm(model[0](x)))


def honest_answers(model, x):
    yield copy.deepcopy(model).float()(x.float()).to(x.dtype)
    for way in (StepByStep, CorrectlyRounded):
        with way():
            answer = model(x)
        yield answer


@pytest.mark.parametrize("gate", [top_three, top_one, threshold, quantised])
def test_garbage_fails_and_honest_runs_do_not(gate):
    model, x, expected = judged(gate)
    assert {verdict(expected, y).status for y in honest_answers(model, x)} == {"pass"}
    assert verdict(expected, with_a_lost_residual(model, x)).status == "mismatch"


def test_nan_fails_and_a_chosen_tolerance_still_counts():
    model, x, expected = judged(top_three)
    garbage = with_a_lost_residual(model, x)
    assert verdict(expected, garbage * torch.nan).kind == "special-values"
    assert verdict(expected, garbage, tolerance=Tolerance("x", atol=99)).status == "inconclusive"


def test_classes_are_held_to_the_number_that_honest_runs_change():
    model, x = mixtures(top_three)
    expected = reference(lambda x: model(x).argmax(-1), x)
    statuses = {verdict(expected, y.argmax(-1)).status for y in honest_answers(model, x)}
    assert statuses == {"pass"}
    assert verdict(expected, model(x).argmin(-1)).status == "mismatch"


def test_exact_ties_may_all_fall_the_other_way():
    weight, x, keys = Rng(0).normal(16, 16), Rng(1).normal(8, 16), torch.zeros(8)

    def picked(x, index):
        return (x @ weight @ weight @ weight)[index]

    expected = reference(lambda x, keys: picked(x, keys.topk(2).indices), x, keys)
    assert expected[0][0].runs
    for first in range(7):
        assert verdict(expected, picked(x, [first + 1, first])).status != "mismatch"

"""Either side of a near tie passes. Anything else is an error, told in steps."""

import pytest
import torch
import torch.ao.quantization.fx._decomposed

from judge.verdicts import reference, verdict
from runparity import Rng

OPS = torch.ops.quantized_decomposed
STEP = 0.1
GRID = (STEP, 3, -128, 127, torch.int8)


def fake_quantised(x, grid=GRID):
    return OPS.dequantize_per_tensor(OPS.quantize_per_tensor(x, *grid), *grid)


LOWER = torch.arange(-50, 50)
TIES, FAR = (LOWER + 0.5) * STEP, (LOWER + 0.2) * STEP
PARITY = LOWER % 2


def values(codes):
    return codes.float() * STEP


def test_either_side_of_a_tie_passes():
    result = verdict(reference(fake_quantised, TIES), values(LOWER + 1 - PARITY))
    assert (result.status, result.max_steps) == ("pass", 1)


@pytest.mark.parametrize(("x", "shift", "told"), [(FAR, 1, "1 step of 0.1"), (FAR, 2, "2 steps")])
def test_a_step_far_from_a_tie_fails(x, shift, told):
    codes = LOWER.clone()
    codes[7] += shift
    result = verdict(reference(fake_quantised, x), values(codes))
    assert (result.status, result.wrong_elements, result.max_steps) == ("mismatch", 1, shift)
    assert told in result.message


@pytest.mark.parametrize("shift", [-1, 0.5, 2])
def test_at_a_tie_only_its_two_sides_pass(shift):
    answer = fake_quantised(TIES)
    answer[7] = values(LOWER[7] + shift)
    assert verdict(reference(fake_quantised, TIES), answer).wrong_elements == 1


@pytest.mark.parametrize(("side", "way"), [(0, "down"), (1, "up")])
def test_ties_that_all_go_one_way_fail(side, way):
    ties = (torch.arange(-120, 120) + 0.5) * STEP
    answer = values(torch.arange(-120, 120) + side)
    result = verdict(reference(fake_quantised, ties), answer)
    assert result.status == "mismatch"
    assert f"go a step {way}" in result.message


def test_copies_of_one_tie_are_no_bias():
    ties = torch.tensor([-2.5, 4.5]).repeat(500) / 8
    expected = reference(lambda x: fake_quantised(x, (0.125, *GRID[1:])), ties)
    assert verdict(expected, ties - 1 / 16).status == "pass"


@pytest.mark.parametrize("zero_point", [0, -100])
def test_a_scale_that_is_one_bit_low_is_no_bias(zero_point):
    lower, grid = torch.arange(0, 120), (0.125, zero_point, *GRID[2:])
    ties = (lower + 0.5) / 8
    assert verdict(reference(lambda x: fake_quantised(x, grid), ties), lower / 8).status == "pass"
    codes = reference(lambda x: OPS.quantize_per_tensor(x, *grid), ties)
    assert verdict(codes, (lower + zero_point).to(torch.int8)).status == "pass"


def test_chance_ties_that_all_go_towards_zero_fail():
    lower = torch.arange(-120, 120)
    x = torch.cat([lower + 0.5, (lower + 0.2).repeat(30)]) * STEP
    answer = values(torch.cat([lower + (lower < 0), lower.repeat(30)]))
    assert "go a step towards zero" in verdict(reference(fake_quantised, x), answer).message


@pytest.mark.parametrize(
    ("channels", "rounded", "status"),
    [(1, torch.round, "pass"), (32, torch.round, "pass"), (32, torch.ceil, "mismatch")],
)
def test_rounded_biases_may_move_only_few_channels_one_way(channels, rounded, status):
    rng, unit = Rng(0), 2.0**-12
    x = (rng.normal(200_000 // channels, 16) * 32).round().clamp(-127, 127) / 64
    weight = (rng.normal(channels, 16) * 32).round().clamp(-127, 127) / 64
    bias = (torch.arange(channels) * 0.618 + 0.55) * unit
    fine, coarse = (2.0**-6, 0, *GRID[2:]), (0.0317, 0, *GRID[2:])

    def layer(x, bias=bias):
        operands = (fake_quantised(x, fine), fake_quantised(weight, fine))
        return fake_quantised(torch.nn.functional.linear(*operands, bias), coarse)

    with_integer_bias = layer(x, rounded(bias / unit) * unit)
    assert (with_integer_bias > layer(x)).sum() > 100
    assert verdict(reference(layer, x), with_integer_bias).status == status


def test_the_codes_themselves_are_judged_alike():
    expected = reference(lambda x: OPS.quantize_per_tensor(x, *GRID), torch.cat([TIES, FAR]))
    codes = torch.cat([LOWER + 1 - PARITY, LOWER]) + GRID[1]
    assert verdict(expected, codes.to(torch.int8)).status == "pass"
    codes[-1] -= 1
    assert verdict(expected, codes.to(torch.int8)).status == "mismatch"


def test_a_deep_model_is_bounded_near_its_quantisation_noise():
    rng = Rng(0)
    weights = [rng.normal(64, 64) / 8 for _ in range(12)]

    def quantised(x):
        scale, zero = OPS.choose_qparams.tensor(x, -128, 127, 2**-12, torch.int8)
        return fake_quantised(x, (scale, zero, -128, 127, torch.int8))

    def model(x, prepare=quantised):
        for weight in weights:
            x = x + torch.tanh(prepare(x) @ weight)
        return x

    x = rng.normal(24, 64)
    expected = reference(model, x)
    ((output,),) = expected
    quantisation_noise = (model(x) - model(x, torch.clone)).square().mean().sqrt()
    assert output.is_coarse
    assert output.noise.median() < 3 * quantisation_noise
    assert verdict(expected, model(x * (1 + 1e-4))).status == "pass"
    assert verdict(expected, model(x) * 0.8).status == "mismatch"
    assert verdict(expected, torch.zeros_like(x)).status == "mismatch"

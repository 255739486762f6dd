"""A model is held to what honest runs of it do. Each constant is tested from both sides."""

import math
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from calibration.problems import in_order
from torch import nn

from judge.test_quantised_steps import OPS, fake_quantised
from judge.verdicts import reference, verdict
from runparity import Rng
from runparity._judge.error_model.formats import Arithmetic
from runparity._judge.expected import is_coarse
from runparity._judge.sampling.disturbance import Disturbance
from runparity._judge.sampling.references import more_runs
from runparity._judge.sampling.spread import Amounts

A, B, C = (Rng(seed).normal(32, 32) / 32**0.5 for seed in range(3))
X = Rng(3).normal(64, 32)


def deep(x):
    return x @ A.to(x.dtype) @ B.to(x.dtype) @ C.to(x.dtype)


def disturbed(function, x, seed=0):
    variation = Disturbance(Arithmetic(None, False), seed)
    variation.enter([x])
    with variation.active():
        return function(x)


def settled(function, x, answer):
    """The verdict as the engine reaches it, and the runs that it took."""
    runs = 1
    while True:
        expected = reference(function, x, runs=runs)
        result = verdict(expected, answer)
        if not (more := more_runs(expected, result)):
            return result.status, runs
        runs = more


@pytest.mark.parametrize(
    ("function", "is_model"),
    [
        (lambda x: x @ A @ B, False),
        (lambda x: x @ (A @ B @ C), False),
        (lambda x: fake_quantised(fake_quantised(x) @ A @ B), False),
        (deep, True),
        (lambda x: fake_quantised(x @ A) @ B, True),
        (lambda x: (x @ A > 0).float() @ B, True),
    ],
)
def test_a_model_has_three_products_in_a_row_or_a_jump_between_two(function, is_model):
    assert bool(reference(function, X, runs=1)[0][0].runs) == is_model


@pytest.mark.parametrize(("elements", "runs"), [(3 * 2**22, 0), (3 * 2**23, 1)])
def test_an_output_too_large_for_intervals_is_sampled(elements, runs):
    assert reference(lambda x: x.expand(elements), torch.ones(1), runs=1)[0][0].runs == runs


def test_a_products_errors_are_those_of_adding_in_order():
    x, weight = Rng(0).normal(16, 2048), Rng(1).normal(2048, 64)
    exact = x.double() @ weight.double()
    real = (in_order(x[:, None] * weight.T) - exact).std()
    assert 1.1 < (disturbed(lambda x: x @ weight, x) - exact).std() / real < 2


def test_a_librarys_bound_is_three_deviations():
    x = Rng(0).uniform(4096, low=1.0, high=2.0)
    exact = x.double().log1p()
    ulps = (disturbed(torch.log1p, x) - exact) / exact / torch.finfo().eps
    assert 5 / 3 < ulps.std() < 5 / 2


def test_equal_values_err_alike_and_exact_results_not_at_all():
    x = torch.cat([X[0], X[0]])
    first, second = disturbed(torch.exp, x).chunk(2)
    assert first.equal(second)
    assert not first.equal(X[0].exp())
    positions = torch.arange(30_000.0)
    assert disturbed(lambda x: (x + 0.5) * 0.25, positions).equal((positions + 0.5) * 0.25)
    assert disturbed(lambda x: x.cumsum(0), torch.ones(999)).equal(positions[1:1000])


def test_nearly_every_rounded_result_is_moved():
    x = Rng(0).uniform(2**16, low=1.0, high=2.0)
    unmoved = torch.stack([disturbed(torch.exp2, x, seed) == x.exp2() for seed in range(6)]).all(0)
    assert unmoved.float().mean() < 0.01


def test_masks_stay_as_they_are():
    scores = X.masked_fill(X > 1, -math.inf).masked_fill(X < -1, torch.finfo().min)
    moved = disturbed(lambda x: x + 0.1, scores)
    assert moved[X.abs() > 1].equal(scores[X.abs() > 1])


def test_flipped_codes_add_about_as_much_noise_as_quantising_did():
    x = Rng(0).uniform(2**14, low=-9.0, high=9.0)
    added = (disturbed(fake_quantised, x) - fake_quantised(x)).square().mean()
    assert 0.7 < added / (fake_quantised(x) - x).square().mean() < 1.3


def test_a_right_answer_takes_one_run_and_a_hopeless_one_few():
    honest = deep(X.double()).float()
    ((expected,),) = reference(deep, X, runs=4)
    off = partial(honest.index_put, (torch.tensor(5), torch.tensor(7)), accumulate=True)
    allowance = 6 * expected.noise[5, 7]
    assert settled(deep, X, honest) == ("pass", 1)
    assert settled(deep, X, off(allowance * 12)) == ("mismatch", 32)
    assert settled(deep, X, off(allowance * 24)) == ("mismatch", 4)


def test_a_small_output_beside_large_ones_keeps_its_own_allowance():
    def boxes(x):
        return deep(x)[:, :9].sigmoid() * torch.tensor([1024.0] * 8 + [1.0], dtype=x.dtype)

    for x in (X.half(), X[:1].half()):
        answer = boxes(x.float()).half()
        assert settled(boxes, x, answer)[0] == "pass"
        answer[0, 8] *= 0.9
        assert settled(boxes, x, answer)[0] == "mismatch"


@pytest.mark.parametrize(("rows", "is_own_group"), [(12, False), (24, True)])
def test_a_calm_channel_is_known_from_sixteen_errors(rows, is_own_group):
    amounts = Amounts(torch.ones(rows, 2))
    amounts.add(torch.tensor([1.001, 1.5]).expand(rows, 2))
    assert (amounts.noise()[0, 0] < 0.01) == is_own_group


def test_rare_flips_pass_wherever_they_are_and_many_fail():
    def quantised(x):
        for weight in (A, B, C):
            x = fake_quantised(x @ weight)
        return x

    expected, answer = reference(quantised, X * 3), quantised(X * 3)
    flips = Rng(4).uniform(*answer.shape) < 0.01
    assert verdict(expected, answer + 0.1 * flips).status == "pass"
    result = verdict(expected, answer + 0.2 * Rng(5).normal(*answer.shape).sign())
    assert (result.status, result.kind, result.wrong_elements) == ("mismatch", "values", 0)


def test_a_code_that_no_run_has_moved_may_take_one_step():
    def saturated(x):
        return fake_quantised(deep(x).abs() * 1e3 + 100)

    expected, (first, *others) = reference(saturated, X[:1]), torch.eye(32)
    answer = saturated(X[:1]) - 0.1 * first
    assert verdict(expected, answer).status == "pass"
    assert verdict(expected, answer - 0.1 * first).status == "mismatch"
    assert verdict(expected, answer - 0.1 * sum(others[:3])).status == "mismatch"


def test_a_models_codes_are_amounts():
    def codes(x):
        return OPS.quantize_per_tensor(fake_quantised(x @ A) @ B, 0.05, 0, -128, 127, torch.int8)

    expected, answer = reference(codes, X), codes(X)
    answer[3, 3] += 1
    assert verdict(expected, answer).status == "pass"
    answer[3, 3] += 20
    assert verdict(expected, answer).status == "mismatch"


def test_only_a_choice_near_its_threshold_may_fall_the_other_way():
    scores = deep(X.double())
    ((sampled,),) = reference(deep, X)
    deviations = torch.linspace(0, 30, scores.numel()).view_as(scores)
    thresholds = (scores - deviations * sampled.noise).float()

    ((expected,),) = reference(lambda x: deep(x) > thresholds, X)

    def turned(low, high):
        is_chosen = (low < deviations) & (deviations < high)
        return (~expected.outcomes.all(0))[is_chosen].float().mean()

    # An honest runtime errs by less than one of these deviations.
    assert 0.23 < turned(3, 5) < 0.42
    assert turned(12, 30) == 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_other_weights_are_no_lack_of_precision(dtype):
    x = X.to(dtype)
    other = (X @ (A * (1 + Rng(4).normal(32, 32) / 50)) @ B @ C).to(dtype)
    assert verdict(reference(deep, x), other).kind == "values"
    if dtype == torch.float32:
        assert verdict(reference(deep, x), deep(x).bfloat16().float()).kind == "precision"


def test_a_gate_far_below_zero_may_lose_a_result_that_no_model_would_miss():
    def model(x):
        return F.silu(deep(x) * 8)

    wide = deep(X.double()) * 8
    by_tanh = wide * (1 + (wide / 2).tanh().float()) / 2
    assert verdict(reference(model, X), by_tanh.float()).status == "pass"


@pytest.mark.parametrize("size", [1e-33, 1e30])
def test_one_channel_may_be_of_any_size(size):
    def model(x):
        return deep(x) * torch.tensor([size] + [1.0] * 31, dtype=x.dtype)

    assert verdict(reference(model, X), model(X.double()).float()).status == "pass"


def test_a_saturated_function_need_not_be_exact():
    def model(x):
        return (deep(x) * 1e6).tanh()

    assert verdict(reference(model, X), model(X) * (1 + 2**-21)).status == "pass"


def test_a_runtime_that_skips_pytorchs_overflow_is_not_blamed():
    def normed(x):
        y = deep(x) * 400
        return y * (y * y).mean(-1, keepdim=True).rsqrt()

    x = X.half()
    assert not normed(x).any()
    assert settled(normed, x, normed(x.float()).half())[0] != "mismatch"


@pytest.mark.parametrize(("offset", "wanted"), [(100, False), (220, True)])
def test_a_float32_model_is_coarse_only_if_its_noise_could_hide_a_fault(offset, wanted):
    ((expected,),) = reference(lambda x: deep(x + offset - offset * 1.0), X / 2, runs=1)
    assert expected.is_coarse == wanted


def test_a_power_may_have_a_tensor_for_its_exponent():
    def model(x):
        return deep(100 ** x.sigmoid())

    assert settled(model, X, model(X))[0] == "pass"


def test_a_mask_of_infinities_that_is_added_to_a_product_leaves_a_verdict():
    mask = torch.zeros(64, 32).index_fill(1, torch.arange(20, 32), -math.inf)

    def model(x):
        return deep(torch.addmm(mask, x, A).softmax(-1))

    assert settled(model, X, model(X))[0] == "pass"
    assert settled(model, X, model(X) * 1.001)[0] == "mismatch"


def test_one_noisy_call_among_several_calls_for_no_layers():
    sharp, noisy = (reference(deep, x, runs=1)[0] for x in (X, X.half()))
    assert [is_coarse([noisy, *[sharp] * count]) for count in range(3)] == [True, True, False]


def test_a_token_hides_a_fault_only_without_its_logits():
    def coarse(function):
        return [expected.is_coarse for expected in reference(function, X, runs=1)[0]]

    assert coarse(lambda x: (deep(x), deep(x).argmax(-1))) == [False, False]
    assert coarse(lambda x: (x @ A @ B).argmax(-1)) == [True]
    assert coarse(lambda x: (x @ A).argmax(-1)) == [False]


def test_attention_over_a_silence_may_drift_as_adding_in_order_does():
    model = Rng(0).initialise(nn.Sequential(*(nn.Linear(8, 8) for _ in range(3))))
    x = Rng(1).normal(1, 1, 8).expand(1, 1200, 8).contiguous()

    def attend(x, mix=torch.matmul):
        values = model[0](x)
        return model[2](mix((model[1](x[:, :4]) @ x.mT).softmax(-1), values))

    def mixed_in_order(weights, values):
        return in_order(weights[..., None, :] * values.mT[:, None])

    with torch.no_grad():
        expected, honest = reference(attend, x), attend(x, mixed_in_order)
        exact = attend(x)
    assert verdict(expected, honest).status == "pass"
    assert verdict(expected, exact * 1.001).status == "mismatch"


def test_the_only_element_of_its_size_may_flip_although_no_run_has_moved_it():
    eager = torch.cat([torch.linspace(1, 1.9, 63), torch.tensor([2.5])]).half()
    amounts = Amounts(eager)
    amounts.add(torch.cat([eager[:-1] + 2**-10, eager[-1:]]))
    assert amounts.noise()[-1] == pytest.approx(2**-10)


def test_an_element_without_any_allowance_gets_all_the_runs():
    def function(x):
        return torch.cat([deep(x), torch.zeros(1, 32)])

    answer = function(X).index_fill(0, torch.tensor(64), 1e-3)
    assert settled(function, X, answer) == ("mismatch", 32)

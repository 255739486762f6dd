"""Allowances are neither too narrow nor too wide.

An answer equal to eager's always passes, and an allowance grows where eager misses it. So these
checks read the error model's own figures, and hold them against errors that kernels really make.
"""

import random
from dataclasses import replace
from functools import cache

import pytest
import torch
from calibration.problems import BF16, F16, F32

from judge.chains import STEPS, chain
from judge.honest import CorrectlyRounded, StepByStep
from judge.verdicts import reference, verdict
from runparity import Rng
from runparity._cases.building import build_case
from runparity._cases.flatten import Arguments, Flat
from runparity._cases.suites import find_rows
from runparity._jobs import job_for
from runparity._judge.error_model import replay, rules
from runparity._judge.error_model.estimates import times
from runparity._judge.expected import DEVIATIONS

# For each rule, a case of `ops` or a function. A rule that only passes errors on is given some.
SAMPLES = {
    "elementwise._add": "add_alpha",
    "elementwise._addcmul": "addcmul",
    "elementwise._blend": "addcdiv",
    "elementwise._clamp": "conv2d_then_hardtanh",
    "elementwise._glu": "glu",
    "elementwise._mul": "mul",
    "elementwise._nan_to_num": lambda x, y: (x * y).nan_to_num(),
    "elementwise.exact": lambda x, y: (x * y).relu(),
    "elementwise.function": "exp",
    "normalisations._batch_norm": "batch_norm",
    "normalisations._logsumexp": "logsumexp_dims_keepdim",
    "normalisations._row_norm": "layer_norm",
    "normalisations._softmax": "softmax",
    "normalisations._variance": "var_biased",
    "probes._grid_sample": "grid_sample_bilinear_border",
    "probes._interpolate": "bicubic",
    "probes._sequence": lambda x, y: torch.linspace(0.1, 3, 200, dtype=x.dtype),
    "probes.probe": "avg_pool2d_padded",
    "products._convolution": "conv2d",
    "products._matrix_product": "mm_many_tiles",
    "selections._choose": lambda x, y: (x * y).sort(-1).values,
    "selections._extreme": lambda x, y: (x * y).view(-1, 2).amax(-1),
    "selections.move": lambda x, y: (x * y).roll(3, -1),
    "steps._cast": lambda x, y: (x.double() * y).to(x.dtype),
    "steps._divide": "div",
    "steps._remainder": "remainder_scalar",
    "steps._round": "round_decimals",
    "steps.step": lambda x, y: torch.threshold(x * y, 0.25, 0.0),
    "sums._cumsum": "cumsum_long",
    "sums._sum": "mean_first_dim",
}
# These give indices or booleans, which have no noise. The calibration has their open answers.
DISCRETE = {"selections._mode", "steps._compare", "steps._is_special", "steps._logical"}

# The noise covers any order and any grouping, so it may be this many times one kernel's error.
MOST_NOISE = 12
# A fault of this many times the honest errors must fail.
FAULT = 32
# Library functions and interpolation may be off by several ULPs, where PyTorch's are off by one.
FAULT_IN_LIBRARY = 128
LIBRARY = ("function", "_glu", "_grid_sample", "_sequence")


class Measured:
    """A function's first output: what the error model says, and how far honest answers are off."""

    def __init__(self, function, *inputs):
        self.expected = [reference(function, *inputs)[0][:1]]
        output = self.expected[0][0]
        self.exact, self.noise, self.dtype = output.exact, output.noise, output.eager.dtype
        self.allowance = DEVIATIONS * self.noise + (0 if output.slack is None else output.slack)
        self.answers = {"eager": output.eager}
        for way in (CorrectlyRounded, StepByStep):
            with torch.no_grad(), way():
                answer = function(*inputs)
            self.answers[way.__name__] = answer[0] if isinstance(answer, tuple) else answer
        self.errors = max((answer - self.exact for answer in self.answers.values()), key=self.rms)

    def rms(self, errors):
        """In units of the noise."""
        return (errors / self.noise)[self.noise > 0].square().mean().sqrt().item()

    def too_narrow(self):
        for way, answer in self.answers.items():
            if ((answer - self.exact).abs() > self.allowance).any():
                yield f"{way} is outside the allowance"
            if (result := verdict(self.expected, answer)).status != "pass":
                yield f"{way} is {result.status}: {result.message}"
        # Slack may hide a lack of noise, but no answer escapes its last rounding.
        if (rounding := self.rms(self.exact.to(self.dtype) - self.exact)) > 2:
            yield f"one rounding is {rounding:.3g} times the noise"

    def too_wide(self, fault):
        if self.rms(self.errors) * MOST_NOISE < 1:
            yield f"the noise is {1 / self.rms(self.errors):.3g} times the honest errors"
        faulty = (self.exact + fault * self.errors).to(self.dtype)
        if verdict(self.expected, faulty).status != "mismatch":
            yield f"{fault} times the honest errors is no mismatch"


@cache
def ops_rows():
    return {(row.case, row.dtype): row for row in find_rows(["ops"])[0]}


def operands(seed, dtype):
    rng = Rng(seed)
    return [rng.normal(16, 24, dtype=dtype) for _ in "xy"]


def sample(rule, dtype):
    """The float32 row's ordinary vector, cast as `module.half()` would."""
    if callable(SAMPLES[rule]):
        return Measured(SAMPLES[rule], *operands(0, dtype))
    row = ops_rows()[SAMPLES[rule], "float32"]
    case = build_case(row.case, job_for(row).build)
    arguments = Arguments(case.example.calls[0])
    inputs = arguments.flatten(case.example, dynamic=False).calls[0]
    return Measured(Flat(case.module, arguments).to(dtype), *(x.to(dtype) for x in inputs))


def fault_for(rule):
    return FAULT_IN_LIBRARY if rule.endswith(LIBRARY) else FAULT


def random_graph(seed, dtype):
    names = random.Random(seed).choices(sorted(STEPS), k=1 + seed % 4)
    # The product gives the steps that round nothing some errors to pass on.
    measured = Measured(chain(["scale", *names]), *operands(seed, dtype))
    return measured, FAULT if {"gelu", "softmax", "tanh"}.isdisjoint(names) else FAULT_IN_LIBRARY


def name_of(rule):
    return f"{rule.__module__.rpartition('.')[2]}.{rule.__name__}"


@pytest.fixture
def plant(monkeypatch):
    """Makes one rule's noise wrong by a factor."""

    def plant(name, factor):
        def rule_for(call):
            rule = rules.rule_for(call)
            if name_of(rule) != name:
                return rule
            return lambda call: [e and replace(e, noise=times(e.noise, factor)) for e in rule(call)]

        monkeypatch.setattr(replay, "rule_for", rule_for)

    return plant


def test_every_rule_has_a_sample():
    assert {*map(name_of, rules._RULES.values()), "probes.probe"} == {*SAMPLES, *DISCRETE}


@pytest.mark.parametrize("dtype", [F32, F16, BF16], ids=str)
@pytest.mark.parametrize("rule", SAMPLES)
def test_a_rule_fits_honest_errors(rule, dtype):
    measured = sample(rule, dtype)
    assert [*measured.too_narrow(), *measured.too_wide(fault_for(rule))] == []


@pytest.mark.parametrize("dtype", [F32, F16], ids=str)
@pytest.mark.parametrize("seed", range(39))
def test_a_random_graph_fits_honest_errors(seed, dtype):
    measured, fault = random_graph(seed, dtype)
    assert [*measured.too_narrow(), *measured.too_wide(fault)] == []


@pytest.mark.parametrize("rule", SAMPLES)
def test_a_rule_with_too_little_noise_is_caught(plant, rule):
    plant(rule, 1 / 100)
    assert list(sample(rule, F32).too_narrow())


@pytest.mark.parametrize("rule", SAMPLES)
def test_a_rule_with_too_much_noise_is_caught(plant, rule):
    plant(rule, 100)
    assert list(sample(rule, F32).too_wide(fault_for(rule)))


def test_random_graphs_catch_a_wrong_rule_too(plant):
    plant("elementwise._mul", 1 / 100)
    assert any(list(random_graph(seed, F32)[0].too_narrow()) for seed in range(40))
    plant("elementwise._mul", 100)
    graphs = (random_graph(seed, F32) for seed in range(40))
    assert any(list(measured.too_wide(fault)) for measured, fault in graphs)


def test_a_sum_in_order_may_drift_in_a_row_that_repeats_itself():
    """As in attention over silence, after one large share. No sample of the rows holds it."""
    shares = Rng(0).normal(1, 64, 1500).softmax(-1)
    shares[0, 7] = 2.5e-8
    shares[0, 7, 0] = 1 - 1499 * 2.5e-8
    values = torch.full((1, 1500, 4), 2.0)
    terms = (shares[..., None] * values[:, None]).numpy()
    in_order = torch.from_numpy(terms.cumsum(2)[:, :, -1])
    ((expected,),) = reference(torch.bmm, shares, values)
    allowance = DEVIATIONS * expected.noise + expected.slack
    assert 5e-5 < (in_order - expected.exact)[0, 7, 0].abs() < allowance[0, 7, 0]
    assert allowance[0, 8].max() < 2e-5

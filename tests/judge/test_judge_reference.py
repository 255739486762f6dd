"""The replay follows whatever eager PyTorch can do."""

import copy

import pytest
import torch
import torch.nn.functional as F
from calibration.problems import F64, computed_in
from calibration.score import Flat, expected_of
from torch import nn

from judge.verdicts import reference, rules, straight_program, verdict
from runparity import Previous, Rng
from runparity._api.records import Declarations
from runparity._judge.compare import judge


def writes_through_views(x):
    y = x * 1.1
    y[:, 1:3] += x[:, :2] * 0.3
    y.t()[0].mul_(1.7)
    cache = torch.zeros(9, 9, dtype=x.dtype)
    cache[2:8, 1:] = y
    torch.add(y[0], y[1], out=cache[0, :8])
    return cache.index_add_(0, torch.tensor([2, 2, 3]), cache[2:5].clone())


def branches(x):
    return torch.cond(x.sum() > 0, lambda x: x.exp(), lambda x: x.sin() * 3, (x,))


def loops(x):
    def body(i, x):
        return i + 1, x.tanh() * 1.3

    return torch.while_loop(lambda i, x: i < 3, body, (torch.tensor(0), x))[1]


def assert_sharp(expected, honest, fault=1e-3):
    passed = verdict(expected, honest)
    assert (passed.status, passed.notes) == ("pass", []), passed.message
    assert verdict(expected, honest * (1 + fault)).status == "mismatch"


@pytest.mark.parametrize(
    "function",
    [
        writes_through_views,
        lambda x: torch.fft.rfft(x).abs(),
        lambda x: torch.fft.rfft(x).conj().imag,
        lambda x: torch.linalg.inv(x @ x.T + torch.eye(6)),
        lambda x: torch.einsum("ij,kj->ik", x, x.exp()),
        lambda x: (x * 1.1)[x > 0],
        lambda x: F.grid_sample(x[None, None], x.view(1, 6, 4, 2) / 3, align_corners=False),
        lambda x: F.cross_entropy(x, torch.arange(6)),
        lambda x: x * torch.linspace(0.1, 1, 8),
        lambda x: torch.atan2(x, x[0], out=torch.zeros_like(x[0])),
    ],
)
def test_the_allowance_is_sound_and_sharp(function):
    x = Rng(0).normal(6, 8)
    assert_sharp(reference(function, x), computed_in(F64, function)(x))


@pytest.mark.parametrize(
    ("function", "unrolled"),
    [
        (branches, lambda x: x.exp() if x.sum() > 0 else x.sin() * 3),
        (loops, lambda x: ((x.tanh() * 1.3).tanh() * 1.3).tanh() * 1.3),
    ],
)
def test_control_flow(function, unrolled):
    x = Rng(0).normal(6, 8)
    program = torch.export.export(Flat(function), (x,))
    for inputs in (x, -x):
        expected = reference(function, inputs, program=program)
        assert_sharp(expected, computed_in(F64, unrolled)(inputs))


def test_recurrent_layers():
    lstm, x = Rng(0).initialise(nn.LSTM(8, 8, num_layers=2)), Rng(1).normal(12, 4, 8)
    with torch.no_grad():
        honest = copy.deepcopy(lstm).double()(x.double())[0].float()
    assert_sharp(reference(lambda x: lstm(x)[0], x), honest)


@pytest.mark.parametrize(("dtype", "fault"), [(torch.float32, 1e-4), (torch.float16, 0.03)])
def test_a_deep_model_stays_sharp(dtype, fault):
    layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
    model = (
        Rng(0).initialise(nn.TransformerEncoder(layer, 12, enable_nested_tensor=False)).to(dtype)
    )
    x = Rng(1).normal(2, 9, 32, dtype=dtype)
    with torch.no_grad():
        honest = copy.deepcopy(model).double()(x.double()).to(dtype)
    assert_sharp(reference(model, x), honest, fault)


def test_long_attention_with_grouped_heads():
    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)

    rng = Rng(0)
    inputs = rng.normal(1, 4, 512, 4), rng.normal(1, 2, 512, 4), rng.normal(1, 2, 512, 4)
    assert_sharp(reference(attend, *inputs), computed_in(F64, attend)(*inputs))


def test_quantised_weights():
    quantization = pytest.importorskip("torchao.quantization")
    linear, x = Rng(0).initialise(nn.Linear(64, 16)), Rng(1).normal(4, 64)
    unquantised = linear(x).detach()
    quantization.quantize_(linear, quantization.Int8WeightOnlyConfig())
    expected = reference(linear, x)
    with torch.no_grad():
        assert_sharp(expected, F.linear(x, linear.weight.dequantize(), linear.bias))
    assert verdict(expected, unquantised).status == "mismatch"


def test_errors_carry_over_in_state_that_is_fed_back():
    x = Rng(0).uniform(16, low=0.1, high=0.9)
    calls = [(x,), *[(Previous(0),)] * 9]

    def logistic(x):
        return 3.9 * x * (1 - x)

    expected = expected_of(lambda: Flat(logistic), straight_program(), calls)
    wide = [x.double()]
    wide += (logistic(wide[-1]) for _ in calls)
    actual = [[step.float()] for step in wide[1:]]
    assert judge("v", "ordinary", expected, actual, rules(), Declarations()).status == "pass"
    assert expected[-1][0].noise.mean() > 10 * expected[0][0].noise.mean()


@torch.library.custom_op("runparity_tests::single", mutates_args=())
def single_precision_only(x: torch.Tensor) -> torch.Tensor:
    if x.dtype != torch.float32:
        raise RuntimeError("float32 only")
    return x.exp()


def test_an_operator_without_float64_is_recorded():
    x = Rng(0).normal(9)
    expected = reference(lambda x: single_precision_only(x), x)
    result = verdict(expected, x.double().exp().float())
    assert (result.status, result.flat_tolerance) == ("pass", True)
    assert "float64 could not run runparity_tests.single" in result.notes[0]
    assert verdict(expected, x.exp() * 1.001).status == "mismatch"


def test_a_loop_that_cannot_be_replayed_gets_the_base_tolerance():
    from torch._higher_order_ops import scan

    def running(x):
        return scan(lambda total, step: (total + step, total * step), torch.ones(3), x)[1]

    x = Rng(0).normal(9, 3)
    expected = reference(running, x, program=torch.export.export(Flat(running), (x,)))
    right = expected[0][0].eager
    result = verdict(expected, right * (1 + 1e-6))
    assert (result.status, result.flat_tolerance) == ("pass", True)
    assert verdict(expected, right * 1.0001).status == "mismatch"


def test_inputs_and_the_generator_are_left_alone_and_errors_propagate():
    x, state = Rng(0).normal(9), torch.get_rng_state()
    before = x.clone()
    reference(lambda x: x.mul_(2).prod(), x)
    assert torch.equal(x, before)
    assert torch.equal(state, torch.get_rng_state())
    with pytest.raises(IndexError):
        reference(lambda x: x[9], x)

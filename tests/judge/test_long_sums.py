"""Over very many terms, adding in order drifts far. A pass must still rule out a wrong answer."""

import pytest
import torch
from calibration.problems import in_order

from judge.verdicts import reference, verdict
from runparity import Rng

COUNT = 2**22


def constant():
    return torch.full((COUNT,), 0.3)


@pytest.mark.parametrize(
    ("function", "draw", "error"),
    [
        (torch.sum, constant, 0.1),
        (torch.mean, constant, 0.1),
        (torch.sum, lambda: Rng(0).uniform(COUNT), 0.001),
        (torch.sum, lambda: Rng(0).normal(COUNT), 0.1),
    ],
)
def test_a_long_sum_may_drift_only_as_far_as_real_orders_do(function, draw, error):
    x = draw()
    expected, scale = reference(function, x), 1 / COUNT if function is torch.mean else 1
    lanes = [in_order(in_order(x.view(-1, count).T)) for count in (1, 4, 64)]
    for total in (*lanes, in_order(x.flip(0))):
        assert verdict(expected, total * scale).status == "pass"
    assert verdict(expected, function(x) * (1 + error)).status == "mismatch"


def test_each_long_row_has_its_own_drift():
    x = torch.stack([Rng(0).uniform(2**18), torch.full((2**18,), 0.3)])
    expected = reference(lambda x: x.sum(-1), x)
    assert verdict(expected, in_order(x)).status == "pass"
    assert verdict(expected, x.sum(-1) * torch.tensor([1.0003, 1])).status == "mismatch"


def test_the_mean_beside_a_variance_may_use_a_rounded_reciprocal():
    x = Rng(0).normal(4000, 3, mean=3)
    expected = reference(lambda x: torch.var_mean(x, 1)[1], x)
    assert verdict(expected, x.sum(1) * torch.tensor(1 / 3)).status == "pass"
    assert verdict(expected, x.sum(1) * torch.tensor(0.3333337)).status == "mismatch"


def test_a_mean_may_scale_its_terms_first():
    x = torch.ones(300_000)
    assert verdict(reference(torch.mean, x), in_order(x / len(x))).status == "pass"


@pytest.mark.parametrize(
    ("function", "status"),
    [
        (lambda x: x @ x, "mismatch"),
        (lambda x: x.cumsum(0)[-1], "mismatch"),
        (torch.linalg.vector_norm, "mismatch"),
        (lambda x: x.logsumexp(0).exp(), "inconclusive"),
    ],
)
def test_no_long_reduction_passes_a_tenth_too_large(function, status):
    x = constant()
    assert verdict(reference(function, x), function(x) * 1.1).status == status


def test_a_short_sum_that_nearly_cancels_proves_nothing_either():
    x = torch.tensor([100.0, -99.0]).half()
    assert (
        verdict(reference(lambda x: (x * 1.5).sum(), x), (x * 1.5).sum()).status == "inconclusive"
    )


def test_an_average_may_stray_far_before_its_terms_cancel():
    weights = Rng(0).uniform(1, 256, 1500).softmax(-1)
    values = torch.linspace(-1, 1, 1500)[:, None] * Rng(1).uniform(1, 1, 32, low=1.0, high=2.0)
    expected = reference(torch.bmm, weights, values)
    assert verdict(expected, in_order(weights[..., None, :] * values.mT[:, None])).status == "pass"
    assert verdict(expected, weights @ values + 1e-5).status == "mismatch"

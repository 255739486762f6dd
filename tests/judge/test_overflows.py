"""A model that does not fit its runner's precision is no pass, and is told what does not fit."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from judge.verdicts import reference, verdict
from runparity import Rng

HALF = {"compute_dtype": "float16"}
LOWEST = torch.finfo(torch.float32).min
X = Rng(0).normal(4, 4)
CAUSAL = torch.ones(4, 4).tril()
PADDED = CAUSAL * torch.tensor([0.0, 1, 1, 1])


def masked(fill):
    return lambda x, seen: (x + torch.where(seen > 0, 0.0, fill)).softmax(-1)


def test_a_mask_that_turns_a_row_into_nan_names_its_constant():
    expected = reference(masked(LOWEST), X, PADDED, **HALF)
    result = verdict(expected, masked(-torch.inf)(X, PADDED), **HALF)
    assert (result.status, result.kind) == ("mismatch", "special-values")
    assert "the constant -3.4e+38 overflows the runner's float16" in result.message
    clamped = masked(-6e4)(X.half(), PADDED).half().float()
    assert verdict(expected, clamped, **HALF).status == "pass"


def test_a_mask_that_does_its_work_as_infinity_passes_and_takes_no_blame():
    expected, answer = reference(masked(LOWEST), X, CAUSAL, **HALF), masked(-torch.inf)(X, CAUSAL)
    assert verdict(expected, answer.half().float(), **HALF).status == "pass"
    result = verdict(expected, answer * 1.1, **HALF)
    assert (result.status, "overflows" in result.message) == ("mismatch", False)


class Norm(nn.Module):
    def forward(self, x):
        return x * (x * x).mean(-1, keepdim=True).rsqrt()


class Block(nn.Module):
    """The harmless overflow of its mask comes first."""

    def __init__(self):
        super().__init__()
        self.mix, self.norm = nn.Linear(4, 4), Norm()

    def forward(self, x):
        shares = torch.where(CAUSAL > 0, x, -1e9).softmax(-1)
        return self.norm(self.mix(x) + shares)


def test_a_finite_answer_that_an_overflow_spoilt_in_one_row_names_the_layer():
    model, x = Rng(1).initialise(Block()), X * torch.tensor([[2000.0], [1], [1], [1]])
    expected, right = reference(model, x, **HALF), model(x).detach()
    assert verdict(expected, right.half().float(), **HALF).status == "pass"
    result = verdict(expected, right * torch.tensor([[0.0], [1], [1], [1]]), **HALF)
    assert result.status == "mismatch"
    assert "the result of mul in layer norm, which reaches" in result.message


def test_a_weight_that_does_not_fit_is_named():
    model = Rng(1).initialise(nn.Sequential(nn.Linear(4, 4))).requires_grad_(False)
    model[0].weight[0, 0] = 1e5
    answer = F.linear(X / 100, model[0].weight.half().float(), model[0].bias)
    result = verdict(reference(model, X / 100, **HALF), answer, **HALF)
    assert result.status == "mismatch"
    assert "the weight 0.weight, which reaches 1e+05, overflows" in result.message


@pytest.mark.parametrize(("large", "culprit"), [(1e6, "input 0"), (6e4, "the result of mul")])
def test_only_a_vector_that_probes_the_limits_may_overflow(large, culprit):
    x, answer = torch.tensor([large, 1.0, 2.0]), torch.tensor([torch.inf, 2.0, 4.0])
    result = verdict(reference(lambda x: x * 2, x, **HALF), answer, **HALF)
    assert (result.status, culprit in result.message) == ("mismatch", True)
    probing = reference(lambda x: x * 2, x, is_ordinary=False, **HALF)
    assert verdict(probing, answer, **HALF).status == "pass"


def attend_by_hand(query, key, value, bias):
    scores = query @ key.mT + bias
    shares = (scores - scores.amax(-1, keepdim=True)).exp()
    return shares / shares.sum(-1, keepdim=True) @ value


@pytest.mark.parametrize("attend", [F.scaled_dot_product_attention, attend_by_hand])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_query_that_the_lowest_float_masks_wholly_still_attends_evenly(attend, dtype):
    """CUDA's efficient attention gives it zeros."""
    query, key, value = (Rng(seed).normal(2, 5, 8).to(dtype) for seed in range(3))
    bias = torch.zeros(5, 5, dtype=dtype).index_fill(0, torch.tensor(0), torch.finfo(dtype).min)
    expected = reference(attend, query, key, value, bias)
    right = attend(*(tensor.double() for tensor in (query, key, value, bias))).to(dtype)
    assert verdict(expected, right).status == "pass"
    assert verdict(expected, right.index_fill(1, torch.tensor(0), 0)).status == "mismatch"


def test_in_float16_a_wholly_masked_query_may_keep_or_lose_its_scores_but_is_not_zero():
    def attend(query, key, value, bias):
        return (query @ key.mT + bias).softmax(-1) @ value

    query, key, value = (Rng(seed).normal(2, 5, 8).half() / 4 for seed in range(3))
    value += 1
    bias = torch.zeros(5, 5).half().index_fill(0, torch.tensor(0), torch.finfo(torch.half).min)
    expected = reference(attend, query, key, value, bias)
    kept = attend(*(tensor.float() for tensor in (query, key, value, bias))).half()
    lost = kept.index_copy(1, torch.tensor([0]), value.mean(1, keepdim=True))
    answers = kept, lost, kept.index_fill(1, torch.tensor(0), 0)
    assert [verdict(expected, each).status for each in answers] == ["pass", "pass", "mismatch"]

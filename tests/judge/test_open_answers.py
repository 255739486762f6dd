"""Where more than one answer is right, a right one never fails and a wrong one never passes."""

import pytest
import torch

from judge.verdicts import reference, verdict
from runparity import Rng

# Tripled in float32, each of these is within rounding of a whole number.
THIRDS = torch.tensor([1, 2, 4, 5, 7, 8]) / 3
WHOLE = torch.tensor([1.0, 2, 4, 5, 7, 8])


@pytest.mark.parametrize(
    ("offset", "status"), [(0, "pass"), (-1, "pass"), (-0.5, "mismatch"), (1, "mismatch")]
)
def test_an_open_step_has_two_sides_and_nothing_between(offset, status):
    expected = reference(lambda x: (x * 3).floor() * 2 + 10, THIRDS)
    assert verdict(expected, (WHOLE + offset) * 2 + 10).status == status


def test_a_gather_by_a_reshaped_tied_index_may_take_either():
    def pick(keys, data):
        return data.gather(0, keys.topk(1).indices.reshape(-1))

    keys, data = torch.tensor([[3.0, 1, 3, 0], [0, 5, 1, 2]]), torch.tensor([10.0, 20, 30, 40])
    expected = reference(pick, keys, data)
    statuses = [verdict(expected, torch.tensor([x, 20.0])).status for x in (10.0, 20.0, 30.0)]
    assert statuses == ["pass", "mismatch", "pass"]


def test_a_finite_answer_where_only_eager_overflows_float64_is_inconclusive():
    x = torch.tensor([1e200, 3.0, 4.0], dtype=torch.float64)
    expected = reference(lambda x: (x * x).sqrt(), x)
    assert verdict(expected, (x * x).sqrt()).status == "pass"
    assert verdict(expected, x).status == "inconclusive"
    assert verdict(expected, x + 1).status == "mismatch"


def test_a_division_by_what_only_rounding_leaves_is_inconclusive():
    def by_residue(x):
        return 1 / ((x * 3).half().float() - x * 3)

    x = Rng(1).uniform(16, low=1, high=2)
    expected = reference(by_residue, x)
    assert verdict(expected, by_residue(x) * 1.01).status == "inconclusive"


@pytest.mark.parametrize("inplace", [False, True])
def test_rrelu_at_inference_carries_the_rounding_before_it(inplace):
    def block(x):
        return torch.nn.functional.rrelu(x @ x, inplace=inplace)

    x = Rng(2).normal(16, 16)
    expected = reference(block, x)
    assert verdict(expected, block(x.double()).float()).status == "pass"
    assert verdict(expected, torch.nn.functional.leaky_relu(x @ x, 0.23)).status == "mismatch"


MATRIX = Rng(3).normal(5, 5)
SIGNS = torch.tensor([1.0, -1, 1, -1, -1])
DECOMPOSITIONS = {
    "svd": (torch.linalg.svd, lambda u, s, v: (u * SIGNS, s, SIGNS[:, None] * v)),
    "qr": (torch.linalg.qr, lambda q, r: (q * SIGNS, SIGNS[:, None] * r)),
    "eigh": (lambda a: torch.linalg.eigh(a + a.T), lambda w, v: (w, v * SIGNS)),
    "eig": (torch.linalg.eig, lambda w, v: (w.flip(0), v.flip(1) * 1j)),
}


@pytest.mark.parametrize("name", DECOMPOSITIONS)
def test_other_signs_of_a_decomposition_are_no_mismatch(name):
    decompose, other_signs = DECOMPOSITIONS[name]
    expected, own = reference(decompose, MATRIX), decompose(MATRIX)
    assert verdict(expected, *own).status == "pass"
    assert verdict(expected, *other_signs(*own)).status == "inconclusive"
    assert verdict(expected, *(part * 1.1 for part in own)).status != "pass"


def test_what_the_signs_do_not_reach_is_still_judged():
    def rebuilt(a):
        u, s, v = torch.linalg.svd(a)
        return u * s @ v, s

    expected, (product, values) = reference(rebuilt, MATRIX), rebuilt(MATRIX)
    assert verdict(expected, -product, values).status == "mismatch"
    assert verdict(expected, product, values * 1.01).status == "mismatch"


def test_the_bits_of_a_rounded_result_may_be_those_of_a_neighbour():
    x = Rng(1).uniform(16, low=1, high=2)
    expected = reference(lambda x: x.exp().view(torch.int32), x)
    bits = x.exp().view(torch.int32)
    assert [verdict(expected, bits + ulps).status for ulps in (1, 999)] == ["pass", "mismatch"]
    copied = reference(lambda x: (-x).view(torch.int32), x)
    assert verdict(copied, (-x).view(torch.int32) + 1).status == "mismatch"


def test_the_bytes_of_a_rounded_result_prove_nothing():
    x = Rng(1).uniform(16, low=1, high=2)
    expected = reference(lambda x: x.exp().view(torch.uint8), x)
    assert verdict(expected, (x.exp() * (1 + 2**-23)).view(torch.uint8)).status == "inconclusive"


def test_a_spelled_hardswish_may_be_fused():
    x = Rng(1).uniform(256, low=-3, high=-2.9)
    expected = reference(lambda x: x * torch.nn.functional.relu6(x + 3) / 6, x)
    fused = x * (x * (1 / 6) + 0.5).clamp(0, 1)
    assert [verdict(expected, fused * gain).status for gain in (1, 1.001)] == ["pass", "mismatch"]

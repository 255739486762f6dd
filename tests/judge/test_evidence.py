"""A pass claims that a wrong answer would have failed."""

import math

import pytest
import torch

from judge.verdicts import reference, rules, verdict
from runparity import Expected, Rng, Tolerance
from runparity._api.records import Declarations, worst_of
from runparity._base.errors import HarnessFault
from runparity._judge.compare import judge
from runparity._judge.error_model import rules as model_rules

T = torch.tensor
VALUES = Rng(0).normal(100) + 5


def blurred(values, share, dtype=torch.float32):
    """A reference that leaves that share of the elements open."""
    slack = (torch.arange(len(values)) < share * len(values)) * 1e30
    exact = values.double() if dtype.is_floating_point else values.to(dtype)
    return Expected(values.to(dtype), exact=exact, slack=slack.double())


def judged(*calls, name="v"):
    answers = [[output.eager for output in call] for call in calls]
    return judge(name, "ordinary", calls, answers, rules(), Declarations())


@pytest.mark.parametrize("dtype", [torch.float32, torch.int32])
@pytest.mark.parametrize(
    ("share", "status"), [(0.4, "pass"), (0.6, "inconclusive"), (1, "inconclusive")]
)
def test_most_of_an_output_must_be_tested(dtype, share, status):
    assert judged([blurred(VALUES, share, dtype)]).status == status


def test_zeros_do_not_make_up_for_open_values():
    values = torch.cat([VALUES[:10], torch.zeros(90)])
    result = verdict([[blurred(values, 0.1)]], torch.zeros(100))
    assert (result.status, "10 of 100 elements open" in result.message) == ("inconclusive", True)


@pytest.mark.parametrize(
    "function",
    [
        torch.zeros_like,
        lambda x: (x @ x - 3).relu(),
        lambda x: x @ torch.linalg.inv(x),
        lambda x: (x @ x > 0).long().argsort(),
        lambda x: x.log(),
    ],
)
def test_zeros_ties_and_nan_are_real_answers(function):
    x = Rng(0).normal(8, 8)
    assert verdict(reference(function, x), function(x)).status == "pass"


def test_an_index_among_open_keys_proves_nothing():
    def largest(x):
        return (x * 1e6).argmax(-1)

    x = Rng(0).uniform(4, 8) + 1
    assert verdict(reference(largest, x), largest(x)).status == "pass"
    expected = reference(largest, x, compute_dtype="float16", is_ordinary=False)
    assert verdict(expected, torch.zeros(4, dtype=torch.long)).status == "inconclusive"


def test_a_tolerance_that_lets_anything_pass_gives_no_pass():
    result = verdict(reference(torch.sin, VALUES), VALUES * 0, tolerance=Tolerance("x", atol=9))
    assert (result.status, "chosen tolerance" in result.message) == ("inconclusive", True)


def test_every_call_and_output_must_be_tested_by_some_vector():
    sharp, open_ = blurred(VALUES, 0), blurred(VALUES, 1)
    good, edge = judged([sharp, sharp]), judged([sharp, open_])
    longer = judged([sharp, sharp], [open_, sharp])
    assert worst_of([edge, good]) is good
    assert worst_of([edge, edge]).status == "inconclusive"
    assert worst_of([good, edge, longer]) is longer
    assert longer.message.startswith("call 1, output 0: ")


@pytest.mark.parametrize("value", [0.0, math.nan])
def test_a_vector_of_zeros_or_nan_makes_up_for_no_other(value):
    blank, hopeless = judged([Expected(torch.full((100,), value))]), judged([blurred(VALUES, 1)])
    assert blank.status == "pass"
    assert worst_of([blank, hopeless]) is hopeless


def test_an_inconclusive_answer_of_nan_does_not_look_perfect():
    expected = Expected(VALUES, exact=VALUES.double(), slack=torch.full((100,), math.inf).double())
    result = verdict([[expected]], VALUES * math.nan)
    assert (result.status, result.max_abs_error) == ("inconclusive", math.inf)


@pytest.mark.parametrize(
    ("wanted", "got"), [(T([2.0, math.nan]), T([2.0, 0.0])), (T([2.0, 1.0]), T([2.0, math.inf]))]
)
def test_a_misplaced_nan_does_not_look_perfect(wanted, got):
    result = verdict([[Expected(wanted)]], got)
    assert (result.max_abs_error, result.max_ulps, result.snr_db) == (math.inf, math.inf, -math.inf)
    assert result.finite_error == 0


def test_wrong_integers_beside_exact_floats_do_not_look_perfect():
    result = verdict([[Expected(VALUES), Expected(T([1, 2]))]], VALUES, T([1, 5]))
    assert (result.max_ulps, math.isfinite(result.snr_db)) == (3, True)


def test_rounding_beside_a_misplaced_nan_is_no_part_of_the_failure():
    x = T([1.0, math.nan])
    result = verdict(reference(torch.exp, x), T([math.e * (1 + 2e-7), 0.0]))
    assert (result.kind, result.finite_error) == ("special-values", 0)


def _misuse_pytorch(call):
    return call.with_arguments(mat2=None).run()


def _raise(kind):
    def rule(call):
        raise kind("planted")

    return rule


@pytest.mark.parametrize(
    "rule", [_misuse_pytorch, *map(_raise, (NameError, RuntimeError, TypeError, IndexError))]
)
@pytest.mark.parametrize("swallows", [False, True])
def test_a_fault_in_a_rule_gives_no_weaker_check(monkeypatch, rule, swallows):
    def product(x):
        try:
            return x @ x
        except Exception:
            if not swallows:
                raise
            return x

    monkeypatch.setitem(model_rules._RULES, "mm", rule)
    with pytest.raises(HarnessFault):
        reference(product, Rng(0).normal(4, 4))

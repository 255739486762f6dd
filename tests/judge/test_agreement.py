"""The figures of a task, against values that are known otherwise."""

import math

import pytest
import torch

from runparity import Rng, UsageError
from runparity._api.tasks import FIGURES, Requirement
from runparity._judge.agreement import Meter


def measured(pairs, task="any", counted=None):
    meter = Meter(task, [Requirement(name, ">=", 0) for name in FIGURES], "reference")
    for number, (own, other) in enumerate(pairs):
        meter.add(f"s{number}", [[own]], [[other]], counted)
    return {figure.name: figure for figure in meter.figures()}


def test_shares_have_wilsons_interval_and_name_the_worst_samples():
    scores = torch.arange(8.0)[None]
    second_wins, last_wins = scores[:, [0, 1, 2, 3, 4, 5, 7, 6]], -scores
    found = measured([(scores, scores)] * 98 + [(scores, second_wins), (scores, last_wins)])
    assert (found["top1"].value, found["top5"].value) == (0.98, 0.99)
    assert found["top1"].low == pytest.approx(0.9300, abs=1e-4)
    assert [name for name, _ in found["top1"].worst] == ["s98", "s99"]
    assert found["kl"].worst[0][0] == "s99"
    assert str(measured([(scores, scores)] * 200)["top1"]) == "100% (98.1% to 100%)"


def test_means_equal_pytorchs_own():
    own, other = Rng(0).normal(6, 9).double(), Rng(1).normal(6, 9).double()
    found, functional = measured([(own, other)]), torch.nn.functional
    kl = functional.kl_div(other.log_softmax(1), own.softmax(1), reduction="batchmean")
    assert found["kl"].value == pytest.approx(kl.item())
    assert found["cosine"].value == pytest.approx(functional.cosine_similarity(own, other).mean())
    assert found["snr"].value == pytest.approx(20 * math.log10(own.norm() / (own - other).norm()))


@pytest.mark.parametrize("wrong", [0.0, math.nan, math.inf, -math.inf])
def test_no_figure_makes_a_blank_answer_look_good(wrong):
    own = torch.arange(1.0, 9.0)[None]
    found = measured([(own, torch.full_like(own, wrong))])
    assert (found["top1"].value, found["top5"].value, found["cosine"].value) == (0, 0, 0)
    assert found["snr"].value <= 0
    assert found["kl"].value > 1


def test_padding_counts_in_no_figure():
    own = Rng().normal(2, 3, 8)
    counted = torch.tensor([[True, True, False], [False] * 3])
    other = torch.where(counted[..., None], own, math.nan)
    found = measured([(own, other)], "embedding", counted)
    assert [found[name].value for name in FIGURES if name != "boxes"] == [1, 1, 1, 0, math.inf]
    assert (found["top1"].predictions, found["cosine"].predictions) == (2, 1)


def test_either_of_two_equal_scores_is_the_first_choice():
    assert measured([(torch.tensor([[2.0, 2, 1]]), torch.tensor([[1.0, 2, 1]]))])["top1"].value == 1


def test_a_figure_short_of_perfect_is_not_rounded_up_to_it():
    own = torch.tensor([[1.0, 0.0]])
    assert str(measured([(own, own + torch.tensor([0, 1e-4]))])["cosine"]) == ">0.999999"


@pytest.mark.parametrize("written", ["top1>=0.99", " Top-1 >= 99% ", "top_token≥.99"])
def test_a_requirement_as_people_type_it(written):
    requirement = Requirement.parse(written)
    assert str(requirement) == "top1>=0.99"
    assert [requirement.holds(value) for value in (0.98, 0.99, math.nan)] == [False, True, False]


def test_a_requirement_may_name_the_worst_sample_an_output_and_its_classes():
    requirement = Requirement.parse("MIN( top1 [Masks:1] ) >= 99%")
    assert str(requirement) == "min(top1[Masks:1])>=0.99"
    with pytest.raises(UsageError, match=r"max\(kl\)"):
        Requirement.parse("min(kl)<=0.1")


@pytest.mark.parametrize(
    ("written", "words"),
    [("top1", "quotes"), ("top1>=99", "at most 1"), ("kl>=1", "Use <="), ("cosin>0", "'cosine'")],
)
def test_a_requirement_that_cannot_be_meant(written, words):
    with pytest.raises(UsageError, match=words):
        Requirement.parse(written)


def test_one_number_has_no_cosine():
    meter = Meter("any", [Requirement.parse("cosine>0")], "reference")
    meter.add("sample", [[torch.ones(4, 1)]], [[torch.full((4, 1), 9.0)]], None)
    assert [figure.name for figure in meter.figures()] == ["snr"]

"""The meter, against values whose errors are known."""

import math

import pytest
import torch

from judge.verdicts import rules
from runparity import Sweep
from runparity._api.records import VectorResult
from runparity._api.sweep_records import BINS, bin_of
from runparity._certify.coarsening import coarsened
from runparity._certify.tensors import squeezed, unsqueezed
from runparity._judge.compare import compare
from runparity._judge.expected import Expected
from runparity._judge.overwrites import Overwrite, add_overwrites
from runparity._judge.ulps import Truth, UlpMeter

ULP = 2.0**-10


def measured(true, actual, inputs=None, dtype=torch.float16):
    x = torch.tensor(inputs or [1.0] * len(true), dtype=dtype)
    meter = UlpMeter()
    meter.add(
        Truth([x], torch.tensor(true, dtype=torch.float64), dtype), torch.tensor(actual).to(dtype)
    )
    return meter.figures()


def test_errors_are_from_the_true_value_and_steps_from_the_rounded_one():
    steps = [0, 1, 2, 3, 10, 11, 100, 101]
    found = measured([1 + ULP / 4] * 8, [1 + n * ULP for n in steps], [1.0] * 7 + [-2.0])
    assert (found.histogram, found.correctly_rounded) == ([1, 1, 1, 2, 2, 1], 1 / 8)
    assert (found.largest, str(found.worst)) == (100.75, "-2 (0xc000)")
    assert (found.curve[bin_of(1)], found.curve[bin_of(-2)]) == (99.8, 101)
    assert found.curve.count(None) == BINS - 2


def test_a_tie_rounds_to_even_and_a_near_tie_is_rounded_once():
    tie, above = 1 + ULP / 2, 1 + ULP / 2 + 2.0**-40
    assert measured([tie, above], [1, 1 + ULP]).correctly_rounded == 1
    assert measured([tie, above], [1 + ULP, 1]).correctly_rounded == 0


def test_subnormals_nan_and_infinity_are_counted_apart():
    true = [2.0**-20, 1, math.nan, 65520, 65519, math.inf]
    actual = [0, 5, math.nan, 65504, 65504, math.inf]
    found = measured(true, actual, [1, 2.0**-24, 1, 1, 1, 1])
    counts = [(g.inputs, g.inexact) for g in (found.subnormal, found.nan, found.infinity)]
    assert counts == [(2, 2), (1, 0), (2, 1)]
    assert (found.histogram[0], found.largest) == (1, 15 / 32)


@pytest.mark.parametrize("answer", [math.nan, math.inf])
def test_an_answer_that_is_not_finite_hides_behind_no_count(answer):
    found = measured([1.0, 1.0], [1.0, answer])
    assert (found.largest, found.histogram[-1], found.share_in_words) == (math.inf, 1, "50.00%")


def test_references_keep_their_rounding_when_a_profile_stores_them():
    x = Sweep.every(torch.float16)
    near_ties = 1 + ULP / 2 + torch.tensor([-(2.0**-50), 0, 2.0**-50], dtype=torch.float64)
    true = torch.cat([near_ties, x.double().exp()[3:]])
    coarse = coarsened(Expected(x, true=true)).true
    name, stored = squeezed("7", coarse)
    assert unsqueezed(name, stored).view(torch.int64).equal(coarse.view(torch.int64))
    whole, kept = (Truth([x], values, x.dtype).rounded for values in (true, coarse))
    assert ((whole == kept) | ((whole != whole) & (kept != kept))).all()
    assert squeezed("inputs", x)[1].numel() < 300


@pytest.mark.parametrize(
    ("true", "actual", "ulps"),
    [
        (1, 1 - ULP / 2, 1),
        (-1, -1 + ULP / 2, 1),
        (1, 1 + ULP, 2),
        (1 + ULP, 1, 1),
        (1 - ULP / 2, 1, 1),
        (2.0**-14, 2.0**-14 + 2.0**-24, 1),
        (0, 2.0**-24, 1),
    ],
)
def test_at_a_power_of_two_the_unit_is_the_gap_below(true, actual, ulps):
    before, after = (torch.tensor([x], dtype=torch.float16) for x in (true, actual))
    overwritten = VectorResult(name="v", category="ordinary", status="pass", stage="compare")
    add_overwrites(overwritten, [Overwrite(0, 0, before, after)], 1)
    assert measured([true], [actual]).largest == ulps
    assert compare(Expected(before), after, rules(), "ordinary").max_ulps == ulps
    assert overwritten.max_ulps == ulps


def test_the_float64_after_a_power_of_two_has_the_gap_above():
    assert measured([1 + 2.0**-52], [1 + ULP]).largest == pytest.approx(1)

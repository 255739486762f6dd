"""Vectors hold what their names promise."""

import math

import pytest
import torch
from runparity.suites.ops._data import Data, Distinct
from runparity.suites.ops._elements import ANY, DIVISOR, Each
from runparity.suites.ops._operands import ChannelsLast, Draw, Index
from runparity.suites.ops._rows import Family

from runparity import Rng

FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16]


def draw(operand, vector, dtype=torch.float32, place=0):
    assert vector in operand.vectors(dtype)
    return operand.tensor(Draw(Rng(place), vector, dtype, place))


@pytest.mark.parametrize("dtype", FLOATS)
def test_magnitudes_reach_the_ends_of_the_dtype(dtype):
    info = torch.finfo(dtype)
    subnormal, tiny, huge = (draw(ANY, v, dtype).abs() for v in ("subnormal", "tiny", "huge"))
    assert 0 < subnormal.min() <= subnormal.max() <= info.tiny <= tiny.min() <= 2 * info.tiny
    assert info.max / 2 <= huge.max() <= info.max


@pytest.mark.parametrize("vector", ["ties", "edges", "infinity", "nan", "signed_zeros"])
def test_two_operands_meet_in_every_pair(vector):
    left, right = ([*map(repr, draw(ANY, vector, place=n).flatten().tolist())] for n in (0, 1))
    assert len(set(zip(left, right, strict=True))) == len(set(left)) ** 2 > 25


@pytest.mark.parametrize("dtype", FLOATS)
def test_only_special_vectors_leave_the_domain(dtype):
    unit = Each(low=-1, high=1)
    leaving = {v for v in unit.vectors(dtype) if not (draw(unit, v, dtype).abs() <= 1).all()}
    assert leaving == {"outside", "infinity", "nan"}


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32, torch.int8, torch.uint8])
def test_integers_reach_their_limits_and_divisors_are_never_zero(dtype):
    limits = draw(ANY, "limits", dtype)
    assert (limits.min(), limits.max()) == (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    assert all(draw(DIVISOR, vector, dtype, 1).all() for vector in DIVISOR.vectors(dtype))


@pytest.mark.parametrize("dtype", [*FLOATS, torch.int32])
def test_distinct_values_survive_rounding(dtype):
    operand = Distinct(252)
    assert all(len(draw(operand, v, dtype).unique()) == 252 for v in operand.vectors(dtype))


def test_special_values_are_sparse_and_lie_at_both_ends():
    values = draw(Data(555), "infinity")
    assert values[0] == math.inf
    assert values[-1].isinf()
    assert 0 < values.isneginf().sum() < values.isinf().sum() <= 5


def test_indices_reach_both_ends():
    assert set(draw(Index(9, low=-5, high=5), "edges").tolist()) == {-5, -1, 0, 4}


def test_channels_last_keeps_the_values():
    plain = Data(2, 3, 5, 7)
    values = draw(ChannelsLast(plain), "huge")
    assert values.stride() == (105, 1, 21, 3)
    assert torch.equal(values, draw(plain, "huge"))


def test_a_misspelt_skip_is_refused():
    with pytest.raises(ValueError, match=r"unknown vectors: \['nans'\]"):
        Family("test")("abs", torch.abs, ANY, skip=["nans"])

"""Short ways to get a reference and a verdict."""

import copy
from functools import cache

import torch
from calibration.score import Flat, expected_of

from runparity._api.records import Declarations
from runparity._judge.compare import judge
from runparity._judge.policy import load_policy


@cache
def straight_program():
    """The reference reads a program only to follow control flow."""
    return torch.export.export(Flat(torch.neg), (torch.ones(1),))


@cache
def rules(policy=None, tolerance=None):
    return load_policy(policy).rules("mine/any-native", [], "any", tolerance)


def reference(function, *inputs, program=None, **declares):
    def make_module():
        return copy.deepcopy(Flat(function))

    return expected_of(make_module, program or straight_program(), [inputs], **declares)


def verdict(expected, *answers, policy=None, tolerance=None, **declares):
    chosen = rules(policy, tolerance)
    return judge("v", "ordinary", expected, [answers], chosen, Declarations(**declares))

"""No case has the pair that the runner gets wrong."""

import torch

from runparity import Rng, case


@case
def product():
    return torch.matmul, (Rng().normal(4, 4), Rng().normal(4, 4))


@case
def negation():
    return torch.neg, (Rng().normal(4, 4),)

"""Defects that came or went with a known release."""

import torch

from runparity import case


@case
def argmax_leading_nan():
    return (lambda x: torch.argmax(x, 0)), (torch.tensor([torch.nan, 1.0, 2.0]),)


@case
def slice_then_flip():
    return (lambda x: x[:, 1:4].flip(1)), (torch.arange(1.0, 31.0).reshape(2, 5, 3),)


@case
def mean_with_dtype():
    return (lambda x: x.mean(1, dtype=torch.float32)), (torch.arange(1, 7).reshape(2, 3).half(),)

"""Cases that take PyTorch down."""

import ctypes

import torch

from runparity import case


@case
def segfault():
    return (lambda x: ctypes.string_at(0)), (torch.ones(2),)


@torch.library.custom_op("fatal_cases::needs_four", mutates_args=())
def needs_four(x: torch.Tensor) -> torch.Tensor:
    if len(x) < 4:
        ctypes.string_at(0)
    return x.clone()


needs_four.register_fake(torch.empty_like)


@case
def only_when_smaller():
    return (lambda x: needs_four(x)), (torch.arange(4.0),)

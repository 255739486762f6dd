"""Runs inputs of any length through an elementwise program of one size."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


def in_slices(
    call: Callable[[Sequence[Tensor]], Sequence[Tensor]],
    inputs: Sequence[Tensor],
    width: int,
    copy: Callable[[Tensor], Tensor],
) -> Sequence[Tensor]:
    """What the calls write into their slices reaches `inputs`. A misshapen answer ends them."""
    count = len(inputs[0])
    filling = torch.arange(-count % width) % count
    # Copies, since runtimes count on the alignment of a tensor of its own.
    slices = [[*map(copy, torch.cat([t, t[filling]]).split(width))] for t in inputs]
    answers: list[Tensor] = []
    for given in zip(*slices, strict=True):
        outputs = call(given)
        if [output.shape for output in outputs] != [(width,)]:
            return outputs
        answers.append(outputs[0].detach().clone())
    for tensor, parts in zip(inputs, slices, strict=True):
        tensor.copy_(torch.cat(parts)[:count])
    return [torch.cat(answers)[:count]]

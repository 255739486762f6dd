"""The reference: eager PyTorch on the CPU."""

from collections.abc import Callable, Iterable, Sequence

import torch


def call(
    module: Callable[..., Iterable[torch.Tensor]], inputs: Sequence[torch.Tensor]
) -> list[torch.Tensor]:
    """Both sides are copied, so that neither the module nor a later call can change them."""
    with torch.no_grad():
        outputs = module(*(tensor.clone() for tensor in inputs))
        return [output.detach().clone() for output in outputs]

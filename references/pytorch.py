"""The reference: what PyTorch gives on the CPU."""

from collections.abc import Callable, Sequence

import torch

from runparity import Expected, Previous


def expect(
    make_module: Callable[[], torch.nn.Module],
    program: torch.export.ExportedProgram,
    calls: Sequence[tuple[torch.Tensor | Previous, ...]],
    *,
    compute_dtype: str | None = None,
    flushes_subnormals: bool = False,
) -> list[list[Expected]]:
    module = make_module()
    outputs: list[list[torch.Tensor]] = []
    with torch.no_grad():
        for call in calls:
            inputs = [outputs[-1][i.output] if isinstance(i, Previous) else i for i in call]
            outputs.append([output.detach().clone() for output in module(*inputs)])
    return [[Expected(output, precision=compute_dtype) for output in step] for step in outputs]

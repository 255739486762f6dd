"""Confirms with litert-torch's bare API that it mixes up constants that are not contiguous.

    python benchmarks/findings/strides.py

It exits with 1 unless transposed constants give wrong answers, and copies of them right ones.
"""

import sys

import torch
from toolchains import litert


class Scaling(torch.nn.Module):
    def __init__(self, constants):
        super().__init__()
        for number, constant in enumerate(constants):
            self.register_buffer(f"constant_{number}", constant)

    def forward(self, x):
        return tuple(x * constant for constant in self.buffers())


def wrong_outputs(constants):
    module, inputs = Scaling(constants).eval(), (torch.ones(33, 33),)
    answers = litert(torch.export.export(module, inputs), inputs)
    count = sum(not torch.equal(*pair) for pair in zip(module(*inputs), answers, strict=True))
    print(f"contiguous: {constants[0].is_contiguous()}, wrong outputs: {count} of {len(answers)}")
    return count


if __name__ == "__main__":
    views = [torch.randn(33, 33).T for _ in range(6)]
    sys.exit(bool(wrong_outputs([view.contiguous() for view in views]) or not wrong_outputs(views)))

"""Confirms with ExecuTorch's bare API that lowering to XNNPACK depends on a module's names.

    python benchmarks/findings/names.py

It exits with 1 unless the numbered layers fail, and the same layers under other names do not.
"""

import sys
from collections import OrderedDict

import torch
from toolchains import executorch_xnnpack
from torch import nn


def lowers(module):
    inputs = (torch.ones(1, 3, 9, 9),)
    try:
        executorch_xnnpack(torch.export.export(module.eval(), inputs), inputs)
    except Exception as error:
        print(f"{list(dict(module.named_children()))}: {error}")
        return False
    return True


if __name__ == "__main__":
    layers = OrderedDict(conv=nn.Conv2d(3, 8, 3), norm=nn.BatchNorm2d(8))
    sys.exit(lowers(nn.Sequential(*layers.values())) or not lowers(nn.Sequential(layers)))

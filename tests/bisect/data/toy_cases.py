import os

import torch

from runparity import case


@case
def add_one():
    return (lambda x: x + 1), (torch.tensor([1, 2, 3]),)


@case
def other_weights_in_each_process():
    """As under a torch that draws other numbers from the same seed."""
    torch.manual_seed(os.getpid())
    linear, constant = torch.nn.Linear(3, 3), torch.randn(3)
    linear.register_forward_hook(lambda _module, _inputs, output: output * constant)
    return linear, (torch.randn(2, 3),)

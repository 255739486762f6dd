import torch

from runparity import case


@case
def doubled():
    return (lambda x: x * 2), (torch.tensor([-1.5, 0.5, 2.0]),)


@case
def rectified():
    return torch.relu, (torch.tensor([-1.5, 0.5, 2.0]),)

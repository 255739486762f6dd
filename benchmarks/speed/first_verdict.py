"""A small model on ONNX Runtime: python first_verdict.py bare | call COUNT"""

import sys

import torch


def small():
    layers = torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU(), torch.nn.Flatten(), torch.nn.Linear(288, 4)
    return torch.nn.Sequential(*layers).eval(), (torch.randn(1, 3, 8, 8),)


@torch.no_grad()
def bare():
    model, inputs = small()
    (actual,) = torch.onnx.export(model, inputs, verbose=False)(*inputs)
    torch.testing.assert_close(actual, model(*inputs))


def call(count):
    import runparity

    for _ in range(int(count)):
        runparity.assert_parity(*small(), runner="onnxruntime-cpu")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

"""Models for `coverage`. `python nets.py onnx pte xml tflite` writes the files of the first."""

import sys
from pathlib import Path

import torch
from torch import nn


class Attending(nn.Module):
    def __init__(self, dim=-1):
        super().__init__()
        self.conv, self.drop, self.weigh = nn.Conv2d(2, 4, 3), nn.Dropout(), nn.Softmax(dim)

    def forward(self, x):
        return self.weigh(self.drop(self.conv(x))), x.relu().erf().amax(1)


def attending():
    return Attending().eval(), (torch.ones(1, 2, 5, 5),)


def over_channels():
    return Attending(1).eval(), (torch.ones(1, 2, 5, 5),)


def without_inputs():
    return nn.GELU("tanh")


def write(suffix, file):
    model, inputs = attending()
    if suffix == "onnx":
        torch.onnx.export(model, inputs, file, dynamo=False)
    elif suffix == "pte":
        from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
        from executorch.exir import to_edge_transform_and_lower

        program = torch.export.export(model, inputs)
        edge = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
        file.write_bytes(edge.to_executorch().buffer)
    elif suffix == "xml":
        import openvino

        converted = openvino.convert_model(model, example_input=inputs)
        openvino.save_model(converted, file, compress_to_fp16=False)
        file.with_suffix(".bin").unlink()
    else:
        import litert_torch

        litert_torch.convert(model, inputs).export(str(file))


if __name__ == "__main__":
    for each in sys.argv[1:]:
        write(each, Path(__file__).with_name(f"attending.{each}"))

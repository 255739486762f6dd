"""Prints the digests of a spread of compiled programs. With `kept`, PyTorch's tables are kept."""

import hashlib
import sys

import torch
from executorch import exir
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

from runparity._base import torch_tables


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def show(module, *toolchains):
    for toolchain in toolchains:
        program = torch.export.export(Calling(module).eval(), (torch.linspace(-1, 1, 16)[None],))
        print("digest", toolchain.__name__, hashlib.sha256(toolchain(program)).hexdigest())


def portable(program):
    return exir.to_edge(program).to_executorch().buffer


def xnnpack(program):
    edge = exir.to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    return edge.to_executorch().buffer


def onnx(program):
    return torch.onnx.export(program, verbose=False).model_proto.SerializeToString()


def decomposed(program):
    return str(program.run_decompositions().graph).encode()


if sys.argv[1] == "kept":
    torch_tables.keep_export_tables()
    torch_tables.keep_onnx_registry()
    assert not isinstance(torch._ops.Callable, type)
    assert torch._export.utils._collect_all_valid_cia_ops_for_namespace.__name__ == "collected"
torch.manual_seed(0)
for module in (torch.nn.Linear(16, 4), torch.nn.LayerNorm(16), torch.nn.Softplus()):
    show(module, portable, xnnpack, onnx)

# These operators come only after the tables have been made.
library = torch.library.Library("late", "DEF")
library.define("twice(Tensor x) -> Tensor")
library.impl("twice", lambda x: x.sin() * 2, "CompositeImplicitAutograd")
show(lambda x: torch.ops.late.twice(x), decomposed, portable, onnx)

import torch.ao.quantization.fx._decomposed  # noqa: E402


def rounded(x):
    ops, form = torch.ops.quantized_decomposed, (0.1, 0, -128, 127, torch.int8)
    return ops.dequantize_per_tensor(ops.quantize_per_tensor(x, *form), *form)


show(rounded, decomposed, onnx)

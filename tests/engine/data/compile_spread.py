"""Prints the digests of a spread of compiled programs: compile_spread.py plain|kept TOOLCHAIN..."""

import hashlib
import sys

import torch

from runparity._base import torch_tables


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def show(module, *toolchains):
    for toolchain in (each for each in toolchains if each.__name__ in sys.argv[2:]):
        program = torch.export.export(Calling(module).eval(), (torch.linspace(-1, 1, 16)[None],))
        print("digest", toolchain.__name__, hashlib.sha256(toolchain(program)).hexdigest())


def portable(program):
    from executorch import exir

    return exir.to_edge(program).to_executorch().buffer


def xnnpack(program):
    from executorch import exir
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    edge = exir.to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    return edge.to_executorch().buffer


def onnx(program):
    return torch.onnx.export(program, verbose=False).model_proto.SerializeToString()


def decomposed(program):
    """The second keeps every composite operator."""
    return str([str(program.run_decompositions(table).graph) for table in (None, {})]).encode()


def kernels():
    """What a decomposition has left behind in the operators."""
    operators = torch._export.utils._collect_all_valid_cia_ops()
    rules = torch._subclasses.fake_impls.op_implementations_dict
    return sorted((str(op), sorted(map(str, op.py_kernels)), op in rules) for op in operators)


if sys.argv[1] == "kept":
    torch_tables.keep_export_tables()
    torch_tables.keep_onnx_registry()
    print("kept", "annotations", not isinstance(torch._ops.Callable, type))
    scan = torch._export.utils._collect_all_valid_cia_ops_for_namespace
    print("kept", "scans", scan.__name__ == "collected")
    override = torch.export.exported_program._override_composite_implicit_decomp
    print("kept", "overrides", override.__name__ == "overriding")
torch.manual_seed(0)
for module in (torch.nn.Linear(16, 4), torch.nn.LayerNorm(16), torch.nn.Softplus()):
    show(module, decomposed, portable, xnnpack, onnx)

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

# An operator that is known by now gets another kernel.
twice = torch.ops.late.twice.default
twice.py_impl(torch._C.DispatchKey.CompositeImplicitAutograd)(lambda x: x.cos() * 2)
show(lambda x: torch.ops.late.twice(x), decomposed, portable, onnx)
print("digest kernels", hashlib.sha256(repr(kernels()).encode()).hexdigest())

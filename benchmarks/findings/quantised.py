"""Confirms the quantised suite's findings with ExecuTorch's bare API, without runparity.

    python benchmarks/findings/quantised.py

Each finding gives PyTorch's answer, the runtime's, and the answer that its explanation predicts.
The script exits with 1 unless the runtime is far nearer the prediction than PyTorch is.
"""

import copy
import sys

import executorch.extension.pybindings.portable_lib
import executorch.kernels.quantized  # noqa: F401
import torch
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
from toolchains import executorch_portable, executorch_xnnpack
from torchao import quantization
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

OPS = torch.ops.quantized_decomposed


def answers(run, module, *inputs):
    return module(*inputs), run(torch.export.export(module, inputs), inputs)[0]


def dynamic_linear(x):
    config = xnnpack.get_symmetric_quantization_config(is_per_channel=True, is_dynamic=True)
    exported = torch.export.export(torch.nn.Linear(32, 8).eval(), (x,)).module(check_guards=False)
    observed = prepare_pt2e(exported, xnnpack.XNNPACKQuantizer().set_global(config))
    observed(x)
    return convert_pt2e(observed)


def torchao_linear(config):
    layer = torch.nn.Sequential(torch.nn.Linear(64, 8, bias=False)).eval()
    quantization.quantize_(layer, config)
    return layer


def choose_qparams_ignores_eps():
    x = torch.randn(4, 32) / 200
    module = dynamic_linear(x)
    without = copy.deepcopy(module)
    for node in without.graph.find_nodes(op="call_function", target=OPS.choose_qparams.tensor):
        node.update_arg(3, 2.0**-23)
    without.recompile()
    return *answers(executorch_portable, module, x), without(x)


def dynamic_scales_are_by_row():
    x = torch.randn(4, 32) * torch.tensor([[1.0], [2], [4], [8]])
    module = dynamic_linear(x)
    return *answers(executorch_xnnpack, module, x), torch.cat([module(row[None]) for row in x])


def tied_sums_round_up():
    def snapped(x, step):
        grid = (step, 0, -128, 127, torch.int8)
        return OPS.dequantize_per_tensor(OPS.quantize_per_tensor(x, *grid), *grid)

    class Add(torch.nn.Module):
        def forward(self, x, y):
            return snapped(snapped(x, 1.0) + snapped(y, 1.0), 2.0)

    x = torch.tensor([-3.0, -1, 1, 3, 5])
    return *answers(executorch_xnnpack, Add(), x, x * 0), x + 1


def int4_scales_are_bfloat16():
    config = quantization.Int8DynamicActivationIntxWeightConfig(
        weight_dtype=torch.int4, weight_granularity=quantization.PerGroup(32)
    )
    x, module = torch.randn(4, 64), torchao_linear(config)
    expected, actual = answers(executorch_xnnpack, module, x)
    scale = module[0].weight.scale
    scale.copy_(scale.bfloat16())
    return expected, actual, module(x)


def weight_only_scales_are_lost():
    x, module = torch.randn(4, 64), torchao_linear(quantization.IntxWeightOnlyConfig())
    return *answers(executorch_xnnpack, module, x), x @ module[0].weight.qdata.float().T


FINDINGS = [
    choose_qparams_ignores_eps,
    dynamic_scales_are_by_row,
    tied_sums_round_up,
    int4_scales_are_bfloat16,
    weight_only_scales_are_lost,
]


def confirm(finding):
    torch.manual_seed(0)
    with torch.no_grad():
        expected, actual, predicted = finding()
    error, rest = ((actual - other).abs().max().item() for other in (expected, predicted))
    print(f"{finding.__name__}: {error:.3g} from PyTorch, {rest:.3g} from the prediction")
    return rest * 100 < error


if __name__ == "__main__":
    confirmed = [confirm(finding) for finding in FINDINGS]
    sys.exit(int(not all(confirmed)))

"""The layers of ONNX files, from torch.onnx and ONNX Runtime's quantisers."""

import copy

import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper
from torch import nn

from runparity._terminal.inside import inside_lines


def faults(cell):
    return {x.name: x.fault or x.message for x in cell.layers if x.status == "mismatch"}


def test_a_correct_float_file_is_looked_into_only_when_asked(nets, export, check):
    model, inputs = nets.vision()
    path = export(model, inputs)
    data = path.read_bytes()
    assert check(model, inputs, path).layers == []
    cell = check(model, inputs, path, layers=True)
    convolutions = [f"blocks.{block}.conv{n}" for block in (0, 1) for n in (1, 2)]
    assert [(x.name, x.status) for x in cell.layers] == [
        (name, "pass") for name in ("stem", *convolutions, "head")
    ]
    assert cell.layers[1].modules == ["blocks.0.conv1", "blocks.0.bn1"]
    assert (cell.status, cell.inside.paired, cell.inside.total) == ("pass", 10, 10)
    assert path.read_bytes() == data


def test_every_fault_shows_in_one_pass_with_its_kind(nets, export, check):
    def change(model):
        model[1].query.weight.normal_(std=0.1)
        model[1].out.bias.zero_()
        model[2].value.weight.mul_(1.001)
        model[2].act = nn.GELU("tanh")

    model, inputs = nets.text()
    cell = check(model, inputs, export(model, inputs, change))
    found = faults(cell)
    assert found.pop("1.query").startswith("other weights")
    assert found == {
        "1.out": "its bias is missing",
        "2.value": "its weights are scaled by 1.001",
        "2.act": "it has the tanh form of GELU, which the model does not have here",
    }
    assert cell.inside.paired == cell.inside.total
    assert "  4 layers are wrong:" in inside_lines(cell)


def test_a_scale_or_bias_that_was_only_moved_is_no_fault(nets, export, check):
    def change(model):
        first, second = model[1], model[2]
        first.query.weight.mul_(first.scale), first.query.bias.mul_(first.scale)
        first.scale = 1.0
        first.key.bias.zero_()
        second.out.bias.add_(second.out.weight @ second.value.bias), second.value.bias.zero_()
        factors = torch.rand(32) + 0.5
        second.norm.weight.div_(factors), second.norm.bias.div_(factors)
        for reader in (second.query, second.key, second.value):
            reader.weight.mul_(factors)

    model, inputs = nets.text()
    cell = check(model, inputs, export(model, inputs, change), layers=True)
    assert (cell.status, faults(cell)) == ("pass", {})


@pytest.mark.parametrize("is_quantised", [False, True])
def test_a_step_that_only_the_file_has_is_placed(nets, export, quantise, check, is_quantised):
    def change(model):
        model[1].norm.register_forward_hook(lambda _, __, y: y.clamp(-0.5, 0.5))
        model[2].key.register_forward_pre_hook(lambda _, x: x[0].roll(1, -1))
        model[3].register_forward_hook(lambda _, __, y: y + 2)

    model, inputs = nets.text()
    path = export(model, inputs, change)
    cell = check(model, inputs, quantise(path) if is_quantised else path)
    lacked = "a step that the model lacks"
    assert faults(cell) == {
        "1.norm": f"{lacked} clamps its result between -0.5 and 0.5, before 1.query gets it",
        "2.key": f"{lacked} reorders its input",
        "3": f"{lacked} adds 2 to its result",
    }


@pytest.mark.parametrize("noise", [0, 0.25])
def test_a_product_is_judged_through_a_norm_that_was_folded_into_it(export, quantise, check, noise):
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.up, self.down = nn.LayerNorm(32), nn.Linear(32, 64), nn.Linear(64, 32)
            self.is_folded = False

        def forward(self, x):
            bare = nn.functional.layer_norm(x, [32]) if self.is_folded else None
            y = bare * self.norm.weight + self.norm.bias if self.is_folded else self.norm(x)
            return y + self.down(self.up(bare if self.is_folded else y).relu())

    def fold(model):
        model.up.weight.add_(noise * torch.randn(64, 32) * model.up.weight.std())
        model.up.bias.add_(model.up.weight @ model.norm.bias)
        model.up.weight.mul_(model.norm.weight)
        model.is_folded = True

    torch.manual_seed(0)
    model, inputs = Block().eval().requires_grad_(False), (torch.randn(1, 24, 32),)
    model.norm.weight.uniform_(0.5, 1.5), model.norm.bias.normal_(std=0.3)
    cell = check(model, inputs, quantise(export(model, inputs, fold)), require=["snr>=10"])
    assert (cell.status, list(faults(cell))) == (("mismatch", ["up"]) if noise else ("pass", []))


def test_a_range_that_cuts_values_off_is_named_as_the_loss(nets, export, quantise, check):
    model, (x,) = nets.vision()
    cell = check(model, (x,), quantise(export(model, (x,)), [x.clamp(-4, 4) * 0.4, x * 0.1]))
    assert faults(cell) == {}
    assert any(line.endswith("its range cuts values off") for line in inside_lines(cell))


@pytest.mark.parametrize("net", ["vision", "text"])
def test_quantising_is_no_fault_and_no_pass(nets, export, quantise, check, net):
    model, inputs = getattr(nets, net)()
    cell = check(
        model, inputs, quantise(export(model, inputs), inputs if net == "vision" else None)
    )
    assert (cell.status, faults(cell)) == ("inconclusive", {})
    assert cell.inside.paired == cell.inside.total
    assert all(layer.own.delivered_db > 15 for layer in cell.layers)


def test_a_fault_under_the_noise_fails_a_file_that_meets_its_gate(nets, export, quantise, check):
    model, inputs = nets.text()
    path = quantise(export(model, inputs, lambda model: model[2].down.bias.zero_()))
    graph = onnx.load(path)
    product = next(node for node in graph.graph.node if node.name == "/1/up/MatMul_quant")
    name = product.input[1].replace("quantized", "scale")
    scale = next(tensor for tensor in graph.graph.initializer if tensor.name == name)
    scale.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(scale) * np.float32(1.2), name))
    onnx.save(graph, path)
    cell = check(model, inputs, path, require=["snr>=10"])
    assert (cell.status, cell.kind, cell.missed_gates) == ("mismatch", "values", [])
    found = faults(cell)
    assert float(found.pop("1.up").removeprefix("its weights are scaled by ")) == pytest.approx(
        1.2, abs=0.01
    )
    assert found == {"2.down": "its bias is missing"}


@pytest.mark.slow
def test_the_branch_that_an_input_chooses_is_looked_into(nets, export, check):
    class Merged(nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def forward(self, x, is_wanted):
            return self.inner(x) if is_wanted else x.mean((2, 3)).repeat(1, 8)

    class Chosen(Merged):
        def forward(self, x, is_wanted):
            return self.inner(x)

    model, (x,) = nets.vision()
    faulty, inputs = copy.deepcopy(model), (x, torch.tensor(True))
    faulty.blocks[1].conv2.weight.mul_(0.8)
    path = export(Merged(faulty), inputs, script=True)
    assert "If" in [node.op_type for node in onnx.load(path).graph.node]
    found = faults(check(Chosen(model), inputs, path))
    assert found == {"inner.blocks.1.conv2": "its weights are scaled by 0.8"}


@pytest.mark.slow
def test_an_overflow_of_float16_is_placed(nets, export, check):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    model, inputs = nets.vision()
    model.blocks[1].bn1.weight.mul_(1e5), model.blocks[1].conv2.weight.div_(1e5)
    path = export(model, inputs)
    half = convert_float_to_float16(onnx.load(path), keep_io_types=True, max_finite_val=6e4)
    onnx.save(half, path)
    cell = check(model, inputs, path)
    assert cell.status == "mismatch"
    assert next(iter(faults(cell))) == "blocks.1.conv1"


def test_a_file_of_other_weights_blames_no_layer_that_it_shares(nets, export, check):
    def change(model):
        for module in model.blocks.modules():
            if isinstance(module, nn.Conv2d):
                module.weight.normal_(std=0.05)

    model, inputs = nets.vision()
    cell = check(model, inputs, export(model, inputs, change))
    assert cell.layers[0].status == "pass"
    assert all(name.startswith("blocks.") for name in faults(cell))
    assert not any(x.status == "pass" for x in cell.layers if x.name.startswith("blocks."))


@pytest.mark.parametrize(("net", "costly"), [("text", "1.down"), ("vision", "blocks.1.conv1")])
def test_the_advice_meets_the_gate_when_the_quantiser_follows_it(
    nets, export, quantise, check, net, costly
):
    """One huge weight, on an input that is always zero, leaves its neighbours few codes."""
    model, inputs = getattr(nets, net)()
    if net == "text":
        model[1].up.weight[0], model[1].up.bias[0], model[1].down.weight[0, 0] = 0, 0, 20
    else:
        model.stem.weight[0], model.stem.bias[0] = 0, 0
        model.blocks[0].bn2.weight[0], model.blocks[0].bn2.bias[0] = 0, 0
        model.blocks[1].conv1.weight[0, 0] = 10
    plain, calibration, gate = export(model, inputs), inputs if net == "vision" else None, "snr>=28"
    cell = check(model, inputs, quantise(plain, calibration), require=[gate], advises=True)
    assert (cell.kind, faults(cell)) == ("requirement", {})
    ranked = sorted((x for x in cell.layers if x.cost_db), key=lambda layer: layer.cost_db)
    advice = cell.unquantising
    assert ranked[0].name == costly == advice.layers[0]
    assert advice.is_confirmed
    assert len(advice.layers) <= 2
    mended = quantise(plain, calibration, "mended.onnx", nodes_to_exclude=advice.nodes)
    assert check(model, inputs, mended, require=[gate]).status == "pass"


def test_the_advice_for_four_bits_meets_the_gate(nets, export, check):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    def packed(name, **options):
        quantiser = MatMulNBitsQuantizer(onnx.load(plain), block_size=32, **options)
        quantiser.process()
        onnx.save(quantiser.model.model, plain.with_name(name))
        return plain.with_name(name)

    model, inputs = nets.text()
    model[1].up.weight[0], model[1].up.bias[0], model[1].down.weight[:, 0] = 0, 0, 4
    plain, gate = export(model, inputs), "snr>=19"
    cell = check(model, inputs, packed("int4.onnx"), require=[gate], advises=True)
    assert (cell.kind, faults(cell)) == ("requirement", {})
    assert (cell.unquantising.layers, cell.unquantising.is_confirmed) == (["1.down"], True)
    mended = packed("mended.onnx", nodes_to_exclude=cell.unquantising.nodes)
    assert check(model, inputs, mended, require=[gate]).status == "pass"

"""ONNX Runtime, OpenVINO, Core AI, LiteRT and the TOSA reference model."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from harness import ROOT, runparity
from runparity import Artifact, Misfit, Unsupported, load_run

ORT = "onnxruntime-cpu"
OPENVINO = pytest.param("openvino-cpu", marks=pytest.mark.openvino)
COREAI = pytest.param("coreai-cpu", marks=pytest.mark.coreai)
NET = f"{ROOT}/tests/check/data/shipped.py"


@pytest.mark.parametrize("name", [ORT, OPENVINO, COREAI])
def test_inputs_cross_in_order_and_stay_as_they_were(build, name):
    def function(unused, strided, half, brain, index, flags):
        return strided * 2, half + half, brain.float(), brain.flip(0), index + 1, (no := ~flags), no

    inputs = (
        torch.ones(1),
        torch.randn(3, 4).t(),
        torch.tensor([1.5], dtype=torch.float16),
        torch.tensor([2.0**100, 3], dtype=torch.bfloat16),
        torch.tensor(2**20),
        torch.tensor([True, False]),
    )
    before = [tensor.clone() for tensor in inputs]
    build(name, function, inputs).assert_agrees(inputs, rtol=0, atol=0)
    assert all(map(torch.equal, inputs, before))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        (ORT, torch.bfloat16),
        pytest.param("openvino-cpu", torch.float32, marks=pytest.mark.openvino),
        pytest.param("coreai-cpu", torch.float32, marks=pytest.mark.coreai),
    ],
)
def test_a_refusal_names_its_node(build, name, dtype):
    culprit = torch.mul if name == ORT else torch.fmax
    with pytest.raises(Unsupported) as raised:
        build(name, lambda x, y: (x.sin(), culprit(y, y)), (torch.ones(3), torch.ones(3).to(dtype)))
    assert raised.value.nodes == [culprit.__name__]


@pytest.mark.coreai
def test_core_ai_starts_each_instance_from_the_buffers(build, counter):
    inputs = (torch.ones(2),)
    built = build("coreai-cpu", counter, inputs)
    built.assert_agrees(inputs, inputs)
    built.assert_agrees(inputs)


@pytest.mark.coreai
def test_a_narrowed_value_is_not_repaired(build):
    inputs = (torch.tensor([2**40 + 1]),)
    assert build("coreai-cpu", torch.neg, inputs).load()(*inputs)[0].tolist() == [-1]


@pytest.mark.parametrize(
    ("name", "option", "cure"),
    [
        (ORT, {"provider": "Quantum"}, "CPUExecutionProvider"),
        pytest.param("openvino-cpu", {"device": "tpu"}, "CPU", marks=pytest.mark.openvino),
    ],
)
def test_a_missing_device_names_those_that_are_there(make_runner, name, option, cure):
    assert cure in type(make_runner(name))(**option).unavailable().partition("Choose from")[2]


@pytest.mark.openvino
def test_openvino_never_loads_its_telemetry(make_runner, tmp_path):
    make_runner("openvino-cpu")
    script = (
        "from runparity.runners.openvino._library import ov\n"
        "print(type(ov.tools.ovc.telemetry).__module__)"
    )
    environment = {**os.environ, "HOME": str(tmp_path), "OPENVINO_TELEMETRY_OPTOUT": "1"}
    said = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert said.strip().endswith("telemetry_stub")


@pytest.mark.openvino
def test_openvino_leaves_the_activations_of_quantised_weights_alone(build):
    class Quantised(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("weight", torch.randint(255, (64, 128), dtype=torch.uint8))
            self.register_buffer("scale", torch.rand(64, 1) / 100)

        def forward(self, x):
            return torch.nn.functional.linear(x, (self.weight.float() - 128) * self.scale)

    inputs = (torch.randn(4, 128),)
    built = build("openvino-cpu", Quantised(), inputs)
    built.assert_agrees(inputs, rtol=0, atol=1e-4)
    # Only a CPU with VNNI would show it in the answer.
    from runparity.runners.openvino._runtime import _compiled

    compiled = _compiled(built.folder / "model.xml", "CPU", "f32", fuses=True)
    assert compiled.get_property("DYNAMIC_QUANTIZATION_GROUP_SIZE") == 0
    assert '"EXECUTION_MODE_HINT": "ACCURACY"' in built.runner.bare_calls(["float32"], [])


def test_an_opset_that_the_exporter_does_not_reach_is_refused(build):
    inputs = (torch.randn(2, 3),)
    build(ORT, torch.erf, inputs, opset=19).assert_agrees(inputs)
    with pytest.raises(Unsupported, match="cannot convert it to opset 999"):
        build(ORT, torch.erf, inputs, opset=999)


def test_an_onnx_file_needs_its_separate_weights(build):
    built = build(ORT, torch.nn.Linear(64, 64), (torch.ones(2, 64),))
    import onnx

    file = built.folder / "split.onnx"
    model = onnx.load(built.folder / "model.onnx")
    onnx.save(model, file, save_as_external_data=True, location="w.bin")
    contents = built.runner.inspect(Artifact(file))
    assert (contents.weights.name, contents.inputs[0][1:3]) == ("w.bin", ("float32", [2, 64]))
    contents.weights.unlink()
    with pytest.raises(Misfit, match=r"w\.bin, which is missing"):
        built.runner.inspect(Artifact(file))


def checked(folder, *options, model=f"{NET}:net"):
    status, said = runparity("check", model, *options, "--out=out", "--overwrite", cwd=folder)
    assert status in (0, 1), said
    return {cell.runner: cell.status for cell in load_run(folder / "out").cells}


@pytest.mark.slow
@pytest.mark.openvino
@pytest.mark.coreai
def test_files_that_the_toolchains_built(tmp_path, monkeypatch):
    from coreai_torch import TorchConverter, get_decomp_table
    from runparity.runners.openvino._library import ov

    monkeypatch.syspath_prepend(Path(NET).parent)
    from shipped import exported

    for name, seed in ("app", 0), ("old", 1):
        torch.onnx.export(exported(seed), f=tmp_path / f"{name}.onnx", verbose=False)
        ov.save_model(ov.convert_model(exported(seed)), tmp_path / f"{name}.xml")
        program = exported(seed).run_decompositions(get_decomp_table())
        converted = TorchConverter().add_exported_program(program).to_coreai()
        converted.save_asset(tmp_path / f"{name}.aimodel")
    runners = {"onnx": ORT, "xml": "openvino-cpu", "aimodel": "coreai-cpu"}
    wanted = {
        f"{runner}+{name}.{suffix}": status
        for suffix, runner in runners.items()
        for name, status in (("app", "pass"), ("old", "mismatch"))
    }
    assert checked(tmp_path, *(f"--artifact={c.partition('+')[2]}" for c in wanted)) == wanted


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["litert-cpu", pytest.param("executorch-tosa", marks=pytest.mark.executorch)]
)
def test_naming_a_managed_runner_is_enough(tmp_path, name):
    status, said = runparity("runners", "--check", name, cwd=tmp_path)
    assert (status, "keeps the contract" in said) == (0, True), said


REJECTED_BY_TOSA = {
    "ops/amax_0d-float32": "REDUCE_MAX",
    "ops/zeros_like-float32": "Incorrect number of input arrays",
    "rewrites/remember_result-float32": "gives 2 outputs, where the program takes 1",
}


@pytest.mark.slow
@pytest.mark.executorch
def test_a_graph_that_tosa_rejects_is_an_error_with_its_reason(tmp_path):
    chosen = " or ".join(row.partition("/")[2] for row in REJECTED_BY_TOSA)
    words = "ops", "rewrites", "-k", chosen, "--runner", "executorch-tosa", "--out", "run"
    runparity("run", *words, cwd=tmp_path)
    cells = {cell.row: cell for cell in load_run(tmp_path / "run").cells}
    for row, reason in REJECTED_BY_TOSA.items():
        assert cells[row].status == "error"
        assert reason in cells[row].message.partition("\n")[0]
        assert "Attaching debugger" not in (tmp_path / "run" / cells[row].log).read_text()

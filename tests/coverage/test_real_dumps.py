"""What the toolchains themselves write is read, and is covered by the shipped index."""

import json

import pytest
import torch

from made_runs import cli
from runparity._coverage.dump import read_dump


class Twice(torch.nn.Module):
    def forward(self, x, y):
        return torch.sigmoid(torch.sigmoid(x) * y)


@pytest.fixture
def program():
    return torch.export.export(Twice(), (torch.ones(2, 3), torch.ones(2, 3)))


def assert_read(path, sigmoid, text=None):
    if text is not None:
        path.write_text(text)
    answer = json.loads(cli("coverage", path, "--json").output)
    found = {each["name"]: each for each in answer["operators"] if not each["bookkeeping"]}
    assert sorted(each["count"] for each in found.values()) == [1, 2]
    assert found[sigmoid]["count"] == 2
    assert "ops/sigmoid-float32" in found[sigmoid]["alone_in"]
    assert not answer["uncovered"]


def test_torch_export(program, tmp_path):
    torch.export.save(program, tmp_path / "model.pt2")
    assert_read(tmp_path / "model.pt2", "aten.sigmoid.default")
    for printed in (program, program.graph):
        assert_read(tmp_path / "log", "aten.sigmoid.default", str(printed))


@pytest.mark.slow
@pytest.mark.coreml
def test_coreml(program, tmp_path):
    ct = pytest.importorskip("coremltools")
    model = ct.convert(
        program.run_decompositions({}), compute_precision=ct.precision.FLOAT32, skip_model_load=True
    )
    model.save(str(tmp_path / "model.mlpackage"))
    assert_read(tmp_path / "model.mlpackage", "sigmoid")
    _, inventory = read_dump(tmp_path / "model.mlpackage", lambda dialect: ())
    assert "mul float32 rank=2 gives=float32 after=sigmoid" in inventory.calls
    assert_read(tmp_path / "printed", "sigmoid", str(model._mil_program))


@pytest.mark.slow
@pytest.mark.executorch
def test_executorch(program, tmp_path):
    edge = pytest.importorskip("executorch.exir").to_edge(program).exported_program()
    for printed in (edge, edge.graph):
        assert_read(tmp_path / "log", "aten.sigmoid.default", str(printed))


@pytest.mark.slow
@pytest.mark.iree
def test_iree(program, tmp_path):
    module = pytest.importorskip("iree.turbine.aot").export(program).mlir_module
    for is_generic in (False, True):
        text = module.get_asm(print_generic_op_form=is_generic, enable_debug_info=True)
        assert_read(tmp_path / "model.mlir", "torch.aten.sigmoid", text)


@pytest.mark.slow
@pytest.mark.iree
def test_iree_onnx(program, tmp_path):
    pytest.importorskip("onnxscript")
    from runparity.runners.iree._from_onnx import to_mlir

    assert_read(tmp_path / "model.mlir", "onnx.Sigmoid", to_mlir(program, 18).code.decode())


@pytest.mark.tvm
def test_tvm(program, tmp_path):
    relax = pytest.importorskip("tvm.relax")
    module = pytest.importorskip("tvm.relax.frontend.torch").from_exported_program(program)
    assert_read(tmp_path / "relax.py", "relax.sigmoid", module.script())
    assert_read(tmp_path / "tir.py", "tir_sigmoid", relax.transform.LegalizeOps()(module).script())
    fused = relax.get_pipeline("zero")(module)
    (tmp_path / "fused.py").write_text(fused.script())
    (kernel,) = json.loads(cli("coverage", tmp_path / "fused.py", "--json").output)["operators"]
    assert (kernel["count"], kernel["parts"]) == (1, ["relax.sigmoid", "relax.multiply"])

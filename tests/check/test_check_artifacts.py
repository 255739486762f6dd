"""--artifact, on files that the toolchains build without runparity."""

import hashlib
import importlib.util
import json
from pathlib import Path

import numpy as np
import pytest
import torch

from harness import runparity
from made_runs import cli
from runparity import Artifact, UsageError, load_run
from runparity._setup.artifacts import labels, parse_artifact, split_artifact
from runparity._workers.specs import ArtifactSpec

FILE = Path(__file__).with_name("data") / "shipped.py"
_spec = importlib.util.spec_from_file_location("shipped_net", FILE)
shipped = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(shipped)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def check(*artifacts, options=()):
    given = [f"--artifact={artifact}" for artifact in artifacts]
    status, said = runparity("check", f"{FILE}:net", *given, *options, "--out=out", cwd=Path.cwd())
    assert status in (0, 1), said
    return {cell.runner: cell for cell in load_run("out").cells}, said


def statuses(cells):
    return {runner: cell.status for runner, cell in cells.items()}


def refusal(*arguments):
    result = cli("check", f"{FILE}:net", *arguments)
    assert result.exit_code == 2, result.output
    assert not Path("runs").exists()
    return result.output


@pytest.mark.slow
@pytest.mark.executorch
def test_pte_files():
    from executorch import exir
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    def write(name, programs, partitioner=None, **config):
        edge = exir.to_edge_transform_and_lower(programs, partitioner=partitioner)
        built = edge.to_executorch(exir.ExecutorchBackendConfig(**config))
        Path(name).write_bytes(built.buffer)
        built.write_tensor_data_to_file(".")

    write("app.pte", shipped.exported(by_keyword=True), [XnnpackPartitioner()])
    write("two.pte", {"old": shipped.exported(seed=1), "new": shipped.exported()})
    write("split.pte", shipped.exported(), external_constants=True)
    write("wide.pte", shipped.exported(rows=3))
    (weights,) = Path().glob("*.ptd")
    cells, said = check("app.pte", "two.pte:old", f"split.pte,{weights}")
    assert statuses(cells) == {
        "executorch-xnnpack+app.pte": "pass",
        "executorch-portable+two.pte.old": "mismatch",
        "executorch-portable+split.pte": "pass",
    }
    data = Path("app.pte").read_bytes()
    assert f"app.pte: {len(data):,} bytes, SHA-256 {hashlib.sha256(data).hexdigest()}" in said
    assert hashlib.sha256(weights.read_bytes()).hexdigest() in Path("out/matrix.md").read_text()
    assert (
        "products, convolutions and norms were paired" in cli("explain", "out", "-k", "old").output
    )
    np.savez("two.npz", *shipped.inputs())
    refused = refusal("--artifact=wide.pte", "--inputs=two.npz")
    assert "the file   float32[3, 40], int64[3]" in refused
    Path("cut.pte").write_bytes(data[:-100])
    assert "cut short" in refusal("--artifact=cut.pte")


@pytest.mark.slow
@pytest.mark.iree
def test_vmfb_files():
    from iree import compiler
    from iree.turbine import aot

    def write(name, model, rows=2, flags=("--iree-llvmcpu-target-cpu=generic",), **named):
        text = str(aot.export(model, args=shipped.inputs(rows), **named).mlir_module)
        built = compiler.compile_str(text, target_backends=["llvm-cpu"], extra_args=flags)
        Path(name).write_bytes(built)

    write("wide.vmfb", shipped.Net(), rows=3)
    write("arm.vmfb", shipped.Net(), flags=["--iree-llvmcpu-target-triple=aarch64-linux-gnu"])
    aot.externalize_module_parameters(split := shipped.Net())
    aot.save_module_parameters("app.irpa", split)
    write("app.vmfb", split, function_name="classify")
    cells, _ = check("app.vmfb", "wide.vmfb")
    assert statuses(cells) == {"iree-cpu+app.vmfb": "pass", "iree-cpu+wide.vmfb": "invalid"}
    assert "expected 3 but have 2" in cells["iree-cpu+wide.vmfb"].message
    assert "built for embedded-elf-arm_64" in refusal("--artifact=arm.vmfb")


@pytest.mark.tvm
def test_tvm_libraries():
    import tvm
    from tvm import relax
    from tvm.relax.frontend.torch import from_exported_program

    def write(name, program, **options):
        module, weights = relax.frontend.detach_params(from_exported_program(program, **options))
        tvm.compile(module, target="llvm").export_library(name)
        return [weight.numpy() for weight in weights.get("main", [])]

    weights = write("app.so", shipped.exported(by_keyword=True), keep_params_as_input=True)
    np.savez("weights.npz", *weights)
    write("wide.so", shipped.exported(rows=3))
    cells, _ = check("app.so,weights.npz", "wide.so")
    assert statuses(cells) == {"tvm-llvm+app.so": "pass", "tvm-llvm+wide.so": "invalid"}
    assert "The model takes x float32[2, 40]" in cells["tvm-llvm+wide.so"].message


@pytest.mark.slow
@pytest.mark.coreml
def test_a_package_is_judged_in_its_own_precision():
    import coremltools as ct

    for name, seed in (("app", 0), ("old", 1)):
        program = shipped.exported(seed).run_decompositions({})
        ct.convert(program, minimum_deployment_target=ct.target.iOS17).save(f"{name}.mlpackage")
    cells, _ = check("app.mlpackage", "old.mlpackage/")
    assert statuses(cells) == {
        "coreml-sim-fp16+app.mlpackage": "pass",
        "coreml-sim-fp16+old.mlpackage": "mismatch",
    }
    assert {cell.execution for cell in cells.values()} == {"simulated"}


OWN_RUNNER = """
import shutil, torch, runparity

class Table(runparity.Runner):
    name, formats = "table", [".bin"]
    compile = print

    def adopt(self, artifact, program, folder):
        shutil.copyfile(artifact.path, folder / "answer")

    def load(self, folder):
        return lambda *inputs: [torch.load(folder / "answer")]
"""


def test_a_third_partys_format_and_a_file_that_changes():
    Path("own.py").write_text(OWN_RUNNER)
    torch.save(shipped.Net()(*shipped.inputs()).detach(), "model.bin")
    assert "--artifact takes" in refusal("--artifact=model.bin")
    cells, _ = check("model.bin", options=["--runner=own.py:Table"])
    assert statuses(cells) == {"table+model.bin": "pass"}
    torch.save(torch.ones(3), "model.bin")
    status, said = runparity("run", "--resume", "--out=out", cwd=Path.cwd())
    assert status == 1
    assert [cell.status for cell in load_run("out").cells] == ["invalid"]
    assert "model.bin gives other outputs than the model" in said


DECLARING_RUNNER = """
import json, os, shutil, signal, torch, runparity

class Declaring(runparity.Runner):
    name, formats = "declaring", [".json"]
    compile = print

    def hardware(self):
        return {"cpu": "plain", "features": ["avx2"]}

    def inspect(self, artifact):
        told = json.loads(artifact.path.read_text())
        outputs = [runparity.Port("y", *told["output"])] if "output" in told else None
        return runparity.Contents("main", None, outputs, cpu_features=told.get("needs", ()))

    def adopt(self, artifact, program, folder):
        shutil.copyfile(artifact.path, folder / "told")

    def load(self, folder):
        if "needs" in json.loads((folder / "told").read_text()):
            return lambda *inputs: os.kill(os.getpid(), signal.SIGILL)
        return lambda *inputs: [torch.ones(2, 64).half()]
"""


def test_only_evidence_excuses_the_runtime_for_a_wrong_dtype_or_an_illegal_instruction():
    Path("own.py").write_text(DECLARING_RUNNER)
    files = {
        "declared": ({"output": ["float32", [2, 64]]}, "mismatch"),
        "only_named": ({"output": []}, "invalid"),
        "suited": ({"needs": ["avx2"]}, "crash"),
        "unknown": ({"needs": None}, "crash"),
        "newer": ({"needs": ["avx2", "avx512f"]}, "invalid"),
    }
    for name, (told, _) in files.items():
        Path(f"{name}.json").write_text(json.dumps(told))
    found, _ = check(*(f"{name}.json" for name in files), options=["--runner=own.py:Declaring"])
    cells = {name: found[f"declaring+{name}.json"] for name in files}
    assert statuses(cells) == {name: status for name, (_, status) in files.items()}
    assert "built for avx512f, which this CPU lacks" in cells["newer"].message
    assert "check its target" in cells["unknown"].model_dump_json()


@pytest.mark.iree
def test_a_vmfb_file_tells_its_outputs_and_its_cpu():
    from iree import compiler
    from runparity.runners.iree._adopt import read

    types = "tensor<2x?xf32>, tensor<i64>, tensor<3xi8>"
    text = f"""func.func @main(%a: tensor<2x?xf32>, %b: tensor<i64>, %c: tensor<3xi8>)
    -> ({types}) {{
        %0 = math.tanh %a : tensor<2x?xf32>
        return %0, %b, %c : {types}
    }}"""

    def contents(cpu):
        flags = ["--iree-llvmcpu-target-triple=x86_64-linux", f"--iree-llvmcpu-target-cpu={cpu}"]
        built = compiler.compile_str(text, target_backends=["llvm-cpu"], extra_args=flags)
        Path("m.vmfb").write_bytes(built)
        return read(Artifact(Path("m.vmfb")), None)

    plain, newer = contents("generic"), contents("cascadelake")
    assert list(map(str, plain.outputs)) == ["float32[2, ?]", "int64[]", "a tensor"]
    assert plain.cpu_features == []
    assert {"avx2", "avx512f", "avx512_vnni"} <= {*newer.cpu_features}


def test_paths_are_split_only_where_they_do_not_exist(tmp_path):
    for name in ("a,b:c.pte", "m.pte", "w 1.ptd"):
        Path(name).touch()
    assert parse_artifact("a,b:c.pte") == ArtifactSpec(path=str(tmp_path / "a,b:c.pte"))
    whole = parse_artifact("m.pte, w 1.ptd:decode")
    assert (Path(whole.weights).name, whole.method) == ("w 1.ptd", "decode")
    assert split_artifact(f"iree-cpu@3.9.0={whole}") == ("iree-cpu@3.9.0", whole)
    assert split_artifact("a=b/own.py:Table") == ("a=b/own.py:Table", None)
    with pytest.raises(UsageError, match=r"there is no file x\.ptd"):
        parse_artifact("m.pte,x.ptd")


def test_files_of_one_name_get_columns_of_their_own():
    artifacts = [ArtifactSpec(path=f"/builds/{folder}/m.pte") for folder in ("old", "new")]
    assert labels(artifacts) == ["old.m.pte", "new.m.pte"]

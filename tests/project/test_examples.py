"""The examples, and the check of an adapter, as their users run them."""

import shutil

import pytest

from harness import ROOT, finish, json_in, runparity, start
from runparity._contract.checks import check_runner
from runparity._workers.specs import RunnerSpec

SLOPPY = """
import torch
from runparity.runners.pytorch import Eager

class ReversesOutputs(Eager):
    def load(self, folder):
        run = super().load(folder)
        return lambda *inputs: run(*inputs)[::-1]

class ReusesInstances(Eager):
    loaded = {}
    def load(self, folder):
        return self.loaded.setdefault(folder, super().load(folder))

class RemembersThePath(Eager):
    def compile(self, program, folder):
        super().compile(program, folder)
        (folder / "path").write_text(str(folder))
    def load(self, folder):
        return super().load(type(folder)((folder / "path").read_text()))
"""


@pytest.mark.parametrize(
    ("adapter", "check"),
    [
        ("ReversesOutputs", "output_order"),
        ("ReusesInstances", "fresh_instances"),
        ("RemembersThePath", "new_inputs"),
    ],
)
def test_the_check_names_what_an_adapter_breaks(tmp_path, make_engine, adapter, check):
    (tmp_path / "sloppy.py").write_text(SLOPPY)
    spec = RunnerSpec(name="sloppy", selector="", target=f"{tmp_path}/sloppy.py:{adapter}")
    engine = make_engine(cache_size=0, moves_artifacts=True)
    first = next(c for c in check_runner(engine, spec) if c.verdict != "ok")
    assert (first.name, first.verdict, bool(first.advice)) == (check, "FAILED", True)


def test_a_third_partys_runner_works_through_its_entry_point(tmp_path):
    pytest.importorskip("onnxscript")
    source = shutil.copytree(ROOT / "examples/onnx-reference-runner", tmp_path / "source")
    install = ["install", "--no-deps", "--no-build-isolation", "--target=site", source]
    status, output = finish(start("pip", *install, cwd=tmp_path))
    assert status == 0, output
    site = tmp_path / "site"
    status, output = runparity(
        "runners", "--check=onnx-reference", "--json", cwd=tmp_path, PYTHONPATH=site
    )
    assert status == 0, output
    verdicts = {check["name"]: check["verdict"] for check in json_in(output)["checks"]}
    assert (verdicts["weights[start_2]"], verdicts["state_between_calls"]) == ("ok", "declined")


@pytest.mark.tvm
def test_another_project_uses_the_plugin(tmp_path):
    pytest.importorskip("tvm")
    project = shutil.copytree(ROOT / "examples/pytest-project", tmp_path / "project")
    status, output = finish(start("pytest", "--runner=tvm-llvm", cwd=project))
    assert (status, "1 passed, 1 xfailed" in output) == (0, True), output

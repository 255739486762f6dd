"""The runners that take the module, the browser, and threads."""

import pytest
import torch

from harness import ROOT, SCRIPTED, cells_by_case, job_of, runparity
from runparity import UsageError, load_run
from runparity._workers.specs import RunnerSpec

CASES = ROOT / "tests/runners/data/paths.py"
TRACED = pytest.param("coreml-sim-traced", marks=pytest.mark.coreml)


def cells_on(runner, folder, *cases):
    arguments = [f"--case={name}" for name in cases]
    _, said = runparity("run", CASES, f"--runner={runner}", "--out=run", *arguments, cwd=folder)
    assert (folder / "run/results.json").exists(), said
    return cells_by_case(folder / "run")


@pytest.mark.parametrize("runner", ["onnxruntime-torchscript", TRACED, "torch-compile"])
def test_the_toolchain_gets_the_module_and_not_its_export(runner, tmp_path):
    cells = cells_on(runner, tmp_path, "traced_otherwise", "unused_and_written", "any_batch")
    assert {name: cell.status for name, cell in cells.items()} == {
        "traced_otherwise": "pass" if runner == "torch-compile" else "mismatch",
        "unused_and_written": "pass",
        "any_batch": "pass",
    }


def test_webgpu_is_labelled_and_marks_what_ran_on_the_cpu(tmp_path):
    cells = cells_on("onnxruntime-web-webgpu", tmp_path, "on_the_gpu", "determinant", "any_batch")
    assert {cell.status for cell in cells.values()} == {"pass"}
    assert (cells["on_the_gpu"].placement, cells["on_the_gpu"].fallback) == ({"gpu": 1}, False)
    assert (cells["determinant"].placement, cells["determinant"].fallback) == ({"cpu": 1}, True)
    (environment,) = load_run(tmp_path / "run").environments.values()
    is_software = environment.hardware.get("software_device", False)
    assert environment.declarations.execution == ("emulated" if is_software else "native")
    assert environment.versions["onnxruntime-web"] == environment.version


@pytest.mark.slow
def test_another_release_comes_from_npm(tmp_path):
    cells = cells_on("onnxruntime-web-wasm@1.22.0", tmp_path, "on_the_gpu")
    (environment,) = load_run(tmp_path / "run").environments.values()
    assert (cells["on_the_gpu"].status, environment.version) == ("pass", "1.22.0")


def test_a_missing_browser_names_its_cure():
    from runparity.runners.onnxruntime.web import Wasm

    assert "option `browser`" in Wasm(browser="/no/such/browser").unavailable()


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["onnxruntime-torchscript", "onnxruntime-web-wasm"])
def test_a_script_shows_the_defect_without_runparity(runner, tmp_path):
    arguments = "smoke", "--case=average_pool_divisor", f"--runner={runner}", "--out=bug.py"
    status, said = runparity("repro", *arguments, cwd=tmp_path)
    script = (tmp_path / "bug.py").read_text()
    assert (status, "UNCONFIRMED" in script, "import runparity" in script) == (0, False, False), (
        said
    )


def test_explain_names_the_guilty_optimiser_of_onnx_runtime(tmp_path):
    arguments = CASES, "--case=clamps_apart", "--runner=onnxruntime-cpu"
    _, said = runparity("explain", *arguments, cwd=tmp_path)
    assert "the optimiser of torch.onnx" in said


@pytest.mark.parametrize("threads", [0, "2", 2.5, True])
def test_a_bad_number_of_threads_is_refused(make_runner, threads):
    with pytest.raises(UsageError, match="option threads"):
        make_runner("onnxruntime-cpu", threads=threads)


@pytest.mark.parametrize(("error", "status"), [(1.0, "mismatch"), (2.0**-23, "pass")])
def test_a_threaded_answer_may_vary_only_by_rounding(make_engine, error, status):
    target = SCRIPTED.replace(":Scripted", ":Racing")
    spec = RunnerSpec(name="racing", selector="racing", target=target, options={"error": error})
    job = job_of(lambda: (lambda x: x.sum(1), (torch.ones(2, 3) / 3,)))
    cell = make_engine().evaluate(job, spec).cell
    varying = ["its answer varies between calls: 1 of 200 more were wrong"]
    notes = [note for note in cell.notes if "varies" in note]
    assert (cell.status, notes) == (status, varying if status == "mismatch" else [])

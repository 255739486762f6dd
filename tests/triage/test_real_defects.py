"""From a red cell to a script, on the real toolchains. A fixed defect makes its test stale."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from runparity._cli.main import main

pytestmark = pytest.mark.slow
DATA = Path(__file__).parent / "data"
# With None in sys.modules, importing runparity fails as if it were not installed.
WITHOUT_RUNPARITY = "import runpy, sys; sys.modules['runparity'] = None; runpy.run_path('repro.py')"


def answer(verb, file, name, runner, *more, cwd):
    words = [verb, str(DATA / file), "-k", name, "--runner", runner, "--json", *more]
    with contextlib.chdir(cwd):
        result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.mark.tvm
def test_add_alpha_buried_in_200_operators(tmp_path):
    pytest.importorskip("tvm")
    cell = ("buried.py", "buried/stack[long]-float32", "tvm-llvm")
    found = answer("explain", *cell, cwd=tmp_path)
    assert (found["culprit"]["op"], found["culprit"]["module"]) == ("aten.add.Tensor", "blocks.33")
    found = answer("repro", *cell, "--time-budget", "900", cwd=tmp_path)
    assert found["ops"] == ["aten.add.Tensor"]
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_RUNPARITY], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "The defect is there. At [0]: expected 4.0, got 2.0" in done.stderr


def on(runner, package, name):
    return pytest.param(runner, package, name, marks=getattr(pytest.mark, runner.split("-")[0]))


@pytest.mark.parametrize(
    ("runner", "package", "name"),
    [
        on("executorch-portable", "executorch", "stateful_remainder"),
        on("executorch-xnnpack", "executorch", "exp_of_nan"),
        on("iree-cpu", "iree.turbine", "fmod_in_place"),
        on("iree-onnx", "onnxscript", "floor_divide_large"),
        on("tvm-llvm", "tvm", "add_alpha_bfloat16"),
        on("coreml-sim", "coremltools", "remainder_by_one"),
    ],
)
def test_bare_calls_show_the_defect(tmp_path, runner, package, name):
    pytest.importorskip(package)
    found = answer("repro", "defects.py", name, runner, "--time-budget", "0", cwd=tmp_path)
    assert found["standalone"]
    assert found["last_words"].startswith("The defect is there")
    assert "runparity" not in (tmp_path / "repro.py").read_text()

"""These download releases, and keep them in the user's cache for the next time."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from runparity import load_run

pytestmark = pytest.mark.slow
CASES = Path(__file__).parent / "data/release_defects.py"
IREE = ("iree.compiler", "iree-cpu", "3.9.0", "3.14.0")
TVM = ("tvm_ffi", "tvm-llvm", "0.25.0", "0.27.0.post1")


def runparity(*arguments):
    """Downloads take as long as they take."""
    command = [sys.executable, "-m", "runparity", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def _users_cache(monkeypatch):
    monkeypatch.delenv("RUNPARITY_CACHE_DIR")


@pytest.mark.parametrize(
    ("case", "toolchain", "expected"),
    [
        pytest.param("argmax_leading_nan", IREE, ["3.11.0", "3.12.0"], marks=pytest.mark.iree),
        pytest.param("slice_then_flip", IREE, ["3.10.0", "3.11.0"], marks=pytest.mark.iree),
        pytest.param("mean_with_dtype", TVM, ["0.26.0", "0.27.0"], marks=pytest.mark.tvm),
    ],
)
def test_known_changes(case, toolchain, expected):
    module, runner, old, new = toolchain
    pytest.importorskip(module)
    options = ["-k", case, "--runner", runner, "--old", old, "--new", new, "--json"]
    answer = json.loads(runparity("bisect", CASES, *options))
    assert [answer["last_unchanged"], answer["first_changed"]] == expected
    assert answer["verdict"] == "found"


@pytest.mark.executorch
def test_two_executorch_releases_in_one_matrix(tmp_path):
    pytest.importorskip("executorch")
    runners = ["--runner=executorch-portable@1.4.0", "--runner=executorch-portable@1.4.1"]
    runparity("run", CASES, "-k", "flip", *runners, "--out", tmp_path / "run")
    run = load_run(tmp_path / "run")
    assert [(run.environments[c.environment].version, c.status) for c in run.cells] == [
        ("1.4.0", "pass"),
        ("1.4.1", "pass"),
    ]

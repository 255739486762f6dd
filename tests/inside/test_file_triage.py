"""`explain`, `repro` and `bisect` on a user's own file."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from harness import json_in, runparity
from runparity import load_run

pytestmark = pytest.mark.slow
NETS = Path(__file__).with_name("data") / "inner_nets.py"


@pytest.fixture
def cli(tmp_path):
    return lambda *arguments: runparity(*arguments, cwd=tmp_path)


def run_script(folder):
    return subprocess.run([sys.executable, "repro.py"], cwd=folder, capture_output=True, text=True)


def stored_values(folder):
    return np.concatenate([array.ravel() for array in np.load(folder / "repro.bin").values()])


def test_a_fault_of_fusion_vanishes_under_tapping_and_is_cut_out(nets, export, cli, tmp_path):
    path = export(*nets.misfused(), opset=17)
    status, said = cli("check", f"{NETS}:misfused", f"--artifact={path}", "--out=out")
    (cell,) = load_run(tmp_path / "out").cells
    assert (status, cell.inside.tapping) == (1, "cures"), said
    assert {layer.status for layer in cell.layers} == {"pass"}
    assert "suspect the runtime's fusion" in said
    facts = json_in(cli("repro", "out", "--json")[1])
    assert (facts["reproduces"], facts["values"]) == (True, "drawn")
    assert "Pow" in facts["ops"]
    assert "MatMul" not in facts["ops"]
    assert "The defect is there" in run_script(tmp_path).stderr


def test_a_wrong_setting_is_shown_with_drawn_weights(nets, export, cli, tmp_path):
    model, inputs = nets.text()
    path = export(model, inputs, lambda model: setattr(model[2].norm, "eps", 0.1))
    assert cli("check", f"{NETS}:text", f"--artifact={path}", "--out=out")[0] == 1
    facts = json_in(cli("explain", "out", "--json")[1])
    assert (facts["culprit"], facts["cause"]) == ("2.norm", "file")
    facts = json_in(cli("repro", "out", "--json")[1])
    assert (facts["ops"], facts["values"]) == (["LayerNormalization"], "drawn")
    assert run_script(tmp_path).returncode == 1
    assert np.isin(model[2].norm.bias.numpy(), stored_values(tmp_path)).sum() <= 2
    assert "norm" not in (tmp_path / "repro.py").read_text().replace("linalg.norm", "")
    assert "`runparity repro` cuts" in cli("reduce", "out")[1]


def test_other_weights_are_written_only_when_asked(nets, export, cli, tmp_path):
    model, inputs = nets.text()
    path = export(model, inputs, lambda model: model[1].out.bias.zero_())
    assert cli("check", f"{NETS}:text", f"--artifact={path}", "--out=out")[0] == 1
    status, said = cli("repro", "out")
    assert (status, (tmp_path / "repro.py").exists()) == (1, False)
    assert "--real-values" in said
    assert cli("repro", "out", "--real-values")[0] == 0
    assert run_script(tmp_path).returncode == 1
    assert np.isin(model[1].out.weight.numpy(), stored_values(tmp_path)).all()


def test_bisect_runs_the_file_on_each_release(nets, export, cli):
    """Both releases get the wrong file. The model itself would pass on each."""
    from importlib.metadata import version

    path = export(*nets.text(), lambda model: model[1].out.bias.zero_())
    assert cli("check", f"{NETS}:text", f"--artifact={path}", "--out=out")[0] == 1
    ends = "--good=1.24.1", f"--bad={version('onnxruntime')}"
    status, said = cli("bisect", "out", *ends, "--repeat=1")
    assert status == 1, said
    assert "onnxruntime 1.24.1: mismatch" in said

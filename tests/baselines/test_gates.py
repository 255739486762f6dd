"""No baseline excuses a gate, in any command."""

import xml.etree.ElementTree as ET

import pytest
import torch
from runparity.reports import junit

from harness import cells_by_case, finish, runparity, start
from made_runs import cell, cli, run, saved, vector
from runparity._judge.agreement import Meter

GATE = "top1>=0.99"
CASES = """
import torch
from runparity import Case, Vector, case

@case
def net():
    x = torch.tensor([[1.0, 1.001]])
    return Case(torch.clone, [Vector(f"v{n}", x) for n in range(3)], require=["top1>=0.99"])
"""
RUNNERS = """
import os, runparity, torch

class Skewed(runparity.Runner):
    name = "skewed"

    def compile(self, program, folder):
        pass

    def load(self, folder):
        return lambda x: [x + torch.tensor([float(os.environ["SKEW"]), 0])]

class Refusing(Skewed):
    name = "refusing"

    def compile(self, program, folder):
        raise runparity.Unsupported("no copies")

class Absent(Skewed):
    name = "absent"

    def unavailable(self):
        return "it is not installed"
"""


def gated(status, top1=None, samples=3, **figure):
    figure = {"name": "top1", "value": top1, "samples": samples, "predictions": samples, **figure}
    figures = [] if top1 is None else [{**figure, "requirements": {GATE: top1 >= 0.99}}]
    vectors = [vector(f"v{n}", status) for n in range(3)]
    baseline = None if status in ("pass", "skipped", "compiled") else "known"
    return cell(vectors=vectors, gates=[GATE], agreement=figures, baseline=baseline)


@pytest.mark.parametrize(
    ("made", "status", "words"),
    [
        (gated("pass", 1.0), 0, ""),
        (gated("mismatch", 1.0, samples=2), 0, ""),
        (gated("mismatch", 0.0), 1, "is missed: top1 is 0%"),
        (gated("crash", 0.0, samples=1), 1, "is missed"),
        (gated("crash", 1.0, samples=1), 3, "rests on only 1 of 3 samples"),
        (gated("pass", 1.0, unanswered=9), 3, "only 3 of 12 predictions"),
        (gated("pass"), 3, "these outputs give no top1"),
        *(
            (gated(s), 3, f"no outputs ({s})")
            for s in ("unsupported", "error", "compiled", "skipped")
        ),
    ],
)
def test_stored_runs(tmp_path, made, status, words):
    folder = saved(whole := run(cell("other"), made), tmp_path / "a")
    for arguments in (["diff", folder, folder], ["merge", folder, "--out", tmp_path / "b"]):
        result = cli(*arguments)
        assert (result.exit_code, words in result.output) == (status, True), result.output
    root = ET.fromstring(junit.render(whole))
    assert (root.get("failures"), root.get("errors")) == (f"{status == 1:d}", f"{status == 3:d}")
    assert words in ET.tostring(root, encoding="unicode")


def test_missing_a_gate_is_a_regression_of_a_failing_cell(tmp_path):
    old, new = (saved(run(gated("mismatch", top1)), tmp_path / str(top1)) for top1 in (1.0, 0.0))
    assert "Regressions (1)" in cli("diff", old, new).output


def test_a_merge_keeps_the_result_that_missed_the_gate(tmp_path):
    parts = [saved(run(c), tmp_path / c.status) for c in (gated("crash"), gated("mismatch", 0.0))]
    assert cli("merge", *parts, "--out", tmp_path / "whole").exit_code == 1


def test_predictions_that_pytorch_lacks_are_counted():
    logits = torch.tensor([[1.0, 2.0], [torch.nan, 0], [torch.nan, 0]])
    meter = Meter("classifier", [], "reference")
    meter.add("batch", [[logits]], [[logits]], None)
    assert {(figure.predictions, figure.unanswered) for figure in meter.figures()} == {(1, 2)}


@pytest.fixture
def project(tmp_path):
    (tmp_path / "mine.py").write_text(CASES)
    (tmp_path / "own.py").write_text(RUNNERS)
    (tmp_path / "conftest.py").write_text("pytest_plugins = ['runparity.plugin']\n")
    (tmp_path / "runparity.toml").write_text(
        'baseline = "k.toml"\ndefault_runners = ["skewed", "refusing", "absent"]\n'
        + "".join(
            f'runners.{n.lower()}.use = "own.py:{n}"\n' for n in ("Skewed", "Refusing", "Absent")
        )
    )
    (tmp_path / "k.toml").write_text(
        'format = 3\n[[known]]\n"mine/net-native-refusing" = "unsupported at compile"\n'
        '"mine/net-native-skewed" = "mismatch (values), error 0.0005"\n'
    )
    return tmp_path


def test_a_known_mismatch_that_misses_a_gate_fails_and_is_not_accepted(project):
    options = ["mine.py", "--runner=skewed", "--out=a"]
    status, output = runparity("run", *options, cwd=project, SKEW=0.002)
    assert (status, "top1>=0.99 is missed" in output, "accept" in output) == (1, True, False), (
        output
    )
    assert cells_by_case(project / "a")["net"].baseline == "changed"
    assert "Not accepted" in runparity("accept", "a", cwd=project)[1]
    assert "error 0.0005" in (project / "k.toml").read_text()


def test_a_gate_that_a_runner_cannot_measure_is_no_green(project):
    status, output = runparity("run", "mine.py", cwd=project, SKEW=0.0005)
    assert (status, "2 gates could not be measured" in output) == (3, True), output
    status, output = finish(start("pytest", "mine.py", cwd=project, SKEW=0.0005))
    assert (status, "1 xfailed, 2 errors" in output) == (1, True), output

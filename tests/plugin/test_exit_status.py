"""No green without evidence."""

from harness import SCRIPTED, cells_by_case, runparity, write_suite

OPEN = """
import torch
from runparity import Case, Tolerance, Vector, case

@case
def open_():
    loose = Tolerance("anything goes", atol=10)
    return Case(torch.sin, [Vector("ordinary", torch.tensor([1.0, 2.0]))], tolerance=loose)

@case
def with_an_edge():
    x, loose = torch.tensor([1.0, 2.0]), Tolerance("a table", atol=1e-3)
    return Case(torch.sin, [Vector("ordinary", x), Vector("tiny", x * 1e-9)], tolerance=loose)
"""
UNSTEADY = """
import os, runparity, torch

class Unsteady(runparity.Runner):
    name = "unsteady"

    def compile(self, program, folder):
        pass

    def load(self, folder):
        def run(x):
            garbage = 10.0 ** (int.from_bytes(os.urandom(4)) / 2**32 * 30 + 7)
            return [x * (garbage if x[0] == 1 else float(os.environ.get("STEADY", 1.01)))]

        return run
"""
COPIES = """
import torch
from runparity import Case, Vector, case

@case
def copy():
    x = torch.tensor([1.0, 2.0])
    return Case(torch.clone, [Vector("stray", x), Vector("steady", x * 2)])
"""


def test_an_inconclusive_cell_is_no_pass_until_a_baseline_accepts_it(tmp_path):
    (tmp_path / "mine.py").write_text(OPEN)
    arguments = ["run", "mine.py", "--runner", "torch-eager", "--out", "a", "--overwrite"]
    status, output = runparity(*arguments, cwd=tmp_path)
    assert (status, "a wrong answer would pass too" in output) == (3, True), output
    cells = cells_by_case(tmp_path / "a")
    assert (cells["open_"].status, cells["with_an_edge"].status) == ("inconclusive", "pass")
    assert [vector.status for vector in cells["with_an_edge"].vectors] == ["pass", "inconclusive"]

    assert "1 added" in runparity("accept", "a", cwd=tmp_path)[1]
    assert "format = 3" in (tmp_path / "references/baselines/mine.torch-eager.toml").read_text()
    status, output = runparity(*arguments, cwd=tmp_path)
    assert (status, "1 passed, 1 inconclusive" in output) == (0, True), output


def test_a_run_without_a_verdict_needs_a_switch(tmp_path):
    write_suite(tmp_path / "mine.py", built="huge_cannot")
    arguments = ["run", "mine.py", "--runner", SCRIPTED, "--vectors", "huge"]
    status, output = runparity(*arguments, cwd=tmp_path)
    assert (status, "--allow-compiled" in output) == (3, True), output
    assert runparity(*arguments, "--allow-compiled", cwd=tmp_path)[0] == 0


def test_accept_pins_only_what_is_stable(tmp_path):
    (tmp_path / "runner.py").write_text(UNSTEADY)
    (tmp_path / "mine.py").write_text(COPIES)
    arguments = ["run", "mine.py", "--runner", "runner.py:Unsteady", "--out", "a", "--overwrite"]
    assert runparity(*arguments, cwd=tmp_path)[0] == 1
    assert "Unstable" in runparity("accept", "a", cwd=tmp_path)[1]
    text = (tmp_path / "references/baselines/mine.unsteady.toml").read_text()
    assert 'stray = "unstable mismatch, error inf' in text
    assert runparity(*arguments, cwd=tmp_path)[0] == 0
    status, output = runparity(*arguments, cwd=tmp_path, STEADY=5)
    assert (status, "'steady': the largest error grew" in output) == (1, True), output

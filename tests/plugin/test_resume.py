"""`--resume` keeps only the results that would come out the same way now."""

import shutil

import pytest

from harness import ROOT, cells_by_case, runparity
from runparity import load_run

RUNNER = """
import runparity, torch

class Scaled(runparity.Runner):
    name = "scaled"

    def compile(self, program, folder):
        torch.export.save(program, folder / "p.pt2")
        with open("compiles", "a") as file:
            file.write(".")

    def load(self, folder):
        module = torch.export.load(folder / "p.pt2").module()
        return lambda *inputs: [output * 1.0 for output in module(*inputs)]
"""
CASES = """
import torch
from runparity import case

@case
def first():
    return torch.sin, (torch.tensor([1.0, 2.0]),)

@case
def second():
    return torch.cos, (torch.tensor([1.0, 2.0]),)
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    (folder / "runner.py").write_text(RUNNER)
    (folder / "mine.py").write_text(CASES)
    (folder / "t.toml").write_text('[[overrides]]\natol = 1e-3\nreason = "a table"\n')
    options = ["--runner", "runner.py:Scaled", "--tolerances", "t.toml", "--out", "a"]
    assert runparity("run", "mine.py", *options, cwd=folder)[0] == 0
    return folder


@pytest.mark.parametrize(
    ("file", "old", "new", "options", "status", "compiles", "said"),
    [
        (
            "mine.py",
            "import torch",
            "import torch  # again",
            ["--cell-timeout=900"],
            0,
            0,
            "2 passed",
        ),
        ("runner.py", "* 1.0", "* 2.0", [], 1, 2, "runner scaled has changed"),
        ("mine.py", "torch.cos", "torch.exp", [], 0, 1, "the case has changed"),
        ("mine.py", "second", "renamed", [], 0, 1, "2 cells: 2 passed"),
        ("t.toml", "1e-3", "1e-4", [], 0, 2, "the tolerances have changed"),
        ("t.toml", "", "", ["--repeat=2"], 0, 4, "--repeat has changed"),
    ],
)
def test_what_changed_runs_again(
    finished, tmp_path, file, old, new, options, status, compiles, said
):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    (tmp_path / "compiles").write_text("")
    found, output = runparity("run", "--resume", "--out", "a", *options, cwd=tmp_path)
    assert (found, said in output) == (status, True), output
    assert len((tmp_path / "compiles").read_text()) == compiles


def test_a_journal_of_format_1_resumes(tmp_path):
    pytest.importorskip("executorch")
    pytest.importorskip("tvm")
    shutil.copytree(ROOT / "tests/baselines/data/format-1", tmp_path, dirs_exist_ok=True)
    arguments = ["run", "--resume", "--out", "killed", "--baseline", "baseline.toml"]
    status, output = runparity(*arguments, cwd=tmp_path)
    assert (status, "6 cells: 3 passed, 3 failed as known" in output) == (0, True), output
    assert load_run(tmp_path / "killed").format == 3


def test_a_narrower_resume_leaves_the_rest_incomplete(finished, tmp_path):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    (tmp_path / "runner.py").write_text(RUNNER + "# edited\n")
    for options in (["--case", "first"], []):
        assert runparity("run", "--resume", "--out", "a", *options, cwd=tmp_path)[0] == 3
        assert cells_by_case(tmp_path / "a")["second"].status == "incomplete"

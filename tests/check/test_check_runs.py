"""`check` writes an ordinary run."""

import shlex
import zipfile

import numpy as np
import pytest
import torch

from harness import ROOT, runparity
from runparity import UsageError, load_run
from runparity._cases.suites import declares_cases
from runparity._engine.subject import Subject
from runparity._setup.options import RunOptions
from runparity._triage.target import find_target

FAULTY = ROOT / "tests/check/data/off_by_one.py"
STALE = '[[failure]]\ncell = "check/other-native-torch-eager"\nvectors."*" = {status = "error"}\n'


RELEASED = '''"""Written by `runparity check`. It names the model of this run."""

from runparity._check.cases import declare

declare(
    'lazy.py:net',
    inputs=[],
    dtypes=['float16'],
)
'''
LAZY = """
import torch
from runparity import Case, Vector

def net():
    return Case(torch.nn.Linear(4, 3), (Vector(f"v{n}", torch.randn(2, 4)) for n in range(3)))
"""


def test_a_stored_check_file_runs_again(tmp_path):
    (tmp_path / "lazy.py").write_text(LAZY)
    (tmp_path / "check.py").write_text(RELEASED)
    status, said = runparity("run", "check.py", "--runner=torch-eager", "--out=out", cwd=tmp_path)
    assert status == 0, said
    (cell,) = load_run(tmp_path / "out").cells
    assert (cell.id, cell.status) == ("check/lazy.net-float16-torch-eager", "pass")
    assert [vector.name for vector in cell.vectors] == ["v0", "v1", "v2"]


def test_a_generators_vectors_are_cast_and_not_kept(subject_of, dry_run, tmp_path, monkeypatch):
    monkeypatch.setattr("runparity._api.cases._MAX_KEPT_VECTORS", 1)
    (file := tmp_path / "lazy.py").write_text(LAZY)
    assert dry_run(f"{file}:net", "float16") == []
    subject = subject_of(f"{file}:net", dtype="float16")
    assert subject.vectors == []
    assert [vector.calls[0][0].dtype for (vector,) in subject.groups()] == [torch.float16] * 3


def test_an_archive_of_the_old_format_is_refused_with_the_cure(dry_run, tmp_path):
    with zipfile.ZipFile(file := tmp_path / "old.pt2", "w") as archive:
        archive.writestr("serialized_exported_program.json", "{}")
        archive.writestr("version", "8.2")
    with pytest.raises(UsageError, match="export and save it again"):
        dry_run(file, "native")


@pytest.mark.slow
def test_a_failure_is_rerun_explained_and_reduced_from_the_run(models, tmp_path):
    arguments = ["--runner", f"{FAULTY}:OffByOne", "--out", "my run", "-n", "2"]
    status, said = runparity("check", f"{models}:net", *arguments, cwd=tmp_path)
    assert status == 1, said
    run = load_run(tmp_path / "my run")
    status, said = runparity(*shlex.split(run.command(run.cells[0]))[1:], cwd=tmp_path)
    assert (status, "off-by-one is wrong" in said) == (1, True), said
    _, said = runparity("explain", "my run", cwd=tmp_path)
    assert "aten.linear" in said
    _, said = runparity("reduce", "my run", "--out", "small.py", cwd=tmp_path)
    assert "embedding" not in (tmp_path / "small.py").read_text(), said


@pytest.mark.slow
def test_an_interrupted_check_is_resumed_as_any_run(models, tmp_path):
    arguments = ["--dtype", "native,bf16", "--runner", "torch-eager", "--time-budget", "0.001"]
    status, said = runparity("check", f"{models}:net", *arguments, cwd=tmp_path)
    assert status == 3, said
    status, said = runparity("run", "--resume", cwd=tmp_path)
    assert (status, "Both match PyTorch" in said) == (0, True), said


def test_a_checked_program_leaves_a_run_that_names_its_case(tmp_path, monkeypatch):
    program = torch.export.export(torch.nn.Linear(4, 3), (torch.ones(2, 4),))
    torch.export.save(program, tmp_path / "linear.pt2")
    np.save(tmp_path / "x.npy", np.ones((2, 4), "float32"))
    (tmp_path / "known.toml").write_text(STALE)
    arguments = ["--inputs", "x.npy", "--dtype", "fp16", "--runner", "torch-eager"]
    status, said = runparity(
        "check", "linear.pt2", *arguments, "--baseline=known.toml", cwd=tmp_path
    )
    assert status == 0, said
    (folder,) = tmp_path.glob("runs/*")
    run = load_run(folder)
    (cell,) = run.cells
    assert (cell.id, cell.status) == ("check/linear-float16-torch-eager", "pass")
    assert [vector.name for vector in cell.vectors] == ["x"]
    assert run.selection["cell_timeout"] == 1800
    assert not run.stale_baseline_entries
    assert not declares_cases(folder / "check.py")
    monkeypatch.chdir(tmp_path)
    target = find_target(str(folder), "", RunOptions())
    assert Subject(target.job, 300).inputs_digest == cell.inputs_digest

"""`runparity bisect --git-step` with real git, on a toolchain whose version never changes."""

import re
import subprocess
import sys

import pytest

from harness import runparity
from runparity import Run

RIGHT, WRONG = "def compile():\n    return 1\n", "def compile():\n    return 2\n"
BROKEN, OTHER_FAILURE = "def compile(:\n", "def compile():\n    raise OSError\n"
HISTORY = [RIGHT, OTHER_FAILURE, RIGHT, BROKEN, RIGHT, WRONG, WRONG, WRONG]
RUNNER = """
import sys
from pathlib import Path
sys.path[:0] = [{data!r}, str(Path(__file__).parent / "repository")]
sys.dont_write_bytecode = True
from toy_runner import Undeclared

class Built(Undeclared):
    packages = ["packaging"]  # Its wheel never changes, so its artifacts would be cached.
"""


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = ["git", *identity, "-c", "commit.gpgsign=false", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def runner(tmp_path, monkeypatch, toy_cases):
    """The current folder is a repository in which commit 5 is the first bad one."""
    repository = tmp_path / "repository"
    repository.mkdir()
    monkeypatch.chdir(repository)
    git("init")
    for number, code in enumerate(HISTORY):
        (repository / "toyrt.py").write_text(code)
        git("add", "toyrt.py")
        git("commit", "--allow-empty", "-m", f"commit {number}")
        git("tag", f"c{number}")
    (tmp_path / "built.py").write_text(RUNNER.format(data=toy_cases.rpartition("/")[0]))
    return f"{tmp_path / 'built.py'}:Built"


def test_the_status_at_each_commit(bisect, runner):
    def status(commit, *arguments):
        git("checkout", f"c{commit}")
        return bisect("--git-step", "--runner", runner, "--repeat", 1, *arguments).exit_code

    assert [status(commit) for commit in range(6)] == [0, 125, 0, 125, 0, 1]
    assert [status(commit, "--symptom", "error") for commit in (0, 1, 5)] == [0, 1, 125]
    assert [status(commit, "--find-fix") for commit in (0, 1, 5)] == [1, 125, 0]


def test_the_failure_to_follow_may_be_that_of_a_release(bisect, runner, toy_cases, tmp_path):
    cell = {"id": "toy_cases/add_one-native-built@1.0", "case": "add_one", "dtype": "native"}
    cell |= {"runner": "built@1.0", "environment": "e1", "source": toy_cases}
    cell |= {"status": "mismatch", "kind": "values", "stage": "compare"}
    run = Run(environments={"e1": {"selector": f"{runner}@1.0"}}, cells=[cell])
    (tmp_path / "results.json").write_text(run.model_dump_json())
    assert bisect("--git-step", "--repeat", 1, source=tmp_path).exit_code == 1


def test_cases_that_do_not_import_at_this_commit(bisect, tmp_path):
    (tmp_path / "cases.py").write_text("import toolchain_that_did_not_build\n")
    done = bisect("--git-step", "--runner", "torch-eager", source=tmp_path / "cases.py")
    assert done.exit_code == 125
    assert "toolchain_that_did_not_build" in done.stdout


@pytest.mark.parametrize(
    "arguments",
    [
        ["--runner", "no-such-runner"],
        ["--runner", "torch-eager", "--case", "absent"],
        ["--runner", "torch-eager", "--no-such-option"],
        ["--runner", "torch-eager", "--good", "1.0"],
        ["--runner", "torch-eager", "--symptom", "pass"],
        ["--runner", "torch-eager@2.13.0"],
    ],
)
def test_a_wrong_call_stops_git_and_blames_no_commit(bisect, arguments):
    done = bisect("--git-step", *arguments)
    assert done.exit_code == 128
    assert "Error: " in done.stderr


@pytest.mark.slow
def test_git_bisect_run_follows_the_failure_of_a_stored_run(runner, toy_cases, tmp_path):
    cell = ["-k", "add_one", "--runner", runner]
    assert runparity("run", toy_cases, *cell, "--out", "red", cwd=tmp_path)[0] == 1
    git("bisect", "start", "c7", "c0")
    step = [sys.executable, "-m", "runparity", "bisect", "--git-step", tmp_path / "red"]
    output = git("bisect", "run", *step)
    assert re.search(r"(\w+) is the first bad commit", output)[1] == git("rev-parse", "c5").strip()
    assert "cannot tell: error (SyntaxError)" in output

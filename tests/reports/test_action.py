"""The shell steps of action.yml, run as GitHub runs them, and the workflows' scripts."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from harness import ROOT, SCRIPTED, write_suite
from made_runs import cell, run, saved

STEPS = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
NIGHT = "Run, and compare with the last run"


def step(name, folder, arguments, **environment):
    given = {"runner.temp": str(folder), "inputs.name": "mine", "inputs.arguments": arguments}
    (found,) = [each for each in STEPS if each["name"] == name]
    for key, value in found["env"].items():
        environment[key] = re.sub(r"\$\{\{ (\S+) }}", lambda match: given[match[1]], value)
    environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    command = ["bash", "-eo", "pipefail", "-c", found["run"]]
    return subprocess.run(
        command, env={**os.environ, **environment}, cwd=folder, capture_output=True, text=True
    )


def test_the_action_compares_with_the_last_night(tmp_path):
    write_suite(tmp_path / "ann's_cases.py", fine="nothing")
    saved(
        run(cell("gone", runner="scripted")), tmp_path / "runparity/mine/history/pinned/2000-01-01"
    )
    done = step(NIGHT, tmp_path, f"ann's_cases.py --runner {SCRIPTED}")
    assert (done.returncode, "1 cell: 1 passed" in done.stdout) == (1, True), done
    done = step("Write the job's summary", tmp_path, "", GITHUB_STEP_SUMMARY="summary.md")
    assert done.returncode == 0
    assert "1 lost" in (tmp_path / "summary.md").read_text()
    assert len(list(tmp_path.glob("runparity/mine/history/pinned/*"))) == 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("ann's.py bob's.py --runner a", ["ann's.py", "bob's.py", "--runner", "a"]),
        ("'ann's cases.py' \"james' cases.py\" -x", ["ann's cases.py", "james' cases.py", "-x"]),
        ("my\\ cases.py \\\n -k 'a or b'\n-n 2\n", ["my cases.py", "-k", "a or b", "-n", "2"]),
        ("$(true) `true` *.py ; #1", ["$(true)", "`true`", "*.py", ";", "#1"]),
        (" ", ["smoke"]),
    ],
)
def test_the_arguments_arrive_whole(tmp_path, arguments, words):
    (tmp_path / "runparity.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    done = step(NIGHT, tmp_path, arguments, PYTHONPATH=str(tmp_path))
    assert json.loads(done.stdout) == ["nightly", *words]


def test_an_open_quote_is_refused(tmp_path):
    done = step(NIGHT, tmp_path, "'my cases.py --runner a")
    assert (done.returncode, "quote that is not closed" in done.stdout) == (2, True)


def test_no_expression_is_pasted_into_a_script():
    files = [*ROOT.glob(".github/workflows/*.yml"), ROOT / "examples/workflow.yml"]
    jobs = [job for file in files for job in yaml.safe_load(file.read_text())["jobs"].values()]
    steps = [*STEPS, *(each for job in jobs for each in job["steps"])]
    assert [each["run"] for each in steps if "${{" in each.get("run", "")] == []

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from harness import ROOT, SCRIPTED, write_suite
from made_runs import cell, contents, run, saved

BIN = Path(sys.executable).parent


@pytest.fixture
def report(tmp_path):
    def invoke(earlier, *parts):
        for day, night in enumerate(earlier, 1):
            saved(night, tmp_path / f"history/newest/2000-01-0{day}")
        for number, part in enumerate(parts):
            saved(part, tmp_path / f"parts/newest/{number}")
        command = [sys.executable, "-m", "runparity", "nightly", "--report", "--keep", "2"]
        command += ["--bisect-seconds", "0"]
        environment = {**os.environ, "NIGHTLY_DIR": str(tmp_path)}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return invoke


def test_a_regression_fails_the_night_which_is_still_published(report, tmp_path):
    good = run(cell("add[a]"), cell("add[b]"))
    parts = (run(cell(case, "mismatch"), version="1.1") for case in ("add[a]", "add[b]"))
    result = report([good, good], *parts)
    assert (result.returncode, result.stderr) == (1, "")
    assert "2 regressions" in (tmp_path / "site/newest/index.html").read_text()
    assert (tmp_path / "site/newest/bisect.txt").read_text().count("--good 1.0 --bad 1.1") == 1
    assert not (tmp_path / "history/newest/2000-01-01").exists()
    assert not (tmp_path / "parts/newest").exists()


@pytest.mark.parametrize(("last_night", "exit_code"), [("error", 0), ("skipped", 1)])
def test_an_unexpected_failure_is_news_once(report, last_night, exit_code):
    result = report([run(cell(status=last_night))], run(cell(status="error")))
    assert (result.returncode, result.stderr) == (exit_code, "")


@pytest.mark.parametrize(("last_night", "exit_code"), [("inconclusive", 0), ("skipped", 1)])
def test_an_inconclusive_cell_is_news_once(report, last_night, exit_code):
    result = report([run(cell(status=last_night))], run(cell(status="inconclusive")))
    assert (result.returncode, result.stderr) == (exit_code, "")


def test_other_peoples_files_outlive_the_night(report, tmp_path):
    mine = ["site/about.html", "parts/newest/notes.txt"]
    for name in mine:
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("mine")
    mine.append("history/newest/2000-01-00/notes.txt")
    (saved(run(cell()), tmp_path / "history/newest/2000-01-00") / "notes.txt").write_text("mine")
    assert report([run(cell())], run(cell())).returncode == 0
    assert not (tmp_path / "history/newest/2000-01-00/results.json").exists()
    assert [(tmp_path / name).read_text() for name in mine] == ["mine"] * 3


def test_another_site_is_refused_before_any_work(report, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/index.html").write_text("mine")
    result = report([], run(cell()))
    assert result.returncode == 2
    assert "index.html is not runparity's" in result.stderr
    assert sorted(contents(tmp_path)) == ["parts/newest/0/results.json", "site/index.html"]


def test_the_action_compares_with_the_last_night(tmp_path):
    write_suite(tmp_path / "my cases.py", fine="nothing")
    steps = {
        s["name"]: s for s in yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
    }
    given = {
        "runner.temp": str(tmp_path),
        "inputs.name": "mine",
        "inputs.arguments": f"'my cases.py' --runner {SCRIPTED}",
    }

    def step(name):
        own = {
            key: re.sub(r"\$\{\{ (\S+) }}", lambda found: given[found[1]], value)
            for key, value in steps[name]["env"].items()
        }
        own |= {"GITHUB_STEP_SUMMARY": "summary.md", "PATH": f"{BIN}:{os.environ['PATH']}"}
        command = ["bash", "-eo", "pipefail", "-c", steps[name]["run"]]
        return subprocess.run(command, env={**os.environ, **own}, cwd=tmp_path).returncode

    saved(run(cell("gone")), tmp_path / "runparity/mine/history/pinned/2000-01-01")
    assert step("Run, and compare with the last run") == 1
    assert step("Write the job's summary") == 0
    assert "1 lost" in (tmp_path / "summary.md").read_text()
    assert len(list(tmp_path.glob("runparity/mine/history/pinned/*"))) == 2

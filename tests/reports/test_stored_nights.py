"""Two nights that the release of format 1 stored: all passed, and then `rectified` regressed."""

import json
import shutil
from pathlib import Path

from harness import runparity
from made_runs import contents

STORED = Path(__file__).parent / "data/nightly-format-1"
NIGHT = ("nightly", "cases.py", "--runner", "npu.py:Npu", "--out", "nightly")


def test_the_next_night_continues_a_stored_history(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    stored = contents(tmp_path / "nightly/history")
    status, output = runparity(*NIGHT, cwd=tmp_path)
    assert status == 0, output
    assert contents(tmp_path / "nightly/history").items() > stored.items()
    site = tmp_path / "nightly/site/pinned"
    history = json.loads((site / "history.json").read_text())
    assert [run["changes"] for run in history["runs"]] == [{}, {"regression": 1}, {"fix": 1}]
    names = [run["name"] for run in history["runs"]]
    (spell,) = history["cells"]
    assert [spell["last_good"], spell["first_bad"], spell["fixed_in"]] == names
    assert all((site / "runs" / name / "matrix.html").is_file() for name in names)

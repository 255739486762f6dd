"""Failures that no catalogue has are grouped by evidence."""

import json
import os
import subprocess
import sys

import pytest

from harness import ROOT, runparity
from made_runs import cli

RUNNER = f"--runner={ROOT}/benchmarks/defects/planted.py:Planted"
CASES = """
import torch
from runparity import Case, Rng, Vector, case

X = Rng(0).normal(4, 8)
NAN = X.masked_fill(X > 1, torch.nan)
FUNCTIONS = {
    "a": lambda x: torch.add(x, x, alpha=3),
    "b": lambda x: torch.sub(x, x, alpha=2),
    "c": lambda x: x + x,
    "d": lambda x: (x + x).sin(),
    "e": lambda x: x.clamp(-1, 1),
}
SUMS = {"f": torch.sum, "g": torch.mean}


@case(params={name: {"name": name} for name in FUNCTIONS})
def small(name):
    return Case(FUNCTIONS[name], [Vector("ordinary", X), Vector("nan", NAN, category="special")])


@case(params={name: {"name": name} for name in SUMS}, dtypes=["float16", "float32"])
def long(name, dtype):
    return (lambda x: SUMS[name](x, 1)), (Rng(0).uniform(2, 6000, low=0.5, high=1, dtype=dtype),)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    (folder / "mine.py").write_text(CASES)
    status, said = runparity("run", "mine.py", RUNNER, "--out=out", cwd=folder)
    assert (status, "defect: `alpha` is ignored, in add, sub (uncatalogued)" in said) == (
        1,
        True,
    ), said
    return folder


def test_cells_go_together_by_their_cause(folder):
    found = json.loads(cli("defects", folder / "out", "--json").output)["defects"]
    groups = {"".join(sorted(cell.split("[")[1][0] for cell in d["cells"])): d for d in found}
    assert groups.keys() == {"ab", "cd", "e", "fg"}
    assert groups["cd"]["guessed"] == ["mine/small[d]-native-planted"]
    assert [groups[name]["severity"] for name in ("ab", "cd", "fg")] == [
        "wrong",
        "edge",
        "precision",
    ]


def test_a_script_and_a_report_are_written_and_never_replaced(folder):
    command = ["defects", "out", "-k", "alpha", "--write=drafts"]
    status, said = runparity(*command, cwd=folder)
    assert status == 0, said
    report, script = sorted((folder / "drafts").iterdir())
    assert script.read_text().strip() in report.read_text()
    assert "Its values are drawn at random." in report.read_text()
    assert "mine" not in report.read_text()
    place = f"{ROOT}/benchmarks/defects"
    done = subprocess.run(
        [sys.executable, script], capture_output=True, env={**os.environ, "PYTHONPATH": place}
    )
    assert (done.returncode, b"The defect is there" in done.stderr) == (1, True)
    report.write_text("my own words")
    assert "is there already" in runparity(*command, cwd=folder)[1]
    assert report.read_text() == "my own words"

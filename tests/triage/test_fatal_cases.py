"""A segfault in a case's own code ends in words, and not in status 139."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from runparity._cli.main import main
from runparity._graph.shrinking import smaller_shapes
from runparity._setup.options import RunOptions
from runparity._triage.inquiry import open_inquiry
from runparity._triage.target import find_target
from runparity._workers import guard

CASES = Path(__file__).parent / "data/fatal.py"
CELL = [str(CASES), "-k", "segfault", "--runner", "torch-eager"]
OUTLINE = f"""
name = "fatal"
version = 1
families = [{{name = "Tests", suite = "{CASES}", cases = ["segfault"]}}]
"""


@pytest.fixture(autouse=True)
def _nothing_is_known_to_be_fatal(monkeypatch):
    monkeypatch.setattr(guard, "_fatal", {})


@pytest.mark.parametrize(
    ("words", "status", "verdict"),
    [
        (["explain", *CELL], 2, "is invalid"),
        (["bisect", "--git-step", *CELL], 125, "cannot tell: invalid"),
        (["profile", "freeze", "fatal.toml"], 2, "cannot be frozen"),
    ],
    ids=["explain", "bisect", "freeze"],
)
def test_a_segfault_is_put_down_to_the_case(words, status, verdict, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("fatal.toml").write_text(OUTLINE)
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == status, result.output
    assert verdict in result.output
    assert "SIGSEGV" in result.output
    assert "Traceback" not in result.output


def test_a_fatal_variation_is_not_held_against_the_case():
    target = find_target(str(CASES), "only_when_smaller", RunOptions(runner=["torch-eager"]))

    def work():
        with open_inquiry(target) as inquiry:
            whole = inquiry.forms[-1]
            return inquiry.runs(next(smaller_shapes(whole, []))), inquiry.runs(whole)

    assert guard.guarded(work) == (False, True)

"""A warm run executes each cell of a shipped suite, and judges it again only if its bits differ."""

from harness import cells_by_case, finish, start

RUNNER = """
import os, torch, runparity
from pathlib import Path

class Counting(runparity.Runner):
    name, packs = "counting", True

    def cache_key(self):
        return {}

    def compile(self, program, folder):
        torch.export.save(program, folder / "m.pt2")

    def load(self, folder):
        module, here = torch.export.load(folder / "m.pt2").module(), Path(__file__).parent

        def call(*inputs):
            with (here / "calls").open("a") as calls:
                calls.write(".")
            return [y + (here / "broken").exists() for y in module(*inputs)]

        return call
"""
SPY = """
import runparity._engine.subject as subject

def refuse(*_):
    raise RuntimeError("a row was built")

subject.Subject.__init__ = refuse
from runparity._cli.main import main
main()
"""


def test_a_warm_run_builds_no_row_and_still_sees_a_runtime_that_has_gone_wrong(tmp_path):
    (tmp_path / "own.py").write_text(RUNNER)
    (tmp_path / "spy.py").write_text(SPY)
    rows = ["ops", "--case=tanh", "--case=sin", "--case=abs", "--dtype=float32"]
    command = ["run", *rows, "--runner=own.py:Counting", "--out=out", "--overwrite"]

    def run(program):
        (tmp_path / "calls").write_text("")
        status, said = finish(start(program, *command, cwd=tmp_path))
        cells = cells_by_case(tmp_path / "out")
        assert len(cells) == 3, said
        return status, {name: cell.vectors for name, cell in cells.items()}

    cold = run("runparity")
    assert cold[0] == 0
    assert run("spy") == cold
    assert (tmp_path / "calls").read_text()
    (tmp_path / "broken").touch()
    status, vectors = run("runparity")
    assert status == 1
    assert all(own[0].status == "mismatch" for own in vectors.values())

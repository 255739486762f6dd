"""Baselines of formats 1 and 2."""

import shutil
from pathlib import Path

import pytest

from made_baselines import HARDWARE, accept, cell_of, raised, run_of, verdict, wrong
from runparity import load_run
from runparity._runs.baselines.accept import Acceptance
from runparity._runs.baselines.baseline import Baseline, Scope, read_baselines
from runparity._runs.baselines.reading import parse_baseline

DATA = Path(__file__).parent / "data"
UNSTABLE = 'a = {status = "mismatch", unstable = true}'
ERROR = '"*" = {status = "error", stage = "compile"}'
SLIGHT = "expected 1, got 1.001 at [0] (error 0.001, allowed 1e-07); 1 of 4 wrong"
NAN = wrong(kind="special-values", max_finite_error=0, non_finite_errors=2)


def old(vector, reason):
    return f'[[failure]]\ncell = "s/f-float16-npu"\nreason = "{reason}"\nvectors.{vector}\n'


def marks(run, path):
    baseline = Baseline(read_baselines([path]), [Scope(c.suite, c.runner) for c in run.cells])
    for cell in run.cells:
        baseline.mark(cell, HARDWARE, every_vector_ran=True)
    return {cell.baseline for cell in run.cells if cell.failed}


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_accept_rewrites_a_released_file_and_loses_nothing(tmp_path, name):
    path, run = (
        Path(shutil.copy(DATA / name / "baseline.toml", tmp_path)),
        load_run(DATA / name / "run"),
    )
    text = path.read_text()
    assert accept(run_of(), path).files == [path]
    before, after = parse_baseline(text, path), parse_baseline(path.read_text(), path)
    assert (after.format, after.solo, marks(run, path)) == (3, before.solo, {"known"})
    assert {e.cell: e.group for e in after.failures} == {e.cell: e.group for e in before.failures}
    accept(run, path)
    assert marks(run, path) == {"known"}
    assert not accept(run, path).files
    for line in text.splitlines():
        assert line.partition("# ")[2] in path.read_text()


@pytest.mark.parametrize(
    ("vector", "reason", "now", "expected"),
    [
        (ERROR, "KeyError: 'k'", raised("KeyError: 'k'"), "known"),
        (ERROR, "KeyError: 'k'", raised("OSError: no linker"), "changed"),
        (ERROR, "see our bug 12", raised("OSError: no linker"), "known"),
        (ERROR, "OSError: cc failed:", raised("OSError: cc failed:\nno linker is there"), "known"),
        (
            ERROR,
            ("OSError: " + "cc " * 49 + "aten.sort"),
            raised("OSError: " + "cc " * 49 + "aten.sorted " + "log " * 99),
            "known",
        ),
        (UNSTABLE, SLIGHT, wrong(max_abs_error=0.003), "known"),
        (UNSTABLE, SLIGHT, wrong(max_abs_error=0.3), "changed"),
        (UNSTABLE, SLIGHT, NAN, "changed"),
        (UNSTABLE, "it varies", wrong(max_abs_error=0.3), "known"),
        (UNSTABLE, "it varies", NAN, "changed"),
        (UNSTABLE, "expected 0.7, got 2.0e+18 at [0]; 70 of 70 wrong", NAN, "known"),
        ('"*" = {unstable = true}', "the worker died of SIGSEGV.", NAN, "known"),
    ],
)
def test_what_an_old_entry_excuses(vector, reason, now, expected):
    assert verdict(old(vector, reason), cell_of(now)) == expected


@pytest.mark.parametrize(("reason", "is_kept"), [("no lowering", False), ("our bug 12", True)])
def test_accept_fills_in_the_message(tmp_path, reason, is_kept):
    (path := tmp_path / "k.toml").write_text(old(ERROR.replace("error", "unsupported"), reason))
    same, other = (cell_of(raised(m, "unsupported")) for m in ("no lowering", "too many axes"))
    assert accept(run_of(same), path).updated
    assert [verdict(path.read_text(), cell) for cell in (same, other)] == ["known", "changed"]
    assert ("reason" in path.read_text()) == is_kept


def test_accept_measures_an_unstable_entry(tmp_path):
    (path := tmp_path / "k.toml").write_text(old(UNSTABLE, "it varies"))
    cell = cell_of(wrong())
    assert Acceptance(run_of(cell), path).lacking_figures() == {cell.id}
    accept(run_of(cell), path, {cell.id: [cell_of(wrong(max_abs_error=0.02))]})
    assert "unstable mismatch, error 0.02, wrong 2" in path.read_text()
    assert not Acceptance(run_of(cell), path).lacking_figures()

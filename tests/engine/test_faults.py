"""Nothing that a toolchain does takes a run down."""

import psutil
import pytest

from engine.data.scripts import scripted
from harness import SCRIPTED, job_of, spec_of


@pytest.fixture
def diary(tmp_path):
    return tmp_path / "diary"


@pytest.fixture
def evaluator(make_engine, diary):
    def make(**settings):
        engine, spec = make_engine(cache_size=0, **settings), spec_of(SCRIPTED, diary=str(diary))
        return lambda fault: engine.evaluate(job_of(lambda: scripted(fault)), spec)

    return make


def pids(diary, event):
    lines = map(str.split, diary.read_text().splitlines())
    return [int(words[1]) for words in lines if words[0] == event]


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        ("compile_segfault", "crash", "SIGSEGV"),
        ("compile_exit", "crash", "exited with status 0"),
        ("compile_killed_tool", "crash", "SIGABRT"),
        ("compile_wrapped_tool", "crash", "SIGSEGV"),
        ("compile_raise", "error", "RuntimeError: it broke"),
        ("compile_refuse", "unsupported", "cannot lower"),
        ("compile_lose", "incomplete", "unplugged"),
    ],
)
def test_a_fault_costs_one_cell(evaluator, fault, status, words):
    evaluate = evaluator()
    cell = evaluate(fault).cell
    assert (cell.status, cell.stage) == (status, "compile")
    assert words in cell.message
    assert evaluate("nothing").cell.status == "pass"


def test_vectors_after_a_crash_still_run(evaluator):
    outcome = evaluator()("huge_segfault")
    assert [(v.status, v.stage) for v in outcome.cell.vectors] == [
        ("pass", "compare"),
        ("crash", "run"),
        ("pass", "compare"),
    ]
    assert outcome.cell.status == "crash"
    assert "last words" in outcome.log


def test_what_could_not_execute_is_no_pass(evaluator):
    assert evaluator()("huge_cannot").cell.status == "compiled"


def test_workers_are_long_lived(evaluator, diary):
    evaluate = evaluator()
    assert [evaluate("nothing").cell.status for _ in range(3)] == ["pass"] * 3
    assert len(set(pids(diary, "compile"))) == len(set(pids(diary, "load"))) == 1


def test_a_worker_that_leaks_is_replaced_between_cells(evaluator, diary):
    evaluate = evaluator()
    faults = ["nothing", "compile_leak", "nothing"]
    assert [evaluate(fault).cell.status for fault in faults] == ["pass"] * 3
    first, leaking, last = pids(diary, "compile")
    assert first == leaking != last


@pytest.mark.parametrize("when", ["compile", "huge"])
def test_a_crash_in_a_used_worker_is_confirmed_in_a_fresh_one(evaluator, when):
    evaluate = evaluator()
    evaluate(f"{when}_segfault_if_used")
    cell = evaluate(f"{when}_segfault_if_used").cell
    assert cell.status == "pass"
    assert "a fresh one did not" in cell.notes[0]
    assert evaluate(f"{when}_segfault").cell.status == "crash"


def test_a_dead_worker_leaves_no_child(evaluator, diary):
    assert "status 7" in evaluator()("compile_orphan").cell.message
    assert not any(map(psutil.pid_exists, pids(diary, "child")))


def test_a_hang_is_stopped(evaluator, diary):
    cell = evaluator(cell_timeout=0.5)("compile_hang").cell
    assert (cell.status, cell.stage) == ("timeout", "compile")
    assert "--cell-timeout" in cell.message
    assert not any(map(psutil.pid_exists, pids(diary, "hang") if diary.exists() else []))


def test_the_memory_cap_says_so(evaluator):
    cell = evaluator(memory_limit=2**30)("compile_hog").cell
    assert cell.status == "timeout"
    assert "memory cap" in cell.message


def test_a_flood_is_cut_and_keeps_its_end(evaluator):
    outcome = evaluator()("compile_flood")
    assert outcome.cell.status == "pass"
    assert len(outcome.log) < 300_000
    assert "the end\n" in outcome.log[-2000:]


def test_a_later_recipe_is_recorded(evaluator):
    cell = evaluator()("compile_refuse_first").cell
    assert (cell.status, cell.recipe, cell.retried) == ("pass", "second", True)
    assert cell.notes[0].startswith("recipe first ended as unsupported")


def test_a_spent_time_budget_is_no_verdict(make_engine):
    engine = make_engine()
    engine.stop_at = 0
    cell = engine.evaluate(job_of(lambda: scripted("compile_hang")), spec_of(SCRIPTED)).cell
    assert cell.status == "incomplete"


def test_repeats_keep_the_worst_and_mark_it_flaky(evaluator):
    evaluate = evaluator(repeat=3)
    unsteady, steady = evaluate("unsteady").cell, evaluate("nothing").cell
    assert (unsteady.status, unsteady.flaky) == ("mismatch", True)
    assert (steady.status, steady.flaky) == ("pass", False)

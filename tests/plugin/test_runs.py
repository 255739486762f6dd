"""`runparity run` and pytest, end to end."""

import shlex
import signal
import xml.etree.ElementTree as ET

import psutil
import pytest

from harness import (
    PACKING,
    SCRIPTED,
    cells_by_case,
    finish,
    runparity,
    start,
    wait_until,
    write_suite,
)
from runparity import load_run


def test_a_failure_is_explained_accepted_and_caught_when_it_grows(tmp_path):
    suite = write_suite(tmp_path / "mes cas é.py", good="compile_flood", bad="wrong")
    status, output = runparity("run", suite.name, "--runner", SCRIPTED, "--out", "a", cwd=tmp_path)
    assert status == 1, output
    assert "chatter" not in output
    for word in ("vector 'ordinary'", "index [", "expected", "actual", "error", "allowance"):
        assert word in output
    cells = cells_by_case(tmp_path / "a")
    assert cells["bad"].id == "mes cas é/bad-native-scripted"
    assert cells["bad"].ops == ["aten.add.Tensor"]
    assert "chatter" in (tmp_path / "a" / cells["good"].log).read_text()
    assert "bad" in (tmp_path / "a/matrix.md").read_text()

    before = (tmp_path / "a/results.json").read_bytes()
    again = runparity("run", suite, "--runner", SCRIPTED, "--out", "a", cwd=tmp_path)
    assert again[0] == 2
    assert "--overwrite" in again[1]
    assert (tmp_path / "a/results.json").read_bytes() == before

    assert runparity("accept", "a", cwd=tmp_path)[0] == 0
    rerun = shlex.split(output.partition("rerun: runparity")[2].partition("\n")[0])
    status, output = runparity(*rerun, cwd=tmp_path)
    assert (status, "1 cell: 0 passed, 1 failed as known" in output) == (0, True), output
    status, output = runparity(*rerun, cwd=tmp_path, SCRIPTED_FACTOR=5)
    assert (status, "the largest error grew" in output) == (1, True), output


def test_pytest_maps_the_statuses_and_remembers_failures(tmp_path):
    faults = {"good": "nothing", "bad": "wrong", "known": "compile_refuse"}
    write_suite(tmp_path / "mine.py", **faults, built="huge_cannot", lost="compile_lose")
    (tmp_path / "conftest.py").write_text("pytest_plugins = ['runparity.plugin']\n")
    own = write_suite(tmp_path / "test_own.py", beside_a_test="nothing")
    own.write_text(own.read_text() + "def test_own():\n    pass\n")
    (tmp_path / "known.toml").write_text(
        '[[failure]]\ncell = "mine/known-native-scripted"\n'
        'vectors."*" = { status = "unsupported", stage = "compile" }\n'
    )
    options = [f"--runner={SCRIPTED}", "--baseline=known.toml"]
    status, output = finish(start("pytest", *options, "--junitxml=j.xml", cwd=tmp_path))
    assert status == 1
    assert "1 failed, 3 passed, 1 skipped, 1 xfailed, 1 error" in output
    assert "Traceback" not in output
    names = [case.get("name") for case in ET.parse(tmp_path / "j.xml").iter("testcase")]
    assert "mine/bad-native-scripted" in names

    status, output = finish(start("pytest", *options, "--lf", "-x", "--out=b", cwd=tmp_path))
    statuses = {name: cell.status for name, cell in cells_by_case(tmp_path / "b").items()}
    assert statuses == {"bad": "mismatch", "lost": "incomplete"}, output


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_is_readable_and_resumes(tmp_path, blow):
    write_suite(tmp_path / "mine.py", first="nothing", stuck="compile_hang", last="nothing")
    diary = tmp_path / "diary"
    arguments = ["run", "mine.py", "--runner", SCRIPTED, "--out", "a"]
    process = start("runparity", *arguments, cwd=tmp_path, SCRIPTED_DIARY=diary)
    wait_until(
        lambda: process.poll() is not None or (diary.exists() and "hang" in diary.read_text())
    )
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(blow)
    assert finish(process)[0] == (-blow if blow == signal.SIGKILL else 3)
    wait_until(lambda: not any(map(_is_running, family)))
    statuses = [cell.status for cell in load_run(tmp_path / "a").cells]
    assert statuses == ["pass", "incomplete", "incomplete"]
    if blow == signal.SIGKILL:
        diary.unlink()
        cured = {"SCRIPTED_DIARY": diary, "SCRIPTED_CURED": 1}
        resume = ["run", "--resume", "--out", "a", "--no-cache"]
        assert runparity(*resume, cwd=tmp_path, **cured)[0] == 0
        assert diary.read_text().count("compile") == 2
        assert [cell.status for cell in load_run(tmp_path / "a").cells] == ["pass"] * 3
        assert runparity(*arguments, "--resume", cwd=tmp_path)[0] == 0


def test_the_time_budget_stops_a_run_in_good_order(tmp_path):
    write_suite(tmp_path / "mine.py", stuck="compile_hang", last="nothing")
    arguments = ["mine.py", "--runner", SCRIPTED, "--out", "a", "--time-budget", 0.01]
    status, output = runparity("run", *arguments, cwd=tmp_path)
    assert (status, "--resume" in output) == (3, True)
    assert all("time budget" in cell.message for cell in load_run(tmp_path / "a").cells)


def test_a_known_hang_gets_a_short_deadline_in_its_own_release(tmp_path):
    write_suite(tmp_path / "mine.py", stuck="compile_hang")
    (tmp_path / "known.toml").write_text(
        f'[[failure]]\ncell = "mine/stuck-native-scripted"\nseen_with = "{pytest.__version__}"\n'
        'reason = "the deadline"\nvectors."*" = {status = "timeout", stage = "compile"}\n'
    )
    arguments = ["run", "mine.py", "--runner", PACKING, "--baseline", "known.toml", "--out"]
    assert runparity(*arguments, "a", cwd=tmp_path)[0] == 0
    assert "known to hang" in cells_by_case(tmp_path / "a")["stuck"].notes[-1]
    assert "Fixed" in runparity(*arguments, "b", cwd=tmp_path, SCRIPTED_CURED=1)[1]


def test_packing_changes_no_verdict(tmp_path):
    plain = {f"plain{index}": "nothing" for index in range(3)}
    faults = {"bad": "wrong", "shy": "wrong_in_pack", "later": "compile_refuse_first"}
    write_suite(tmp_path / "mine.py", **plain, **faults, unselected="compile_segfault")
    arguments = ["mine.py", "--runner", PACKING, "--out", "a", "-k", "not unselected"]
    assert runparity("run", *arguments, cwd=tmp_path)[0] == 1
    cells = cells_by_case(tmp_path / "a")
    assert {name: (cells[name].status, cells[name].packed) for name in faults} == {
        "bad": ("mismatch", False),
        "shy": ("pass", False),
        "later": ("pass", False),
    }
    assert sorted(cells[name].packed for name in plain) == [False, True, True]
    assert sum("rechecked alone" in " ".join(cells[name].notes) for name in plain) == 1


def test_a_pack_confirms_only_the_very_mismatch_that_the_baseline_has(tmp_path):
    faults = {f"bad{index}": "wrong" for index in range(3)}
    write_suite(tmp_path / "mine.py", **faults, shy="wrong_alone", good="nothing")
    arguments = ["run", "mine.py", "--runner", PACKING, "--out"]
    assert runparity(*arguments, "a", "--solo", cwd=tmp_path)[0] == 1
    assert runparity("accept", "a", cwd=tmp_path)[0] == 0
    assert runparity(*arguments, "b", cwd=tmp_path)[0] == 0
    assert runparity(*arguments, "c", cwd=tmp_path, SCRIPTED_FACTOR=1.02)[0] == 0
    same, moved = cells_by_case(tmp_path / "b"), cells_by_case(tmp_path / "c")
    # One packed cell is also checked alone.
    assert sum(same[name].packed for name in faults) >= 2
    assert (same["shy"].status, same["shy"].packed) == ("mismatch", False)
    assert not any(moved[name].packed for name in faults)


def _is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_workers_that_cannot_fork_are_replaced_after_a_fault(tmp_path):
    suite = write_suite(tmp_path / "cases.py", a="compile_segfault", b="wrong")
    arguments = ["run", suite, "--runner", SCRIPTED, "--out=out"]
    status, output = runparity(*arguments, cwd=tmp_path, RUNPARITY_NO_FORK=1)
    statuses = [cell.status for cell in cells_by_case(tmp_path / "out").values()]
    assert (status, statuses) == (1, ["crash", "mismatch"]), output

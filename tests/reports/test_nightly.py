import json
import shlex
import shutil
import signal
from pathlib import Path

import psutil
import pytest

from harness import SCRIPTED, finish, runparity, start, wait_until, write_suite
from made_runs import cell, cli, contents, run, saved
from runparity._api.records import Shard
from runparity._nightly import bisections, closing, size

PROJECT = Path(__file__).parent / "data/nightly-format-1"


@pytest.fixture
def report(tmp_path):
    def invoke(earlier, *parts, options=()):
        for day, night in enumerate(earlier, 1):
            saved(night, tmp_path / f"history/newest/2000-01-0{day}")
        for number, part in enumerate(parts):
            saved(part, tmp_path / f"parts/newest/{number}")
        usual = ("--report", "--keep=2", "--bisect-seconds=0", "--out", tmp_path)
        return cli("nightly", *usual, *options)

    return invoke


def test_a_regression_fails_the_night_which_is_still_published(report, tmp_path):
    good = run(cell("add[a]"), cell("add[b]"))
    parts = (run(cell(case, "mismatch"), version="1.1") for case in ("add[a]", "add[b]"))
    result = report([good, good], *parts)
    assert (result.exit_code, result.stderr) == (1, "")
    assert "2 regressions" in (tmp_path / "site/newest/index.html").read_text()
    assert (tmp_path / "site/newest/bisect.txt").read_text().count("--good 1.0 --bad 1.1") == 1
    assert not (tmp_path / "history/newest/2000-01-01").exists()
    assert not (tmp_path / "parts/newest").exists()


@pytest.mark.parametrize(
    ("tonight", "status"),
    [
        (run(cell("a"), cell("b", "error")), 1),
        (run(cell("a"), cell("b", "inconclusive")), 3),
        (run(cell("a"), cell("b"), shard=Shard(index=1, count=2, plan="p")), 3),
        (run(cell("a"), cell("b"), started="2026-01-01T00:00:00+00:00"), 3),
        (run(cell("a"), cell("b", "error", baseline="known")), 0),
    ],
    ids=["unexpected", "inconclusive", "missing shard", "killed part", "known"],
)
def test_running_a_night_again_does_not_change_its_status(report, tonight, status):
    assert report([run(cell("a"), cell("b"))], tonight).exit_code == status
    assert report([], tonight).exit_code == status


@pytest.mark.parametrize("left", [[], [cell(status="skipped", runner="gpu", message="no driver")]])
def test_a_runner_is_missing_until_it_returns(report, tmp_path, left):
    both = run(cell(), cell(runner="gpu"))
    assert report([], both).exit_code == 0
    for _ in range(3):  # Until no night that is kept has a result of it.
        result = report([], run(cell(), *left))
        assert (result.exit_code, "1 missing runner" in result.output) == (3, True)
        assert "incomplete" in (tmp_path / "site/newest/latest/badge.svg").read_text()
        assert "--retire gpu" in (tmp_path / "site/newest/latest/matrix.md").read_text()
    assert report([], both).exit_code == 0


def test_a_runner_is_retired_once(report):
    both = run(cell(), cell(runner="gpu"))
    assert report([both], run(cell()), options=["--retire=gpu"]).exit_code == 0
    assert report([], run(cell())).exit_code == 0


def test_a_runner_that_was_never_installed_is_not_missing(report):
    night = run(cell(), cell(status="skipped", runner="gpu"))
    assert report([night], night).exit_code == 0


def test_a_lost_cell_fails_the_night(report):
    result = report([run(cell("a"), cell("b"))], run(cell("a")))
    assert (result.exit_code, "fails: 1 lost cell" in result.output) == (1, True)


def test_what_is_new_comes_first(report, tmp_path):
    old = [cell(f"old{number}", "error") for number in range(12)]
    tonight = run(*old, cell("mended"), cell("fresh", "error"))
    output = report([run(*old, cell("mended", "error"))], tonight).output
    assert output.index("ops/fresh-float32-npu: error") < output.index("ops/old")
    summary = (tmp_path / "site/newest/latest/matrix.md").read_text()
    assert summary.index("ops/fresh") < summary.index("ops/mended") < summary.index("ops/old")


def test_a_night_that_was_merged_and_not_judged_hides_no_news(report, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(closing, "bisections", interrupt)
        assert report([run(cell())], run(cell(status="error"))).exit_code == 3
    result = report([])
    assert (result.exit_code, "Regressions (1)" in result.output) == (1, True)


def test_a_large_site_shortens_its_oldest_pages_and_keeps_the_history(
    report, tmp_path, monkeypatch
):
    def whole_pages():
        pages = sorted(tmp_path.glob("site/newest/runs/*/matrix.html"))
        return ["is left out, to keep" not in page.read_text() for page in pages]

    def site_bytes():
        return sum(map(len, contents(tmp_path / "site/newest").values()))

    night, keep = run(cell()), ["--keep=9"]
    report([night] * 2, night, options=keep)
    stored = contents(tmp_path / "history")
    assert whole_pages() == [True] * 3
    monkeypatch.setattr(size, "MOST_BYTES", site_bytes() - 50_000)
    for shortened in (2, 3):
        assert report([], night, options=keep).exit_code == 0
        assert site_bytes() <= size.MOST_BYTES
        assert whole_pages() == [False] * shortened + [True] * 2
    assert contents(tmp_path / "history").items() > stored.items()
    assert len(json.loads((tmp_path / "site/newest/history.json").read_text())["runs"]) == 5


def test_the_site_names_no_host_and_no_absolute_path(report, tmp_path, monkeypatch):
    def night(status, version):
        said = "on build-7, /home/ann/work/kernel.cc broke" if status == "error" else ""
        one = cell(status=status, source="/home/ann/work/cases.py", message=said)
        machine = {"host": "build-7", "selector": "/home/ann/work/npu.py:Npu"}
        return run(one, version=version, environment=machine)

    monkeypatch.setattr(bisections, "_output_within", lambda *_: "No 1.0.1 for build-7.\n")
    report([night("pass", "1.0")], night("error", "1.1"))
    site = contents(tmp_path / "site")
    assert b"--good 1.0 --bad 1.1\nNo 1.0.1 for " in site["newest/bisect.txt"]
    for private in (b"/home/ann", b"build-7", bytes(tmp_path)):
        assert [name for name, content in site.items() if private in content] == []


def test_other_peoples_files_outlive_the_night(report, tmp_path):
    mine = ["site/about.html", "parts/newest/notes.txt"]
    for name in mine:
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("mine")
    mine.append("history/newest/2000-01-00/notes.txt")
    (saved(run(cell()), tmp_path / "history/newest/2000-01-00") / "notes.txt").write_text("mine")
    assert report([run(cell())], run(cell())).exit_code == 0
    assert not (tmp_path / "history/newest/2000-01-00/results.json").exists()
    assert [(tmp_path / name).read_text() for name in mine] == ["mine"] * 3


def test_another_site_is_refused_before_any_work(report, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/index.html").write_text("mine")
    result = report([], run(cell()))
    assert result.exit_code == 2
    assert "index.html is not runparity's" in result.stderr
    assert sorted(contents(tmp_path)) == ["parts/newest/0/results.json", "site/index.html"]


def test_the_commands_that_a_night_prints_work(tmp_path):
    for name in ("cases.py", "npu.py"):
        shutil.copy(PROJECT / name, tmp_path)
    night = ("nightly", "cases.py", "--runner", "npu.py:Npu", "--out", "ann's nights")
    status, output = runparity(*night, cwd=tmp_path, NPU_RELEASE="1.1")
    assert (status, "parts" in output) == (1, False), output
    for verb in ("defects", "accept"):
        (line,) = [line for line in output.splitlines() if f"runparity {verb} " in line]
        words = shlex.split(line.partition(": runparity ")[2])
        status, said = runparity(*words, cwd=tmp_path, NPU_RELEASE="1.1")
        assert status == 0, said
    status, output = runparity(*night, cwd=tmp_path, NPU_RELEASE="1.1")
    assert (status, "1 failed as known" in output) == (0, True), output


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGTERM, 3), (signal.SIGKILL, -9)])
def test_a_stopped_night_leaves_no_process_and_does_not_block_the_next(tmp_path, stop, status):
    write_suite(tmp_path / "cases.py", slow="compile_hang")
    night, diary = ("nightly", "cases.py", "--runner", SCRIPTED), tmp_path / "diary"
    process = start("runparity", *night, cwd=tmp_path, SCRIPTED_DIARY=diary)
    wait_until(lambda: diary.exists() and "hang" in diary.read_text())
    if stop == signal.SIGTERM:
        refusal, output = runparity(*night, cwd=tmp_path)
        assert (refusal, "another run is writing" in output) == (2, True), output
    descendants = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(stop)
    assert finish(process)[0] == status
    wait_until(lambda: all(map(is_gone, descendants)))
    status, output = runparity(*night, cwd=tmp_path, SCRIPTED_CURED=1)
    assert (status, "first night" in output) == (0, True), output

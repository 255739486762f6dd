"""No command removes or replaces what it did not make, and a full disk loses nothing."""

import errno
import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import finish, runparity, start
from made_runs import cell, cli, contents, run, saved, vector
from runparity import load_run
from runparity._fuzz import folder as hunt
from runparity._runs import ownership, store, unrecorded
from runparity._runs.journal import Journal
from runparity._runs.output import Output, remove_reports, remove_run
from runparity._setup.options import RunOptions

REPORTS = ["matrix.html", "matrix.md", "matrix.csv", "junit.xml", "badge.svg"]
OF_A_RUN = ["results.json", "journal.jsonl", "logs", *REPORTS]
CASES = """
import torch
from runparity import case

@case(params=[{"n": n} for n in range(3)])
def shifted(n):
    return (lambda x: x + n), (torch.ones(2),)
"""
# Runs the command line on a disk that fills as the second cell is recorded, and stays full.
FILLING = """
import errno, os, pathlib, runpy
from runparity._runs.journal import Journal

def full(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

def add(self, *arguments, original=Journal.add):
    original(self, *arguments)
    Journal.add = pathlib.Path.write_bytes = full

Journal.add = add
runpy.run_module(os.environ["MODULE"], run_name="__main__")
"""


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text('{"format": 1, "cells": [], "owner": "mine"}\n')
    return contents(folder)


def assert_refused(folder, name, *arguments):
    before = write(folder, name)
    result = cli(*arguments, "--out", folder)
    assert result.exit_code == 2
    assert f"{name} is not runparity's" in result.output
    assert contents(folder) == before


@pytest.fixture
def stored(tmp_path):
    """A run with its reports, a view of one class, and a log."""
    made = run(cell(vectors=[vector()], log="a.log"))
    write(saved(made, tmp_path / "part"), "a.log")
    cli("merge", tmp_path / "part", "--out", tmp_path / "stored")
    cli("report", tmp_path / "stored", "--vectors", "ordinary")
    return tmp_path / "stored"


@pytest.mark.parametrize("name", OF_A_RUN)
@pytest.mark.parametrize("switch", [[], ["--overwrite"], ["--resume"]])
@pytest.mark.parametrize("command", [["run"], ["check", "model.py:net"]])
def test_a_run_refuses_a_file_in_its_way(tmp_path, monkeypatch, command, switch, name):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, "model.py")
    assert_refused(tmp_path / "out", name, *command, *switch)


@pytest.mark.parametrize("name", OF_A_RUN)
def test_a_merge_refuses_a_file_in_its_way(stored, tmp_path, name):
    assert_refused(tmp_path / "out", name, "merge", stored, "--overwrite")


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_refuses_a_file_in_its_way_even_beside_its_run(stored, name):
    assert_refused(stored, name, "report", stored)


@pytest.mark.parametrize(
    "name", ["index.html", "history.json", "latest", "latest/badge.svg", "runs/stored/matrix.html"]
)
def test_a_site_refuses_a_file_in_its_way(stored, tmp_path, name):
    assert_refused(tmp_path / "site", name, "report", stored, "--history")


def test_a_killed_runs_report_spares_another_results_file(tmp_path):
    Journal(tmp_path, run(cell()))
    assert_refused(tmp_path, "results.json", "report", tmp_path)


def test_a_link_is_the_users(stored, tmp_path):
    (tmp_path / "matrix.md").symlink_to(stored / "matrix.md")
    assert cli("report", stored, "--out", tmp_path).exit_code == 2


def test_all_that_runparity_wrote_can_be_written_again(stored, tmp_path):
    results = stored / "results.json"
    results.write_text(json.dumps(json.loads(results.read_text()), sort_keys=True, indent=1))
    site = ["report", stored, "--history", "--out", tmp_path / "site"]
    merge = ["merge", tmp_path / "part", "--out", stored, "--overwrite"]
    assert [cli(*words).exit_code for words in (site, site, ["report", stored], merge)] == [0] * 4


def without_records(folder):
    """As an earlier release wrote it, or as a CI artifact brings it back."""
    for record in list(folder.rglob(ownership.RECORD)):
        record.unlink()
    return folder


@pytest.fixture
def plugin(monkeypatch):
    """A third party's report, summary.txt."""
    added = SimpleNamespace(name="summary.txt", module="json", load=lambda: lambda run: "Summary")
    reports = {**store.registered("reports"), added.name: added}
    for module in (store, unrecorded):
        monkeypatch.setattr(module, "registered", lambda g: reports if g == "reports" else {})


def test_a_plugins_report_is_known_by_the_record_also_in_a_copy(stored, tmp_path, plugin):
    assert cli("report", stored).exit_code == 0
    copy = shutil.copytree(stored, tmp_path / "copy")
    assert cli("report", copy).exit_code == 0
    assert_refused(stored, "summary.txt", "report", stored)
    remove_run(copy)
    assert list(copy.iterdir()) == []


def test_with_no_record_a_plugins_report_is_known_by_its_company(stored, tmp_path, plugin):
    for folder in (without_records(stored), tmp_path):
        (folder / "summary.txt").write_text("Summary")
        remove_reports(folder)
    assert [(folder / "summary.txt").exists() for folder in (stored, tmp_path)] == [False, True]


def test_with_no_record_a_plugins_signature_counts(stored, plugin, monkeypatch):
    monkeypatch.setattr(json, "SIGNATURE", "^Summary", raising=False)
    assert_refused(without_records(stored), "summary.txt", "report", stored)
    (stored / "summary.txt").write_text("Summary of old")
    assert cli("report", stored).exit_code == 0


def test_a_folder_with_no_record_loses_what_its_run_lists_and_no_more(stored):
    made = load_run(stored)
    found = {"calls": [], "result": vector(), "case_file": "found/a/_case.py"}
    made.cells.append(cell("found", reduced=found))
    store.save_run(made, stored)
    write(stored, "found/a/_case.py", "found/a/bug.py")
    mine = ["logs/0.log", "logs/train-0badf00d.log", "found/b/bug.py", "found/a/notes.txt"]
    write(without_records(stored), *mine)
    hunt.remove_found(stored)
    remove_run(stored)
    assert sorted(contents(stored)) == sorted(mine)


def test_an_edited_report_is_replaced(stored):
    report = stored / "matrix.md"
    text = report.read_text()
    report.write_text(text + "Looks fine.")
    assert (cli("report", stored).exit_code, report.read_text()) == (0, text)


@pytest.mark.parametrize("has_records", [True, False])
def test_after_a_kill_at_any_moment_a_merge_can_be_repeated(
    stored, tmp_path, plugin, monkeypatch, has_records
):
    def killing(function):
        def call(*arguments, **keywords):
            left[0] -= 1
            if left[0] < 0:
                raise KeyboardInterrupt
            return function(*arguments, **keywords)

        return call

    cli("report", stored)
    write(stored if has_records else without_records(stored), "logs/mine.log")
    whole, left, moment = contents(stored), [-1], 0
    while left[0] < 0:
        copy = shutil.copytree(stored, tmp_path / str(moment))
        merge, left[0] = ("merge", tmp_path / "part", "--out", copy, "--overwrite"), moment
        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", killing(os.replace))
            patch.setattr(os, "unlink", killing(os.unlink))
            cli(*merge)
        assert cli(*merge).exit_code == 0, moment
        assert (copy / "logs/mine.log").read_bytes() == whole["logs/mine.log"]
        assert (copy / "summary.txt").read_text() == "Summary"
        moment += 1
    assert moment > 8


@pytest.mark.parametrize("switch", ["overwrite", "resume"])
def test_once_a_run_begins_no_old_report_is_left_and_no_other_file_is_touched(stored, switch):
    log = load_run(stored).cells[0].log
    mine = ["logs/0.log", "logs/train.log", ".lock", "index.html", "vectors-ordinary/notes.md"]
    before = write(stored, *mine)
    output = Output(RunOptions(out=str(stored), **{switch: True}))
    output.claim()
    output.begin(run(cell(status="incomplete")))
    output.release()
    after = contents(stored)
    del after["journal.jsonl"]
    assert after == {name: before[name] for name in [*mine, *[log] * (switch == "resume")]}


def test_clearing_the_cache_spares_other_files(tmp_path, monkeypatch):
    from runparity._setup.releases.store import releases_folder
    from runparity._workers.cache import Cache

    monkeypatch.setenv("RUNPARITY_CACHE_DIR", str(tmp_path))
    artifacts, releases = Cache().folder.name, releases_folder().name
    mine = write(tmp_path, "a.zip", f"{artifacts}/old/photos.zip", f"{releases}/v1.release/notes")
    Cache().store("ab" * 32, {})
    write(tmp_path, f"{releases}/toy-1.2.0rc1-0123456789ab.release/toy.py")
    assert cli("cache", "clear").exit_code == 0
    assert contents(tmp_path) == mine


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EDQUOT])
@pytest.mark.parametrize("verb", ["report", "merge"])
def test_a_full_disk_gets_a_short_message(stored, tmp_path, monkeypatch, verb, code):
    def full(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(Path, "write_bytes", full)
    result = cli(verb, stored, "--out", tmp_path / "out")
    assert result.exit_code == 3
    assert result.output.startswith(f"Error: the disk is full, so {tmp_path / 'out'}")


def test_a_line_that_was_cut_short_does_not_take_the_next_with_it(tmp_path):
    journal = Journal(tmp_path, run(cell("a", "incomplete"), cell("b", "incomplete")))
    file, room = journal._file, [10]

    def write_while_there_is_room(data):
        if not room:
            raise OSError(errno.ENOSPC, "full")
        return file.write(data[: room.pop()])

    journal._file = SimpleNamespace(write=write_while_there_is_room)
    with pytest.raises(OSError, match="full"):
        journal.add(cell("a"), None)
    journal._file = file
    journal.add(cell("b"), None)
    assert [one.status for one in load_run(tmp_path).cells] == ["incomplete", "pass"]


@pytest.mark.parametrize(
    "command", [["runparity", "run"], ["pytest", "-p", "runparity.plugin", "--suite"]]
)
def test_a_run_on_a_full_disk_stops_and_can_be_resumed(tmp_path, command):
    (tmp_path / "cases.py").write_text(CASES)
    (tmp_path / "filling.py").write_text(FILLING)
    words = [*command[1:], "cases.py", "--runner", "torch-eager", "--out", "out"]
    status, output = finish(start("filling", *words, cwd=tmp_path, MODULE=command[0]))
    assert status == 3, output
    assert "the disk is full. Free some space, and finish the run with:" in output
    assert "Traceback" not in output
    assert [one.status for one in load_run(tmp_path / "out").cells] == ["pass"] + ["incomplete"] * 2
    assert runparity("run", "--resume", "--out", "out", cwd=tmp_path)[0] == 0

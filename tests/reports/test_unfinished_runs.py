"""A run that did not reach its end, although every cell that it holds has passed."""

from xml.etree import ElementTree

import pytest

from made_runs import cell, cli, run, saved
from runparity._runs.journal import Journal

START, END = "2026-01-01T03:00:00+00:00", "2026-01-01T04:00:00+00:00"
GREEN = "#1a7f4b"


def killed_hunt(folder):
    folder.mkdir()
    Journal(folder, run(started=START)).add(cell(), None)


def run_killed_after_its_last_cell(folder):
    folder.mkdir()
    Journal(folder, run(cell(status="incomplete"), started=START)).add(cell(), None)


def interrupted_hunt_of_an_earlier_release(folder):
    saved(run(cell(), started=START, finished=END, notes=["the hunt was interrupted"]), folder)


def merge_with_a_killed_hunt(folder):
    killed_hunt(folder.with_name("killed"))
    whole = saved(run(cell("other"), started=START, finished=END), folder.with_name("whole"))
    assert cli("merge", whole, folder.with_name("killed"), "--out", folder).exit_code == 3


@pytest.mark.parametrize(
    "write",
    [
        killed_hunt,
        run_killed_after_its_last_cell,
        interrupted_hunt_of_an_earlier_release,
        merge_with_a_killed_hunt,
    ],
)
def test_no_report_is_green(tmp_path, write):
    folder = tmp_path / "run"
    write(folder)
    assert "The run is incomplete" in cli("report", folder).output
    badge = (folder / "badge.svg").read_text()
    assert (GREEN in badge, "incomplete" in badge) == (False, True)
    assert ElementTree.parse(folder / "junit.xml").getroot().get("errors") == "1"
    for name in ("matrix.md", "matrix.html"):
        assert "Unfinished run, " in (folder / name).read_text()
    cli("report", folder / "results.json", "--history", "--out", tmp_path / "site")
    assert "The latest run is incomplete" in (tmp_path / "site/index.html").read_text()


def test_the_same_run_is_green_once_it_has_ended(tmp_path):
    folder = saved(run(cell(), started=START, finished=END), tmp_path / "run")
    cli("report", folder)
    assert GREEN in (folder / "badge.svg").read_text()


def test_another_part_makes_up_for_the_cells_that_a_killed_one_left(tmp_path):
    killed = saved(run(cell("a"), cell("b", "incomplete"), started=START), tmp_path / "killed")
    rest = saved(run(cell("b"), started=START, finished=END), tmp_path / "rest")
    assert cli("merge", killed, rest, "--out", tmp_path / "all").exit_code == 0
    assert GREEN in (tmp_path / "all/badge.svg").read_text()

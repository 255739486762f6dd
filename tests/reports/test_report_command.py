import json
import subprocess
import sys

from made_runs import cell, cli, run, run_with_every_caveat, saved, vector
from runparity._runs.journal import Journal


def nights(folder, *statuses):
    return [
        saved(
            run(
                cell(status=status),
                version=f"1.{day}",
                started=f"2026-01-0{day}T03:00:00+00:00",
                finished=f"2026-01-0{day}T04:00:00+00:00",
            ),
            folder / f"night {day}",
        )
        for day, status in enumerate(statuses, 1)
    ]


def history(folder, *statuses):
    result = cli("report", *reversed(nights(folder, *statuses)), "--out", folder / "site", "--json")
    return json.loads(result.output)


def test_a_skipped_night_does_not_hide_the_first_bad_run(tmp_path):
    (spell,) = history(tmp_path, "pass", "pass", "crash", "skipped", "crash")["cells"]
    assert (spell["last_good"], spell["first_bad"]) == ("night-2", "night-3")
    assert (spell["failure"], spell["fixed_in"]) == ("crash", None)
    assert spell["bisect"][-4:] == ["--good", "1.2", "--bad", "1.3"]


def test_another_failure_has_another_first_bad_run(tmp_path):
    (spell,) = history(tmp_path, "pass", "mismatch", "crash", "crash")["cells"]
    assert (spell["last_good"], spell["first_bad"]) == ("night-1", "night-3")
    assert [period["first"] for period in spell["periods"]] == ["night-1", "night-2", "night-3"]


def test_an_inconclusive_night_is_neither_good_nor_a_fix(tmp_path):
    (spell,) = history(tmp_path, "pass", "inconclusive", "crash", "inconclusive")["cells"]
    assert (spell["last_good"], spell["fixed_in"]) == ("night-1", None)
    assert "Inconclusive cells in the latest run: 1" in (tmp_path / "site/index.html").read_text()


def test_a_pass_ends_a_spell_of_failure(tmp_path):
    (spell,) = history(tmp_path, "error", "pass", "error", "pass")["cells"]
    assert (spell["first_bad"], spell["fixed_in"]) == ("night-3", "night-4")


def test_trends_are_in_order_of_time(tmp_path):
    runs = history(tmp_path, "pass", "error")["runs"]
    assert [one["runners"]["npu"]["statuses"] for one in runs] == [{"pass": 1}, {"error": 1}]
    assert runs[1]["changes"] == {"regression": 1}
    assert "1 regression" in (tmp_path / "site/latest/matrix.md").read_text()


def test_the_history_page_shows_caveats(tmp_path):
    one = saved(run_with_every_caveat(), tmp_path / "run")
    cli("report", one, "--history", "--out", tmp_path / "site")
    page = (tmp_path / "site/index.html").read_text()
    marks = [f"1 {mark}" for mark in ("simulated", "emulated", "fallback", "flaky", "override")]
    for text in (*marks, "fails on every runner", "computes in float16"):
        assert text in page


def test_a_history_needs_its_own_folder(tmp_path):
    result = cli("report", *nights(tmp_path, "pass", "pass"))
    assert result.exit_code == 2
    assert "--out" in result.output


def test_one_class_of_vector_is_reported_beside_the_whole(tmp_path):
    made = run(cell(vectors=[vector("ordinary"), vector("huge", "mismatch")]))
    folder = saved(made, tmp_path / "run")
    cli("report", folder)
    cli("report", folder, "--vectors", "ordinary")
    assert "0 of 1 cell passed" in (folder / "matrix.md").read_text()
    assert "1 of 1 cell passed" in (folder / "vectors-ordinary/matrix.md").read_text()
    assert "Only vectors of class ordinary" in (folder / "vectors-ordinary/matrix.md").read_text()


def test_a_run_of_some_vectors_says_so(tmp_path):
    folder = saved(run(cell(), selection={"vectors": ["ordinary", "tiny"]}), tmp_path / "run")
    cli("report", folder)
    assert "Only vectors of class ordinary or tiny" in (folder / "matrix.md").read_text()


def test_a_killed_run_is_reported_from_its_journal(tmp_path):
    journal = Journal(tmp_path, run(cell("a", "incomplete"), cell("b", "incomplete")))
    journal.add(cell("a"), None)
    assert cli("report", tmp_path).exit_code == 0
    journal.discard()
    assert "1 incomplete, 1 of 2 cells passed" in (tmp_path / "matrix.md").read_text()


def test_reading_runs_imports_no_torch(tmp_path):
    nights(tmp_path, "pass", "pass")
    script = """
import sys
from runparity._cli.main import main
for verb, *options in ["diff"], ["merge", "--out", "all"], ["report", "--out", "site"]:
    main([verb, "night 1", "night 2", *options], standalone_mode=False)
sys.exit("torch" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "site/index.html").is_file()

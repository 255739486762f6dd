"""`runparity fuzz`, on a runner with a planted rewrite. The least budget gives one round."""

import json
import math
import shutil
import signal
from pathlib import Path

import pytest

from harness import finish, json_in, runparity, start, wait_until
from made_runs import cell as made_cell
from made_runs import cli, vector
from runparity import load_run
from runparity._api.records import Element
from runparity._fuzz.messages import Catch, Reply

DATA = Path(__file__).parent / "data"
RUNNER = f"{DATA / 'fusing.py'}:Fusing"
HUNT = ("fuzz", "--runner", RUNNER, "--seed=1", "--out=run")
KNOWN = """
runners = "fusing"

[[defect]]
id = "fusing-drops-sign"
title = "A negation after a product is lost"
signs = [{ops = "neg", arguments = "after=matmul"}]
"""


def project(folder):
    shutil.copy(DATA / "parts.py", folder)
    (folder / "runparity.toml").write_text('fuzz_from = {"parts.py" = {rows = 2}}')
    return folder


@pytest.fixture(scope="module")
def hunted(tmp_path_factory):
    """A hunt that is interrupted once it has written its first finding."""
    folder = project(tmp_path_factory.mktemp("hunt"))
    process = start("runparity", *HUNT, "--time-budget=600", cwd=folder)
    journal = folder / "run/journal.jsonl"
    wait_until(
        lambda: process.poll() is not None or (journal.exists() and "bug.py" in journal.read_text())
    )
    process.send_signal(signal.SIGINT)
    return folder, *finish(process)


def test_an_interrupted_hunt_keeps_its_new_defect_reduced_and_with_its_pass(hunted):
    folder, status, output = hunted
    assert (status, "the hunt was interrupted" in output) == (1, True), output
    run = load_run(folder / "run")
    (defect,) = [each for each in run.defects if each.severity != "refusal"]
    assert defect.is_new
    assert "fold_sign" in defect.title
    (cell,) = [cell for cell in run.cells if cell.reduced and cell.reduced.script]
    assert not cell.packed
    assert [call.split()[0] for call in cell.reduced.calls] == ["matmul", "neg"]
    assert (cell.reduced.passes, cell.reduced.script_shows) == (["fold_sign"], True)
    assert str(Path("run", cell.reduced.case_file)) in output
    assert "made from parts/" in output
    assert any(cell.packed and cell.status == "pass" for cell in run.cells)
    assert (folder / "run/matrix.html").is_file()
    assert run.finished == ""


def test_its_graphs_can_be_made_again_and_explained(hunted):
    folder = hunted[0]
    failed = next(cell for cell in load_run(folder / "run").cells if cell.reduced)
    status, output = runparity("explain", "run", "-k", failed.id, "--json", cwd=folder)
    found = json_in(output)
    assert (status, found["passes"], found["message"]) == (0, ["fold_sign"], failed.message)


def test_a_catalogue_makes_it_known_by_its_pair_or_by_its_pass(hunted, monkeypatch):
    monkeypatch.chdir(hunted[0])
    Path("known.config").write_text('defects = "known.toml"')
    by_pass = KNOWN.replace('ops = "neg", arguments = "after=matmul"', 'passes = "fold_*"')
    for text, is_known in [(KNOWN, True), (by_pass, True), (KNOWN.replace("matmul", "mul"), False)]:
        Path("known.toml").write_text(text)
        listed = json.loads(cli("defects", "run", "--json", "--config=known.config").output)
        assert (listed["defects"][0]["id"] == "fusing-drops-sign") == is_known


def test_a_wrong_call_loses_nothing_and_a_known_defect_is_avoided(hunted, tmp_path):
    shutil.copytree(hunted[0] / "run", project(tmp_path) / "run")
    (found,) = (tmp_path / "run/found").iterdir()
    (found / "notes.txt").write_text("mine")
    again = (*HUNT, "--overwrite", "--time-budget=0.1")
    status, output = runparity(*again, "nowhere.py", cwd=tmp_path)
    assert (status, "no file or folder nowhere.py" in output) == (2, True), output
    assert (found / "bug.py").is_file()

    (tmp_path / "references/defects").mkdir(parents=True)
    (tmp_path / "references/defects/known.toml").write_text(KNOWN)
    status, output = runparity(*again, "--shard=2/2", "--tx=2*popen", cwd=tmp_path)
    assert (status, "0 new defects" in output) == (0, True), output
    assert [file.name for file in found.iterdir()] == ["notes.txt"]
    run = load_run(tmp_path / "run")
    assert {int(cell.case.rpartition("_")[2]) // 60 for cell in run.cells} == {1, 3}
    assert "mismatch" not in {cell.status for cell in run.cells}
    assert run.is_complete


def test_a_case_that_cannot_be_varied_is_named(tmp_path):
    large = "@case\ndef large():\n    return torch.neg, (Rng().normal(512, 512),)"
    (project(tmp_path) / "mixed.py").write_text((DATA / "parts.py").read_text() + large)
    words = ("fuzz", "mixed.py", "--runner=torch-eager", "--time-budget=0.1", "--seed=1")
    _, output = runparity(*words, cwd=tmp_path)
    assert "mixed/large-native was not hunted: a tensor has over 131,072 elements" in output


def test_a_stored_hunt_says_what_cannot_be_done_with_it(hunted, monkeypatch):
    monkeypatch.chdir(hunted[0])
    said = cli(*HUNT, "--time-budget=1").output
    assert ("already holds a run" in said, "--resume" in said) == (True, False)
    failed = next(cell for cell in load_run("run").cells if cell.reduced)
    status, output = runparity("explain", ".", "-k", failed.id, cwd=hunted[0] / "run")
    assert (status, "where the run was started" in output) == (2, True), output


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--time-budget=5"], "name the runner"),
        (["--runner=torch-eager"], "how long to hunt"),
        (["--runner=torch-eager", "--time-budget=5", "--shard=1/2"], "the same --seed"),
        (["--runner=torch-eager", "--time-budget=5", "-n", "two"], "a number of workers"),
        (["--runner=torch-eager", "--time-budget=5", "--out=."], "fuzz.py is not runparity's"),
    ],
)
def test_a_wrong_call_names_its_cure(tmp_path, monkeypatch, words, said):
    monkeypatch.chdir(tmp_path)
    Path("fuzz.py").write_text("mine = True")
    result = cli("fuzz", *words)
    assert (result.exit_code, said in result.output) == (2, True), result.output


def test_a_hunters_reply_carries_nan_and_infinity():
    worst = Element(index=[0], expected=math.nan, actual=1.0, error=math.inf, allowance=0.0)
    cell = made_cell(vectors=[vector(status="mismatch", worst=worst)])
    text = Reply(catches=[Catch(number=1, cell=cell)]).model_dump_json()
    again = Reply.model_validate_json(text).catches[0].cell.vectors[0].worst
    assert (math.isnan(again.expected), again.error) == (True, math.inf)

import json
import math
import shutil
from pathlib import Path

import jsonschema
import pytest

from made_runs import cell, cli, run, saved, vector
from runparity import load_run
from runparity._runs.schema import results_schema

SCHEMA = Path(__file__).parents[2] / "docs/results.schema.json"
# Three rows of a real run. Never write it again: every later release must open it as it is.
FORMAT_1 = Path(__file__).parent / "data/format-1"
MORE_OF_FORMAT_1 = Path(__file__).parents[1] / "baselines/data/format-1"


def test_a_run_of_format_1_still_opens(tmp_path):
    row = load_run(FORMAT_1).rows()["smoke/remainder_of_negative_integers-native"]
    wrong = row["executorch-xnnpack"]
    assert (wrong.status, wrong.kind, wrong.marks) == ("mismatch", "values", ["fallback"])
    assert (wrong.vectors[0].worst.expected, wrong.vectors[0].worst.actual) == (2, -1)
    assert cli("report", FORMAT_1, "--out", tmp_path).exit_code == 0
    assert "10 of 15 cells passed" in (tmp_path / "matrix.md").read_text()
    assert cli("diff", FORMAT_1, FORMAT_1).output == "No cell changed.\n"


def test_the_published_schema_is_current():
    cure = "python -m runparity._runs.schema > docs/results.schema.json"
    assert json.loads(SCHEMA.read_text()) == json.loads(results_schema()), cure


def test_infinite_figures_are_strict_json_within_the_schema(tmp_path):
    folder = saved(run(cell(vectors=[vector(snr_db=float("inf"))])), tmp_path / "run")
    stored = json.loads((folder / "results.json").read_text(), parse_constant=pytest.fail)
    jsonschema.validate(stored, json.loads(SCHEMA.read_text()))
    assert load_run(folder).cells[0].vectors[0].snr_db == float("inf")


@pytest.mark.parametrize("verb", ["report", "diff", "merge"])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:100], "is damaged: it is not JSON"),
        (lambda text: "", "is damaged: it is not JSON"),
        (lambda text: text.replace('"add"', r'"\ud800"'), "is damaged: it is not JSON"),
        (lambda text: "[]", "is not a run"),
        (lambda text: text.replace('"format":3', '"format":4'), "Upgrade runparity"),
        (lambda text: text.replace('"pass"', '"fine"'), "cells (entry 1).status"),
        (lambda text: text.replace("ops/sub-", "ops/add-"), "ops/add-float32-npu is there twice"),
    ],
)
def test_a_damaged_run_gets_its_cause_and_nothing_is_written(tmp_path, verb, damage, cause):
    good, bad = (saved(run(cell("add"), cell("sub")), tmp_path / name) for name in ("good", "bad"))
    file = bad / "results.json"
    file.write_text(damage(file.read_text()))
    result = cli(verb, good, bad, *([] if verb == "diff" else ["--out", tmp_path / "out"]))
    assert result.exit_code == 2
    assert str(file) in result.output
    assert cause in result.output
    assert not (tmp_path / "out").exists()


def test_a_run_saved_again_by_an_editor_opens(tmp_path):
    made = run(cell())
    file = tmp_path / "résultats 1.json"
    file.write_text(made.model_dump_json(indent=2), encoding="utf-8-sig", newline="\r\n")
    assert load_run(file) == made


def test_a_journal_of_a_newer_format_is_not_called_damaged(tmp_path):
    (tmp_path / "journal.jsonl").write_text('{"format": 4, "cells": {}}\n')
    assert "Upgrade runparity" in cli("report", tmp_path).output


def test_a_run_that_cannot_be_read_gets_its_cause():
    result = cli("diff", "x" * 300, FORMAT_1)
    assert result.exit_code == 2
    assert "cannot read" in result.output


def test_a_destination_that_cannot_be_written_gets_its_cause():
    result = cli("merge", FORMAT_1, "--out", "x" * 300)
    assert result.exit_code == 2
    assert "cannot write" in result.output


@pytest.mark.parametrize(
    "stored", [FORMAT_1, MORE_OF_FORMAT_1 / "run", MORE_OF_FORMAT_1 / "killed"]
)
def test_format_1_saved_again_is_format_3_and_the_same(tmp_path, stored):
    copy = shutil.copytree(stored, tmp_path / "copy")
    assert cli("report", copy).exit_code == 0
    cli("merge", copy, "--out", tmp_path / "again")
    assert json.loads((tmp_path / "again/results.json").read_text())["format"] == 3
    assert cli("diff", stored, tmp_path / "again").output == "No cell changed.\n"
    again, before = (
        [[v.model_dump(exclude={"defect"}) for v in c.vectors] for c in load_run(folder).cells]
        for folder in (tmp_path / "again", stored)
    )
    assert repr(again) == repr(before)  # NaN is not equal to itself.


def test_a_misplaced_nan_of_format_1_gets_the_figures_of_format_2(tmp_path):
    def stored(number, **figures):
        counts = {"kind": "special-values", "wrong_elements": 1, "non_finite_errors": 1}
        made = run(cell(vectors=[vector(status="mismatch", **counts, **figures)]), format=number)
        return saved(made, tmp_path / str(number))

    old = stored(1, max_abs_error=0, max_ulps=0, snr_db=math.inf)
    new = stored(2, max_abs_error=math.inf, max_finite_error=0, max_ulps=math.inf, snr_db=-math.inf)
    assert load_run(old) == load_run(new)


def test_what_an_earlier_release_left_implicit_is_filled_in(tmp_path):
    figure = {"name": "top1", "value": 0.5, "samples": 8, "predictions": 8}
    figure["requirements"] = {"top1>=0.9": False}
    lacking = [{"index": 2, "count": 3, "plan": "p"}]
    made = run(cell(vectors=[vector()], agreement=[figure]), missing_shards=lacking)
    opened = load_run(saved(made, tmp_path / "run"))
    assert [gate.requirement for gate in opened.cells[0].missed_gates] == ["top1>=0.9"]
    assert [shard.index for shard in opened.merged_shards] == [1, 3]

"""The shipped catalogue, and one that a user writes."""

import json
import re
import runpy
from pathlib import Path

import pytest

from harness import ROOT
from made_runs import cell, cli, run, vector
from runparity import load_run
from runparity._base.plugins import registered
from runparity._cases.suites import find_rows
from runparity._runs.defects.catalogue import load_catalogue
from runparity._runs.store import save_run

OWN = """
runners = "npu*"

[[defect]]
id = "npu-add-drops-alpha"
title = "add drops alpha"
fixed_in = "2.0"
signs = [{ops = "aten.add.Tensor", arguments = "alpha"}]

[[defect]]
id = "npu-add-drops-nan"
title = "add drops NaN"
signs = [{ops = ["add"], dtypes = "float*", classes = "Special", message = "expected nan"}]
"""


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("runparity.toml").write_text('defects = "known.toml"')
    Path("known.toml").write_text(OWN)


def wrong(case, call, *names, **fields):
    vectors = [
        vector(name, "mismatch", category="special", kind="special-values", message="expected nan")
        if name == "nan"
        else vector(name, "mismatch")
        for name in names
    ]
    return cell(case, vectors=vectors, calls=[call], **fields)


def defects_of(*cells, version="1.0"):
    Path("run").mkdir(exist_ok=True)
    save_run(run(*cells, version=version), Path("run"))
    result = cli("defects", "run", "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.output)["defects"]


def test_two_bugs_in_one_operator_are_two_and_a_third_is_new():
    found = defects_of(
        wrong("plain", "add float32", "nan"),
        wrong("scaled", "add float32 alpha", "ordinary", "nan"),
        wrong("whole", "add int32", "ordinary"),
    )
    assert [(d["id"][:12], d["cells"], d["is_new"]) for d in found] == [
        ("new-add-wron", ["ops/whole-float32-npu"], True),
        ("npu-add-drop", ["ops/scaled-float32-npu"], False),
        ("npu-add-drop", ["ops/plain-float32-npu"], False),
    ]
    assert [d["severity"] for d in found] == ["wrong", "wrong", "edge"]


def test_a_defect_that_was_fixed_is_new_when_it_returns():
    (found,) = defects_of(wrong("scaled", "add float32 alpha", "ordinary"), version="2.1")
    assert found["is_new"]


def test_a_guess_stays_one_without_the_catalogue_and_may_be_new():
    among_others = wrong("block", "add float32", "nan")
    among_others.calls.append("cumsum float32")
    defects_of(among_others)
    assert cli("merge", "run", "--out=merged").exit_code == 0
    Path("runparity.toml").unlink()
    (found,) = json.loads(cli("defects", "merged", "--new", "--json").output)["defects"]
    assert (found["id"], found["is_guess"]) == ("npu-add-drops-nan", True)


def test_a_baseline_names_what_no_sign_can():
    listed = wrong("block", "mul float32", "ordinary", baseline_defect="npu-add-drops-nan")
    assert [found["id"] for found in defects_of(listed)] == ["npu-add-drops-nan"]


def test_accept_names_the_defect_and_reports_keep_it_without_the_catalogue():
    defects_of(wrong("scaled", "add float32 alpha", "ordinary"))
    assert cli("merge", "run", "--out=merged").exit_code == 0
    assert cli("accept", "merged", "--baseline=b.toml").exit_code == 0
    assert re.search('format = 3(?s:.*)defect = "npu-add-drops-alpha"', Path("b.toml").read_text())
    Path("runparity.toml").unlink()
    assert "add drops alpha" in cli("defects", "merged").output
    assert load_run("merged").cells[0].defect == "npu-add-drops-alpha"


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("arguments", "argument", "arguments"),
        ("float*", "flaot16", "float16"),
        ('ops = "aten.add.Tensor", arguments = "alpha"', "", "fits every failure"),
        ("expected nan", "expected (nan", "no regular expression"),
        ("npu-add-drops-nan", "npu-add-drops-alpha", "two defects with the id"),
        ("npu-add-drops-nan", "../nan", "letters, digits and dashes"),
        ('runners = "npu*"', 'format = 9\nrunners = "a"', "Upgrade runparity"),
    ],
)
def test_a_wrong_catalogue_is_refused_with_its_cure(old, new, said):
    defects_of(cell())
    Path("known.toml").write_text(OWN.replace(old, new))
    result = cli("defects", "run")
    assert (result.exit_code, said in result.output) == (2, True), result.output


def test_no_shipped_mismatch_on_ordinary_inputs_lacks_a_defect():
    cells = runpy.run_path(ROOT / "benchmarks/findings/page.py")["wrong_on_ordinary_inputs"]()
    assert cells
    assert [cell for cell, defect in cells if not defect] == []


def test_the_shipped_catalogue_its_page_and_the_baselines_agree():
    defects = [defect for toolchain in load_catalogue() for defect in toolchain.defect]
    ids = {defect.id for defect in defects}
    assert len(ids) == len(defects)
    suites = ["smoke", "ops", "models", "quantised", "rewrites", "sizes", "sweeps"]
    rows = {row.id for row in find_rows(suites)[0]}
    assert [defect.row for defect in defects if defect.row and defect.row not in rows] == []
    texts = "".join(file.read_text() for file in (ROOT / "references/baselines").iterdir())
    assert set() < set(re.findall('^defect = "(.*)"', texts, re.M)) <= ids
    page = runpy.run_path(ROOT / "benchmarks/findings/page.py")["page"]()
    assert (ROOT / "docs/findings.md").read_text() == page


@pytest.mark.parametrize(("hardware", "is_guess"), [({}, False), ({"gpu": "H100"}, True)])
def test_a_defect_of_a_cpu_kernel_is_only_a_guess_on_a_gpu(hardware, is_guess):
    failing = wrong("expm1", "expm1 float32", "ordinary", runner="mine")
    environment = {"adapter": registered("runners")["torch-compile"].value, "hardware": hardware}
    (found,) = run(failing, environment=environment, catalogue=load_catalogue()).defects
    assert (found.id, found.is_guess) == ("inductor-expm1-cancels", is_guess)

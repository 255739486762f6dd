"""What a release stored in format 2 opens whole."""

import json
from pathlib import Path

from runparity import load_run
from runparity._runs.baselines.baseline import Baseline, Scope, read_baselines
from runparity._runs.defects.catalogue import load_catalogue
from runparity._runs.defects.naming import name_defects

DATA = Path(__file__).parent / "data/format-2"


def test_a_run_keeps_every_field():
    stored = json.loads((DATA / "run/results.json").read_text())
    opened = json.loads(load_run(DATA / "run").model_dump_json(exclude_unset=True))
    # The upgrade names a cell's gates, and options are never written again.
    (gated,) = (cell for cell in opened["cells"] if "gates" in cell)
    assert gated.pop("gates") == [g for each in gated["agreement"] for g in each["requirements"]]
    for environment in stored["environments"].values():
        del environment["options"]
    assert opened == {**stored, "format": 3}


def test_a_killed_run_keeps_its_finished_cells():
    statuses = [cell.status for cell in load_run(DATA / "killed").cells]
    assert statuses == ["pass", "mismatch", "mismatch", *["incomplete"] * 4]


def test_a_baseline_still_describes_its_run():
    cells = load_run(DATA / "run").cells
    baseline = Baseline(read_baselines([DATA / "baseline.toml"]), [Scope("stored_cases", "npu")])
    for cell in cells:
        baseline.mark(cell, {}, every_vector_ran=True)
    assert [cell.baseline for cell in cells if cell.failed] == ["known"] * 4
    assert cells[1].baseline_defect == "npu-add-drops-alpha"
    assert baseline.wants_solo("stored_cases/only_built-native-npu")


def test_a_catalogue_still_names_its_defect():
    run = load_run(DATA / "run")
    name_defects(run, load_catalogue([DATA / "defects.toml"]))
    (defect,) = (defect for defect in run.defects if not defect.is_new)
    assert (defect.id, defect.cells) == ("npu-add-drops-alpha", [run.cells[1].id])
    assert defect.upstream == "https://example.com/issues/12"

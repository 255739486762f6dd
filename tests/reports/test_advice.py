"""Reports suspect a case, and offer a command, only where that is right."""

import pytest

from made_runs import cell, cli, run, saved, vector
from runparity._runs.diff import compare

ARTIFACT = {"artifact": [{"path": "a.pte", "sha256": "0", "size": 1}]}
NO_RELEASES = {"version": "", "versions": {}}
OFFERS = [
    ({"status": "mismatch"}, {}, ["explain", "bisect"]),
    ({"status": "mismatch"}, ARTIFACT, ["bisect"]),
    ({"status": "mismatch"}, NO_RELEASES, ["explain"]),
    ({"status": "mismatch", "kind": "requirement"}, {}, ["bisect"]),
    ({"status": "invalid"}, {}, []),
]
NO_FAILURES = [({"status": status}, {}, []) for status in ("pass", "inconclusive", "compiled")]


def failing_on(**adapters):
    made = run(*(cell(status="mismatch", runner=name) for name in adapters))
    for name, adapter in adapters.items():
        made.environments[name].adapter = adapter
    return made


def test_one_adapter_under_several_names_is_one_runner():
    assert failing_on(old="npu:Npu", new="npu:Npu").suspect_rows() == []
    assert failing_on(**{"npu@1": "", "npu@2": ""}).suspect_rows() == []
    assert failing_on(old="npu:Npu", new="npu:Npu", gpu="gpu:Gpu").suspect_rows()


@pytest.mark.parametrize(
    ("shown", "tags"), [([], 1), (["old", "gpu"], 1), (["gpu"], 0), (["old", "new"], 0)]
)
def test_the_page_suspects_a_case_only_on_the_runners_shown(page, show, shown, tags):
    show(failing_on(old="npu:Npu", new="npu:Npu", gpu="gpu:Gpu"), view="matrix")
    page.goto(page.url + "".join(f"&runner={name}" for name in shown))
    page.reload()
    rows = page.locator(".tree tr:not(.suite) > th")
    rows.first.wait_for()
    assert rows.get_by_text("fails on every runner").count() == tags


def offered_in(page):
    page.get_by_role("dialog").get_by_text("Rerun").wait_for()
    text = page.get_by_role("dialog").text_content()
    return [verb for verb in ("explain", "bisect") if f"runparity {verb}" in text]


@pytest.mark.parametrize(("fields", "environment", "verbs"), OFFERS + NO_FAILURES)
def test_the_page_offers_what_works(page, show, fields, environment, verbs):
    made = run(cell(**fields), environment=environment)
    show(made, cell=made.cells[0].id)
    assert offered_in(page) == verbs


@pytest.mark.parametrize(("category", "is_suspect"), [("huge", True), ("ordinary", False)])
def test_a_class_of_vector_that_passes_gets_no_advice(page, show, category, is_suspect):
    vectors = [vector(), vector("huge", "mismatch")]
    made = run(cell(vectors=vectors), cell(vectors=vectors, runner="gpu"))
    show(made, cell=made.cells[0].id, vectors=category)
    assert bool(offered_in(page)) == is_suspect
    assert ("Suspect the case" in page.get_by_role("dialog").text_content()) == is_suspect


@pytest.mark.parametrize(("fields", "environment", "verbs"), OFFERS)
def test_diff_and_defects_offer_the_same(tmp_path, fields, environment, verbs):
    made = run(cell(**fields), version="2.0", environment=environment)
    (change,) = compare(run(cell(), environment=environment), made).changes
    assert [verb for verb in ("explain", "bisect") if getattr(change, verb)] == verbs
    output = cli("defects", saved(made, tmp_path / "run")).output
    assert ("runparity explain" in output) == ("explain" in verbs), output

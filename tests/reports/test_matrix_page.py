import re

import pytest

from made_runs import (
    WHY,
    cell,
    cli,
    inconclusive,
    run,
    run_with_every_caveat,
    run_with_markup_everywhere,
    saved,
    vector,
)
from runparity._runs.diff import compare
from runparity._runs.vector_class import narrow

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

BIG = 2**62 + 1


@pytest.fixture
def tonight():
    worst = {"index": [2], "expected": BIG, "actual": BIG - 1, "error": 1, "allowance": 0.5}
    wrong = vector("huge", "mismatch", worst=worst, allowance_used=2.0)
    steady = [
        cell("add", runner="gpu"),
        cell("erf[a]", "unsupported", dtype="float16", message="no kernel", baseline="known"),
        cell("erf[a]", "unsupported", "gpu", dtype="float16", baseline="known"),
        cell("erf[b]", "unsupported", message="no kernel", baseline="known"),
        cell("relu", ops=["aten.clamp.default"]),
        cell("relu", runner="gpu"),
    ]
    broken = cell("add", vectors=[vector(allowance_used=0.1), wrong], log_tail="last words")
    made = run(broken, *steady, version="1.1")
    made.comparison = compare(run(cell("add"), cell("gone"), *steady), made)
    return made


def cases(page):
    return page.locator(".tree tr:not(.suite) > th")


def test_a_regression_is_on_top_and_one_click_from_its_reason(page, show, tonight):
    show(tonight)
    expect(page.locator("#since")).to_contain_text("1 regression1 lost cell")
    page.locator("#attention").get_by_text("ops/add float32").click()
    panel = page.get_by_role("dialog")
    for text in (
        f"{BIG}{BIG - 1}",
        "last words",
        "runparity run ops --case add --dtype float32 --runner npu",
        "runparity explain ops --case add",
        "--runner npu --good 1.0 --bad 1.1",
    ):
        expect(panel).to_contain_text(text)
    expect(panel.get_by_role("img", name="huge: 2 times its allowance")).to_be_visible()
    page.reload()
    expect(panel).to_contain_text("last words")


def test_totals_keep_wrong_apart_from_declined_and_count_known_failures(page, show, tonight):
    show(tonight, view="matrix")
    for heading, counts in {"Pass": "12", "Ran and was wrong": "10", "Declined": "21"}.items():
        expect(page.locator(".totals tr", has_text=heading).locator("td")).to_have_text([*counts])


def test_filters_are_read_from_the_address(page, show, tonight):
    for state, rows in [
        ({"status": "wrong"}, ["add"]),
        ({"status": "unexpected"}, ["add"]),
        ({"kind": "values"}, ["add"]),
        ({"dtype": "float16"}, ["erf[a]"]),
        ({"runner": "gpu", "status": "pass"}, ["add", "relu"]),
        ({"changed": "any"}, ["add"]),
        ({"disagree": "on"}, ["add"]),
        ({"q": "ATEN.clamp"}, ["relu"]),
        ({"q": "kernel"}, ["erf", "erf[a]", "erf[b]"]),
        ({"mark": "fails on every runner"}, ["erf[a]"]),
        ({"vectors": "ordinary", "status": "wrong"}, []),
        ({"view": "nonsense", "cell": "nonsense", "q": "relu"}, ["relu"]),
    ]:
        show(tonight, **state)
        expect(cases(page)).to_have_count(len(rows))
        expect(cases(page)).to_contain_text(rows)


def test_filters_are_written_to_the_address(page, show, tonight):
    show(tonight, view="matrix")
    page.get_by_label("Status").select_option("declined")
    page.get_by_label("Runners disagree").check()
    assert page.url.endswith("#status=declined&disagree=on")
    page.go_back()
    expect(page.get_by_label("Runners disagree")).not_to_be_checked()
    expect(cases(page)).to_have_count(3)


def test_the_keyboard_reaches_a_vector_and_comes_back(page, show, tonight):
    show(tonight, view="matrix")
    page.keyboard.press("/")
    page.keyboard.type("add")
    expect(cases(page)).to_have_count(1)
    cases(page).get_by_role("button").focus()
    for key in ("Enter", "ArrowRight", "ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("dialog").get_by_role("button", pressed=True)).to_have_text("huge")
    page.keyboard.press("Escape")
    expect(page.locator(".vector :focus .signed")).to_have_text("values")
    page.wait_for_url("**#q=add")


def test_defects_and_changes_have_their_views(page, show, tonight):
    show(tonight, view="causes")
    page.locator("summary", has_text="no kernel").click()
    expect(page.locator(".defect .link")).to_have_text(["ops/erf[b] float32", "ops/erf[a] float16"])
    page.get_by_role("button", name="Changes").click()
    expect(page.locator("#results")).to_contain_text("ops/gone-float32-npu")
    expect(page.get_by_text("npu-sdk: 1.0 -> 1.1").first).to_be_visible()


def test_every_caveat_is_written_in_the_matrix(page, show):
    show(run_with_every_caveat(), view="matrix")
    for mark in ("simulated", "emulated", "fallback", "flaky", "override"):
        expect(
            page.locator(".tree tr", has_text=f"{mark}_case").locator("td .caveat")
        ).to_have_text(mark)
    expect(cases(page).last).to_contain_text("fails on every runner")
    expect(page.locator(".totals")).to_contain_text("computes in float16")


def test_markup_stays_text(page, show):
    made = run_with_markup_everywhere()
    made.comparison = compare(run(made.cells[0].model_copy(update={"status": "pass"})), made)
    for view in ("matrix", "defects", "operators", "changes", "runners"):
        show(made, view=view, cell=made.cells[0].id)
        expect(page.get_by_role("dialog")).to_contain_text("</script><img src=x")
        expect(page.locator("img")).to_have_count(0)
    assert page.get_by_text("Open the whole log").evaluate("link => link.protocol") == "file:"


def test_a_long_matrix_is_drawn_as_it_scrolls_and_any_cell_opens(page, show):
    show(run(*(cell(f"c{n}", message=f"number {n}") for n in range(110))))
    expect(page.locator(".tree tr")).to_have_count(60)
    page.locator("footer").scroll_into_view_if_needed()
    page.locator(".tree tr", has_text="c109").get_by_role("button").click()
    expect(page.get_by_role("dialog")).to_contain_text("number 109")


def test_the_history_links_to_the_cell_in_its_first_bad_run(page, tmp_path):
    bad = run_with_markup_everywhere()
    good = run(bad.cells[0].model_copy(update={"status": "pass", "vectors": []}))
    runs = saved(good, tmp_path / "good"), saved(bad, tmp_path / "bäd")
    cli("report", *runs, "--out", tmp_path / "site")
    page.goto((tmp_path / "site/index.html").as_uri())
    expect(page.locator("img")).to_have_count(0)
    page.locator("details[open]").get_by_role("link", name="bäd").click()
    expect(page.get_by_role("dialog")).to_contain_text("Was pass")


def test_an_inconclusive_cell_needs_attention_and_says_why(page, show):
    show(run(cell("vague", vectors=[inconclusive()]), cell("fine")))
    expect(page.locator("#attention")).to_contain_text(WHY)
    page.get_by_role("button", name="Matrix").click()
    expect(page.locator(".totals tr", has_text="No verdict").locator("td")).to_have_text("1")
    shown = page.locator(".tree tr", has_text="vague").locator("td")
    expect(shown).to_have_attribute("data-outcome", "no verdict")


@pytest.mark.parametrize(("category", "status"), [("tiny", "inconclusive"), ("ordinary", "pass")])
def test_a_class_has_the_same_status_in_the_page_as_in_python(page, show, category, status):
    made = run(cell(vectors=[inconclusive("zeros"), vector(), inconclusive("tiny")]))
    assert narrow(made, category).cells[0].status == status
    show(made, vectors=category)
    expect(page.locator(".tree tr:not(.suite) > td")).to_have_text(status)


def test_a_failure_is_not_shown_with_perfect_figures(page, show):
    perfect = {"max_abs_error": 0, "max_ulps": 0, "snr_db": float("inf"), "allowance_used": 0}
    made = run(cell(vectors=[vector(status="mismatch", kind="overwritten-input", **perfect)]))
    show(made, cell=made.cells[0].id)
    panel = page.get_by_role("dialog")
    expect(panel.locator("tbody tr").first).to_have_text(re.compile(r"\(overwritten-input\)$"))
    expect(panel.locator(".plot")).to_have_count(0)

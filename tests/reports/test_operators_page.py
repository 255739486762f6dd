import pytest

from made_runs import cell, run, vector

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture
def made():
    def of(op, status="pass", case="", **fields):
        return cell(op + case, status, ops=[f"aten.{op}.default"], **fields)

    return run(
        of("abs"),
        of("abs", "unsupported", dtype="int8"),
        of("add"),
        of("add", "mismatch", "_alpha"),
        of("cos", vectors=[vector(), vector("huge", "mismatch")]),
        of("erf"),
        of("erf", "compiled", "_0d"),
        of("exp", delegation={"delegated": 0, "total": 1}),
        cell("softsign", "mismatch", ops=["aten.abs.default", "aten.div.Tensor"]),
        of("abs", runner="sim", execution="simulated"),
    )


def column(page, number=1):
    return page.locator(f".operators tbody td:nth-of-type({number})")


def test_an_operator_works_only_if_every_case_of_it_ran_and_passed(page, show, made):
    show(made, view="operators")
    names = page.locator(".operators tbody th")
    expect(names).to_have_text(["abs", "add", "cos", "erf", "exp", "ops/softsign"])
    uses = ["works", "wrong1/2", "edge", "not run1/2", "fallback", "wrong"]
    expect(column(page)).to_have_text(uses)
    expect(column(page, 2)).to_have_text(["declined", *"\u2013" * 5])
    expect(page.locator(".operators thead")).to_contain_text("float321 of 5 work1 with no verdict")
    column(page).nth(1).get_by_role("button").click()
    expect(page.locator(".tree .leaf")).to_have_text(["add float32", "add_alpha float32"])


def test_a_filter_cannot_hide_the_case_that_fails(page, show, made):
    show(made, view="operators", status="pass", q="add")
    expect(column(page)).to_have_text(["wrong1/2"])
    show(made, view="operators", vectors="ordinary", q="cos")
    expect(column(page)).to_have_text(["works"])


def test_a_simulator_is_named_as_one(page, show, made):
    show(made, view="operators")
    page.get_by_role("button", name="sim simulated").click()
    expect(page.locator(".operators thead .tag")).to_have_text("simulated")
    expect(column(page)).to_contain_class("hatched")

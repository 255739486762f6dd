"""Addresses, the Back button, the nights of a history, and small screens."""

import pytest

from made_runs import cell, cli, run, saved, vector

expect = pytest.importorskip("playwright.sync_api").expect

PHONE = {"width": 390, "height": 800}
TINY = -4.006328894895705e-305


@pytest.fixture(scope="module")
def wide():
    worst = {"index": [4, 6], "expected": TINY, "actual": TINY / 3, "error": 4e-305, "allowance": 0}

    def made(number, runner):
        is_wrong = runner == "e" and number % 2
        vectors = [vector(status="mismatch", worst=worst)] if is_wrong else []
        baseline = "known" if is_wrong and number > 10 else None
        return cell(f"op{number}", runner=runner, vectors=vectors, baseline=baseline)

    return run(*(made(number, runner) for number in range(40) for runner in "abcde"))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nights")
    nights = {
        "mon": ("mismatch", "mismatch", "pass"),
        "tue": ("skipped", "skipped", "pass"),
        "wed": ("pass", "mismatch", "crash"),
    }
    for name, statuses in nights.items():
        saved(run(*map(cell, ("mended", "lasting", "fresh"), statuses)), folder / name)
    cli("report", *(folder / name for name in nights), "--out", folder / "site")
    return folder / "site"


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_filtered_total_opens_as_many_cells_as_it_says(page, show, wide):
    show(wide, status="unexpected", disagree="on")
    total = page.locator(".totals tr", has_text="Ran and was wrong").get_by_role("button")
    expect(total).to_have_text("5")
    expect(page.locator(".tree tr:not(.suite)").first).to_be_in_viewport(ratio=1)
    total.click()
    expect(page.locator("#count")).to_contain_text("5 cells match")
    expect(page.get_by_role("button", name="Ran and was wrong on e")).to_be_visible()


def test_back_undoes_one_step_each_time(page, show, wide):
    show(wide)
    for _ in range(2):
        page.get_by_role("button", name="Matrix").click()
    page.get_by_label("Search").press_sequentially("op39")
    button = page.get_by_role("button", name="Close")
    for close in (lambda: page.keyboard.press("Escape"), button.click):
        page.locator(".tree tr:not(.suite) td button").last.click()
        expect(page.get_by_role("dialog")).to_be_visible()
        close()
        page.wait_for_url("**#q=op39")
    page.go_back()
    expect(page.get_by_label("Search")).to_have_value("")
    expect(page.locator("#views [aria-current=true]")).to_have_text("Matrix")
    page.go_back()
    expect(page.locator("#views [aria-current=true]")).to_have_text("Defects")


def test_an_address_that_names_what_the_run_lacks_says_so(page, show, wide):
    for key in ("runner", "cell", "defect", "view", "dtype", "status"):
        show(wide, **{key: "<b>x"})
        expect(page.get_by_role("alert")).to_contain_text(f"This run has no {key} “<b>x”.")
    show(wide, runner="e", view="causes")
    expect(page.locator("#faults")).to_be_empty()


def test_on_a_phone_the_names_stay_and_numbers_are_whole(page, show, wide):
    page.set_viewport_size(PHONE)
    show(wide, view="matrix")
    row = page.locator(".tree tr", has_text="op39")
    row.locator("td button").last.click()
    for number in (TINY, TINY / 3):
        shown = page.get_by_role("dialog").get_by_text(repr(number))
        shown.evaluate("td => td.closest('dialog').scrollBy(0, td.getBoundingClientRect().y - 300)")
        expect(shown).to_be_in_viewport(ratio=0.99)
    page.get_by_role("button", name="Close").click()
    expect(page.get_by_role("dialog")).to_be_hidden()
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    for name in (row.locator("th"), page.locator(".matrix thead th").last):
        expect(name).to_be_in_viewport(ratio=0.9)
    for view in ("Defects", "Operators", "Matrix"):
        page.get_by_role("button", name=view, exact=True).click()
        assert fits(page)


def test_a_night_names_itself_and_links_to_the_history_and_its_neighbours(page, site):
    page.goto((site / "latest/matrix.html").as_uri())
    nights = page.get_by_role("navigation", name="History")
    for link, name in (("Earlier", "tue"), ("Earlier", "mon"), ("Later", "tue")):
        nights.get_by_role("link", name=link).click()
        expect(nights.locator("strong")).to_have_text(name)
    assert page.title().startswith("tue: ")
    nights.get_by_role("link", name="History").click()
    expect(page).to_have_title("History · runparity")


def test_a_skipped_night_does_not_make_an_old_failure_new(page, site):
    page.goto(f"{(site / 'runs/wed/matrix.html').as_uri()}#status=new")
    expect(page.locator(".tree .leaf")).to_have_text(["fresh float32"])


def test_the_history_is_readable_on_a_phone(page, site):
    page.set_viewport_size(PHONE)
    page.goto((site / "index.html").as_uri())
    page.locator("summary", has_text="Fixed").click()
    row = page.locator("tr", has_text="ops/mended")
    expect(row).to_contain_text("fixed in wed")
    expect(row).to_contain_text("(uncatalogued")
    expect(row.get_by_title("skipped")).to_be_visible()
    row.scroll_into_view_if_needed()
    for part in row.locator("td").all():
        expect(part).to_be_in_viewport(ratio=0.95)
    assert row.locator("td").first.bounding_box()["width"] > PHONE["width"] / 2
    assert fits(page)


def test_earlier_and_a_defects_link_keep_the_filters(page, site):
    page.goto(f"{(site / 'latest/matrix.html').as_uri()}#q=lasting&dtype=float32")
    page.get_by_role("link", name="Earlier").click()
    page.get_by_role("link", name="Earlier").click()
    page.wait_for_url("**/mon/matrix.html#q=lasting&dtype=float32")
    page.locator(".tree tr:not(.suite) td button").click()
    page.locator(".named .link").click()
    expect(page.locator(".defect[open]")).to_be_visible()
    expect(page.get_by_label("Search")).to_have_value("lasting")


def test_back_returns_to_where_the_reader_was(page, show):
    show(run(*(cell(f"op{number}", "mismatch") for number in range(300))), view="matrix")
    row = page.locator(".tree tr", has_text="op250")
    while not row.count():
        page.evaluate("scrollBy(0, 2000); new Promise(requestAnimationFrame)")
    row.locator("td button").click()
    page.locator(".named .link").click()
    expect(page.locator(".defect[open]")).to_be_visible()
    page.go_back()
    expect(row).to_be_in_viewport()


def test_on_a_phone_the_keys_land_on_cells_that_are_in_sight(page, show, wide):
    page.set_viewport_size(PHONE)
    show(wide, view="matrix")
    page.locator(".tree tr:not(.suite) td button").first.focus()
    is_seen = """() => {
        const cell = document.activeElement.closest("td, th");
        const { left, right, top, bottom } = cell.getBoundingClientRect();
        const corners = [[left + 3, top + 3], [right - 3, bottom - 3]];
        return corners.every(([x, y]) => cell.contains(document.elementFromPoint(x, y)));
    }"""
    moves = {"ArrowRight": 4, "ArrowLeft": 4, "Tab": 6, "ArrowDown": 30, "ArrowUp": 30}
    for key, times in moves.items():
        for _ in range(times):
            page.keyboard.press(key)
            assert page.evaluate(is_seen), key


def test_on_a_phone_the_runner_menu_is_whole(page, show):
    page.set_viewport_size(PHONE)
    show(run(cell(runner="executorch-xnnpack@1.6.0+a-file-with-a-long-name.pte")), view="matrix")
    page.get_by_role("button", name="Filters").click()
    page.locator("#runner-menu summary").click()
    expect(page.locator("#runner-menu label")).to_be_in_viewport(ratio=1)


def test_a_failure_that_spreads_to_ordinary_inputs_is_new_and_has_its_own_date(page, tmp_path):
    def night(name, ordinary, huge):
        spreading = cell("spreading", vectors=[vector(status=ordinary), vector("huge", huge)])
        return saved(run(cell("old", "mismatch"), spreading, version=name), tmp_path / name)

    nights = [
        night("mon", "pass", "pass"),
        night("tue", "pass", "mismatch"),
        night("wed", "pass", "mismatch"),
        night("thu", "mismatch", "mismatch"),
    ]
    cli("report", *nights, "--out", tmp_path / "site")
    page.goto((tmp_path / "site/latest/matrix.html").as_uri())
    first, old = page.locator("#attention li").all()
    expect(first).to_contain_text("new failure")
    expect(first).to_contain_text("ops/spreading")
    assert "new" not in old.inner_text()
    page.get_by_role("link", name="History").click()
    row = page.locator("tr", has_text="ops/spreading")
    expect(row.locator("[data-label]")).to_contain_text(["wed", "thu"])
    expect(row).to_contain_text("--vectors ordinary")
    row.locator(".earlier a").click()
    page.wait_for_url("**/tue/matrix.html#cell=*")


def test_an_error_that_is_not_the_difference_of_the_values_says_why(page, show):
    def made(name, error):
        worst = {"index": [0], "expected": 1.0, "actual": 1.5, "error": error, "allowance": 0.1}
        return vector(name, "mismatch", worst=worst)

    both = cell(vectors=[made("plain", 0.5), made("rounded", 0.4)])
    show(run(both), cell=both.id)
    expect(page.get_by_role("dialog")).to_contain_text("Expected is PyTorch's value")
    expect(page.get_by_role("dialog")).not_to_contain_text("measured from the exact result")
    page.get_by_role("button", name="rounded").click()
    expect(page.get_by_role("dialog")).to_contain_text("measured from the exact result")

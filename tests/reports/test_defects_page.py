import pytest

from made_runs import MARKUP, cell, run, vector
from runparity._runs.defects.catalogue import Toolchain
from runparity._runs.diff import compare

expect = pytest.importorskip("playwright.sync_api").expect

UPSTREAM = "https://example.org/issues/1"


def wrong(op, dtype="float32", name="ordinary", message="expected 1, got 2", **fields):
    vectors = [vector(name, "mismatch", message=message)]
    return cell(op, dtype=dtype, ops=[f"aten.{op}.default"], vectors=vectors, **fields)


def catalogue(**signs):
    defects = [
        {"id": name, "title": f"The {name} fault", "upstream": UPSTREAM, "signs": [sign]}
        for name, sign in signs.items()
    ]
    return [Toolchain(runners=["npu"], defect=defects)]


@pytest.fixture
def two_faults():
    vectors = [
        vector("huge", "error", message="the accumulator overflowed"),
        vector("ordinary", "mismatch", message="expected 3, got nan"),
    ]
    known = catalogue(
        summing={"ops": "sum", "status": "error"}, rounding={"ops": "sum"}, edges={"ops": "exp"}
    )
    return run(
        cell("sum", ops=["aten.sum.default"], vectors=vectors),
        *(wrong("exp", dtype, "tiny", "expected nan, got 0") for dtype in ("float32", "float16")),
        catalogue=known,
    )


def test_new_failures_come_before_grown_ones_and_more_opens_the_rest(page, show):
    grown = [wrong(f"old{letter}", baseline="changed") for letter in "abcdefgh"]
    new = [wrong(f"new{letter}") for letter in "abcdef"]
    crashes = [cell(f"boom{n}", "crash", message="died of SIGSEGV") for n in range(12)]
    show(run(*grown, *new, *crashes))
    lines = page.locator("#attention li")
    expect(lines.locator(".tag.new")).to_have_count(7)
    expect(lines).to_contain_text(["crash", *["ops/new"] * 6])
    expect(page.locator(".defect").first).to_be_in_viewport()
    page.get_by_role("button", name="and 11 more").click()
    expect(lines.first.locator("tr")).to_have_count(11)
    page.get_by_role("button", name="and 8 more").click()
    expect(lines.filter(has_text="not as known")).to_have_count(8)
    page.get_by_role("button", name="18 new failures").click()
    expect(page.locator("#count")).to_contain_text("18 cells match")
    expect(page.locator("#results")).not_to_contain_text("old")


def test_against_an_earlier_run_a_failure_on_more_vectors_is_not_new(page, show):
    def erf(status):
        return cell("erf", vectors=[vector(status="mismatch"), vector("huge", status)])

    made = run(erf("mismatch"), wrong("sin"), wrong("cos"), cell("tan", "crash"))
    made.comparison = compare(run(erf("pass"), wrong("sin"), cell("cos"), wrong("tan")), made)
    show(made)
    lines = page.locator("#attention li")
    expect(lines).to_contain_text(["ops/cos", "ops/tan", "ops/sin", "ops/erf"])
    expect(lines.filter(has=page.locator(".tag.new"))).to_contain_text(["ops/cos", "ops/tan"])
    expect(lines.locator(".tag.new")).to_have_count(2)


def test_defects_sort_by_severity_or_size_and_the_open_one_is_in_the_address(
    page, show, two_faults
):
    show(two_faults)
    titles = page.locator(".defect .title")
    expect(titles).to_contain_text(["rounding", "edges", "summing"])
    page.get_by_role("button", name="size").click()
    expect(titles).to_contain_text(["edges", "rounding", "summing"])
    titles.first.click()
    assert page.url.endswith("#sort=size&defect=edges%40npu")
    page.reload()
    expect(page.locator(".defect[open] tr")).to_have_count(2)
    expect(page.get_by_role("link", name=UPSTREAM)).to_have_attribute("href", UPSTREAM)


def test_an_address_opens_a_defect_far_down_the_list(page, show):
    made = run(*(wrong(f"op{n}") for n in range(130)))
    show(made, defect=made.defects[-1].id)
    expect(page.locator(".defect[open]")).to_be_in_viewport()


def test_a_class_of_vector_holds_in_the_defects_and_in_an_open_cell(page, show, two_faults):
    show(two_faults, view="defects", vectors="ordinary", cell=two_faults.cells[0].id)
    expect(page.locator(".defect .title")).to_have_text(["The rounding fault"])
    panel = page.get_by_role("dialog")
    expect(panel.locator(".verdict")).to_contain_text("expected 3, got nan")
    expect(panel).to_contain_text("--runner npu --vectors ordinary")
    for other in ("overflowed", "summing", "huge"):
        expect(panel).not_to_contain_text(other)
    panel.get_by_role("button", name="Show all vectors").click()
    expect(panel.locator(".named")).to_contain_text(["summing", "rounding"])


@pytest.mark.parametrize(
    ("query", "found"),
    [("got nan", "rounding"), ("exp got 0", "edges"), ("OVERFLOWED", "summing")],
)
def test_the_search_finds_a_phrase_in_any_vectors_message(page, show, two_faults, query, found):
    show(two_faults, view="defects", q=query)
    expect(page.locator(".defect .title")).to_have_text([f"The {found} fault"])


def test_a_failing_cell_names_its_defect_or_is_marked_new_and_a_guess_says_so(page, show):
    made = run(wrong("exp"), wrong("sin"), catalogue=catalogue(exps={"ops": "exp"}))
    made.defects_by_cell()[made.cells[0].id].guessed = [made.cells[0].id]
    made.cells[0].vectors[0].hypothesis = "alpha is dropped"
    show(made, view="matrix", cell=made.cells[0].id)
    expect(page.locator(".tree small")).to_contain_text(["a guess: exps", "uncatalogued"])
    expect(page.locator(".named")).to_contain_text("The exps fault a guess")
    expect(page.locator(".named")).to_contain_text("alpha is dropped")


def test_a_defects_text_stays_text_and_only_a_web_address_is_a_link(page, show):
    made = run(wrong("exp"))
    (defect,) = made.defects
    defect.title = defect.evidence = defect.example = MARKUP
    defect.upstream = "javascript:document.title=1"
    show(made, defect=defect.id)
    expect(page.locator(".defect[open]")).to_contain_text(defect.upstream)
    expect(page.locator("img, .defect a")).to_have_count(0)

import csv
import io
import math
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from runparity.reports import badge, junit, markdown
from runparity.reports import csv as csv_report

from made_runs import (
    WHY,
    cell,
    inconclusive,
    run,
    run_with_every_caveat,
    run_with_markup_everywhere,
    vector,
)
from runparity._api.records import Shard


def csv_rows(made):
    return list(csv.DictReader(io.StringIO(csv_report.render(made))))


def tags_in_markdown(made):
    tags = set()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.feed(MarkdownIt().enable("table").render(markdown.render(made)))
    return tags


@pytest.mark.parametrize("render", [markdown.render, lambda made: junit.render(made).decode()])
@pytest.mark.parametrize(
    "text", ["fails on every runner", "a table lookup", "computes in float16", "flushes subnormals"]
)
def test_suspect_rows_overrides_and_declarations_are_shown(render, text):
    assert text in render(run_with_every_caveat())


@pytest.mark.parametrize("mark", ["simulated", "emulated", "fallback", "flaky", "override"])
def test_a_marked_cell_carries_its_mark(mark):
    made = run_with_every_caveat()
    line = next(x for x in markdown.render(made).splitlines() if x.startswith(f"| `ops/{mark}_"))
    assert f"{mark}_ " in line
    suites = ElementTree.fromstring(junit.render(made))
    case = suites.find(f".//testcase[@name='ops/{mark}_case-float32-npu']")
    assert mark in case.findtext("system-out").splitlines()


def test_csv_has_a_column_for_each_caveat():
    rows = {row["case"]: row for row in csv_rows(run_with_every_caveat())}
    assert rows["simulated_case"]["execution"] == "simulated"
    assert rows["fallback_case"]["fallback"] == rows["flaky_case"]["flaky"] == "True"
    assert rows["override_case"]["overrides"] == "atol=0.1: a table lookup"
    assert rows["everywhere"]["fails_on_every_runner"] == "True"
    assert rows["everywhere"]["declarations"] == "computes in float16; flushes subnormals"
    assert (rows["flaky_case"]["status"], rows["flaky_case"]["baseline"]) == ("mismatch", "known")


def test_markdown_keeps_wrong_answers_apart_from_refusals():
    statuses = ["pass", "mismatch", "mismatch", *["unsupported"] * 3, "compiled"]
    made = run(*(cell(f"c{n}", status, baseline="known") for n, status in enumerate(statuses)))
    text = markdown.render(made)
    assert "| `npu` | `1.0` | 1 | 2 | 0 | 3 | 1 compiled |" in text
    assert "5 known failures, 1 compiled, 1 of 7 cells passed" in text


def test_markdown_fits_a_step_summary():
    made = run(*(cell(f"{'é' * 200}{n}", "mismatch", notes=[f"{n:<300}."]) for n in range(3000)))
    text = markdown.render(made)
    assert len(text.encode()) < 2**20
    assert "left out for size" in text
    assert "## Runners" in text


def test_no_markup_takes_effect_in_markdown():
    harmless = run(cell("a", "error", overrides=["b"], notes=["c"]), notes=["d"])
    assert tags_in_markdown(run_with_markup_everywhere()) == tags_in_markdown(harmless)


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1"])
def test_csv_holds_no_formula(text):
    (row,) = csv_rows(run(cell(text, "error", message=text)))
    assert row["case"] == row["message"] == f"'{text}"


def test_csv_figures_are_numbers_at_full_precision():
    (row,) = csv_rows(run(cell(vectors=[vector(snr_db=-3.25, max_abs_error=1 / 3)])))
    assert (float(row["snr_db"]), float(row["max_abs_error"])) == (-3.25, 1 / 3)


def test_control_characters_do_not_break_xml():
    made = run_with_markup_everywhere()
    failure = ElementTree.fromstring(junit.render(made)).find(".//failure")
    assert "<img src=x" in failure.text
    assert "\\x00" in failure.text


@pytest.mark.parametrize(
    ("status", "baseline", "outcome"),
    [
        ("pass", None, []),
        ("mismatch", None, ["failure"]),
        ("unsupported", "changed", ["failure"]),
        ("mismatch", "known", ["skipped"]),
        ("compiled", None, ["skipped"]),
        ("incomplete", None, ["error"]),
        ("inconclusive", None, ["error"]),
        ("inconclusive", "known", ["skipped"]),
    ],
)
def test_junit_outcomes_follow_pytest(status, baseline, outcome):
    suite = ElementTree.fromstring(junit.render(run(cell(status=status, baseline=baseline))))[0]
    assert [child.tag for child in suite.find("testcase") if child.tag != "system-out"] == outcome
    totals = [int(suite.get(name)) for name in ("tests", "failures", "errors", "skipped")]
    assert totals == [1, *(outcome.count(tag) for tag in ("failure", "error", "skipped"))]


def test_a_missing_shard_is_never_green():
    made = run(cell(), missing_shards=[Shard(index=2, count=2, plan="p")])
    assert ElementTree.fromstring(junit.render(made)).get("errors") == "1"
    assert "shard 2/2" in markdown.render(made)
    assert "incomplete" in badge.render(made)


def test_the_badge_counts_known_failures_as_failures_and_names_caveats():
    title = ElementTree.fromstring(badge.render(run_with_every_caveat()))[0].text
    assert title == "runparity: 4/7 pass (1 emulated, 1 fallback, 1 override, 1 simulated)"


def test_failures_that_differ_only_in_shapes_and_paths_share_a_defect():
    made = run(
        cell("a", "error", message="no kernel for 2x3 in /var/a1/m.mlir"),
        cell("b", "error", message="no kernel for 7x1x9 in /var/zz/m.mlir"),
        cell("c", "error", message="out of registers"),
    )
    first, second, third = (row["defect"] for row in csv_rows(made))
    assert first == second != third


def test_every_format_names_a_failures_defect():
    made = run(cell("a", "error", message="out of registers"), cell("b"))
    (defect,) = made.defects
    assert f"`{defect.id}` **uncatalogued**" in markdown.render(made).partition("## Defects")[2]
    assert [row["defect"] for row in csv_rows(made)] == [defect.id, ""]
    assert f"defect: {defect.title} (uncatalogued" in junit.render(made).decode()


def test_a_run_of_some_vectors_says_so_in_its_badge_and_its_commands():
    made = run(cell("a"), selection={"vectors": ["ordinary", "special"]})
    title = ElementTree.fromstring(badge.render(made))[0].text
    assert title == "runparity: 1/1 pass, ordinary and special vectors only"
    assert made.command(made.cells[0]).endswith(" --vectors ordinary,special")


@pytest.mark.parametrize(("baseline", "colour"), [(None, badge._GREY), ("known", badge._AMBER)])
def test_an_inconclusive_cell_is_no_verdict_and_says_why(baseline, colour):
    passes = (cell(f"c{n}") for n in range(200))
    made = run(cell("vague", vectors=[inconclusive()], baseline=baseline), *passes)
    text = markdown.render(made)
    assert "| 200 | 0 | 0 | 0 | 1 inconclusive |" in text
    assert "| `ops/vague-float32` |" in text.partition("## Matrix")[2]
    assert WHY in text
    assert WHY in junit.render(made).decode()
    assert (csv_rows(made)[0]["status"], csv_rows(made)[0]["message"]) == ("inconclusive", WHY)
    assert "200/201 pass, 1 inconclusive" in badge.render(made)
    assert colour in badge.render(made)


@pytest.mark.parametrize("kind", ["special-values", "overwritten-input"])
def test_no_failure_has_perfect_figures(kind):
    perfect = {"max_abs_error": 0, "max_ulps": 0, "snr_db": math.inf, "allowance_used": 0}
    (row,) = csv_rows(run(cell(vectors=[vector(status="mismatch", kind=kind, **perfect)])))
    assert [row[name] for name in perfect] == [""] * 4


def test_a_flat_tolerance_and_a_strict_export_are_shown():
    made = run(cell(vectors=[vector(flat_tolerance=True)], strict_export=True))
    (row,) = csv_rows(made)
    assert row["flat_tolerance"] == row["strict_export"] == "True"
    assert "pass _flat-tolerance_" in markdown.render(made)
    assert "flat-tolerance\nexported with strict=True" in junit.render(made).decode()

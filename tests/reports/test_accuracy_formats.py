import csv
import io
import math
import random
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from runparity.reports import csv as csv_report
from runparity.reports import html, junit, markdown

from made_models import blamed_on_a_layer, deep_name, layer, quantised, ratios
from made_runs import MARKUP, cell, run, vector
from runparity import Accuracy


def csv_rows(*cells):
    return list(csv.DictReader(io.StringIO(csv_report.render(run(*cells)))))


def models_in_markdown(*cells):
    return markdown.render(run(*cells)).partition("## Accuracy and layers")[2].partition("## ")[0]


def test_markdown_gives_the_figures_and_the_first_wrong_layer():
    exact = quantised("good", "pass", (30, math.inf, None), layers=[])
    bad = blamed_on_a_layer()
    text = models_in_markdown(exact, cell("plain"), bad)
    assert [line for line in text.splitlines() if line.startswith("| `")] == [
        f"| `ops/bert-float32` | `npu` | **mismatch (values)** _by-layers_ `{bad.defect}` "
        f"| 22.8 dB | 14.0 dB | 13.0 dB | further | `{deep_name(121)}` |",
        "| `ops/good-float32` | `npu` | pass | 30.0 dB | exact |  |  |  |",
    ]
    assert "_by-layers_: the whole model could not tell" in text


def test_markdown_gives_a_float_model_its_layer_alone():
    bad = cell(status="mismatch", layers=[layer("fc", "mismatch")])
    text = models_in_markdown(bad)
    assert f"| **mismatch (values)** `{bad.defect}` | `fc` |" in text
    assert "Quantising" not in text


def test_markdown_keeps_failures_when_every_cell_is_narrowed():
    passes = (quantised(f"c{n}", "pass", layers=[]) for n in range(60))
    text = models_in_markdown(*passes, quantised("last", layers=[]))
    assert "ops/last" in text
    assert "Not shown: 11 more cells" in text


def test_csv_adds_its_columns_after_the_others():
    (before,) = csv_rows(cell())
    plain, blamed, lost = csv_rows(
        cell(), blamed_on_a_layer(), quantised("lost", figures=(math.inf, -math.inf, None))
    )
    assert list(plain)[: len(before)] == list(before)
    added = list(plain)[len(before) :]
    assert {name: blamed[name] for name in added} == {
        "quantising_db": "22.8",
        "runtime_db": "14.0",
        "delivered_db": "13.0",
        "max_steps": "14.0",
        "first_wrong_layer": deep_name(121),
        "by_layers": "True",
    }
    assert [plain[name] for name in added] == [""] * 5 + ["False"]
    assert [lost[name] for name in added[:3]] == ["inf", "'-inf", ""]


def test_junit_gives_them_with_the_failure_and_with_a_pass():
    made = run(blamed_on_a_layer(), quantised("good", "pass", (30, math.inf, None), layers=[]))
    bad, good = ElementTree.fromstring(junit.render(made)).iter("testcase")
    lines = (
        f"first wrong layer: {deep_name(121)}\n"
        "accuracy on vector ordinary: quantising 22.8 dB, runtime 14.0 dB, delivered 13.0 dB\n"
        "largest error in steps: 14"
    )
    assert lines in bad.findtext("failure")
    assert bad.findtext("system-out") == f"defect: {made.defects[0].label()}\nby-layers\n{lines}"
    assert good.findtext("system-out").endswith("quantising 30.0 dB, runtime exact")


def test_a_run_without_such_models_gains_nothing():
    plain = cell(vectors=[vector()])
    assert models_in_markdown(plain) == ""
    assert list(csv_rows(plain)[0])[-1] == "defect"
    assert b"system-out" not in junit.render(run(plain))


def test_a_module_name_stays_text():
    bad = quantised(layers=[layer(MARKUP, "mismatch")])
    assert "<img" not in MarkdownIt().enable("table").render(markdown.render(run(bad)))
    assert csv_rows(bad)[0]["first_wrong_layer"].startswith("'=1+1")
    assert "<img src=x" in ElementTree.fromstring(junit.render(run(bad))).findtext(".//failure")


@pytest.mark.parametrize(
    ("delivered", "nearness"),
    [(-math.inf, "further"), (18.4, "further"), (21.4, "about as near"), (21.6, "nearer")],
)
def test_a_small_gap_is_about_as_near(delivered, nearness):
    assert Accuracy(**ratios(20, 20, delivered)).nearness == nearness


def test_a_layer_costs_the_page_few_bytes_and_the_run_keeps_its_digits():
    noise = random.Random(0)

    def noisy():
        return ratios(*(noise.uniform(20, 60) for _ in range(3)))

    layers = [
        layer(deep_name(n), own=noisy(), total=noisy(), allowance_used=noise.random())
        for n in range(1000)
    ]
    made = run(quantised(layers=layers))
    stored = made.model_dump_json()
    # The search needs each name as plain text.
    most = sum(55 + len(each.name) for each in made.cells[0].layers)
    assert len(html.render(made)) - len(html.render(run(quantised(layers=[])))) < most
    assert made.model_dump_json() == stored

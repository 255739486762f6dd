import math

import pytest

from made_models import blamed_on_a_layer, deep_layers, deep_name, layer, quantised, ratios
from made_runs import MARKUP, cell, inconclusive, run, vector

expect = pytest.importorskip("playwright.sync_api").expect

INF = math.inf
DASH = "\u2013"


@pytest.fixture
def opened(page, show):
    def open_cell(made, width=1280):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto("about:blank")
        show(run(made), cell=made.id)
        panel = page.get_by_role("dialog")
        expect(panel).to_be_visible()
        return panel

    return open_cell


def part(panel, name):
    return panel.get_by_role("region", name=name, exact=True)


def rows(panel):
    return panel.locator(".layers tbody tr:visible")


def test_the_first_screen_says_what_differs_who_gains_and_where_it_begins(opened):
    panel = opened(quantised(max_steps=3))
    expect(panel.locator(".findings li")).to_contain_text(
        [
            "differs from its reference",
            "further from the float model than its reference is: 13.0 dB against 22.8 dB",
            f"begins in layer {deep_name(121)}. On PyTorch's own inputs, 2 of 200 layers are wrong",
            "3 steps of the quantised output.",
        ]
    )
    expect(panel.locator(".tile")).to_contain_text(
        ["22.8 dBThe cost of quantising", "14.0 dBThe runtime's own fault", "13.0 dBWhat you get"]
    )
    expect(panel.locator(".tiles")).to_be_in_viewport(ratio=1)
    expect(panel.locator(".listing").first.locator("th").last).to_have_text("Steps")


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"figures": (20, 21, 30)}, "It is nearer the float model"),
        ({"figures": (20, 21, 21.4)}, "about as near"),
        ({"figures": (INF, 21, INF)}, "about as near the float model as its reference is: exact"),
        ({"figures": (20, -INF, -INF)}, "further from the float model than its reference is: -∞"),
        ({"status": "pass", "figures": (20, INF, 20)}, "equals its reference"),
        ({"status": "pass"}, "agrees with its reference, within the allowance"),
        ({"status": "pass", "by_parts": True}, "agrees with its reference, layer by layer"),
        ({"status": "inconclusive"}, "may or may not differ"),
        ({"layers": [layer("a"), layer("b")]}, "Suspect what lies between them"),
        ({"layers": [layer("a"), layer("b", "inconclusive")]}, "1 of 2 layers passes."),
    ],
)
def test_findings_follow_the_figures(opened, fields, text):
    expect(opened(quantised(**{"layers": [], **fields})).locator(".findings")).to_contain_text(text)


def test_an_overwritten_input_is_not_called_a_difference(opened):
    panel = opened(quantised(kind="overwritten-input", layers=[]))
    expect(panel.locator(".findings")).not_to_contain_text("differs")


def test_the_chart_keeps_own_error_apart_and_marks_wrong_layers(opened):
    chart = opened(quantised()).get_by_role("img", name=f"first wrong: {deep_name(121)}")
    expect(chart.locator(".heading")).to_contain_text(["Own error", "Total error"])
    expect(chart.locator(".trace")).to_have_count(6)
    expect(chart.locator(".band[data-outcome=wrong]")).to_have_count(4)
    expect(chart.locator(".flag")).to_have_text("first wrong: 30.attention.self.value")
    expect(chart.locator(".target").nth(122)).to_contain_text(
        "runtime 65.5 dB, delivered 45.5 dB total: quantising 24.8 dB, runtime 14.0 dB"
    )


def test_a_long_table_opens_at_the_fault_and_can_be_searched(opened, page):
    panel = opened(quantised())
    part(panel, "Table of layers").scroll_into_view_if_needed()
    expect(rows(panel).nth(121)).to_be_in_viewport()
    expect(rows(panel).nth(121).locator("td")).to_have_text(
        ["mismatch", "14\u00d7", "14", "47.0", "12.0", "11.9", "24.8", "14.0", "13.0"]
    )
    panel.get_by_label("Hide those that pass").check()
    expect(rows(panel)).to_have_count(2)
    part(panel, "Table of layers").press("ArrowDown")
    expect(panel.locator(".picked")).to_contain_text(deep_name(170))
    panel.get_by_label("Find a layer").fill("encoder VALUE")
    expect(rows(panel)).to_have_count(1)
    panel.locator(".target").nth(7).click()
    expect(rows(panel).nth(7)).to_be_in_viewport()
    expect(panel.locator(".picked")).to_contain_text(deep_name(7))


def test_values_from_a_layer_are_said_to_be_and_the_mark_is_explained(opened, page):
    panel = opened(blamed_on_a_layer())
    expect(panel).to_contain_text(f"These are from layer {deep_name(121)} on PyTorch's inputs")
    expect(panel).to_contain_text(f"14 steps of the quantised output of {deep_name(121)}")
    expect(panel).to_contain_text("by-layers The whole model could not tell")
    expect(page.locator("footer")).to_contain_text("By-layers")


def test_a_float_model_shows_only_the_figure_that_it_has(opened):
    layers = [layer(name, own=ratios(runtime=138.04)) for name in "ab"]
    panel = opened(cell(vectors=[vector()], layers=layers))
    expect(rows(panel)).to_have_text(["apass138.0", "bpass138.0"])
    expect(panel.locator(".trace")).to_have_count(1)
    expect(panel).not_to_contain_text("quantising")


@pytest.mark.parametrize(
    ("figures", "written"),
    [
        ([INF, -INF, None, 30, math.nan], ["exact", "-∞", DASH, "30.0", DASH]),
        ([INF], ["exact"]),
        ([-INF], ["-∞"]),
        ([-3000, 3000], ["-3000.0", "3000.0"]),
    ],
)
def test_any_figure_is_drawn_inside_the_chart(opened, figures, written):
    layers = [layer(f"l{n}", own=ratios(runtime=figure)) for n, figure in enumerate(figures)]
    panel = opened(quantised(figures=(None, -INF, INF), layers=layers))
    expect(panel.locator(".tile b")).to_have_text([DASH, "-∞ dB", "exact"])
    expect(rows(panel).locator("td:last-child")).to_have_text(written)
    dots = panel.locator(".dots").get_attribute("d").split("M")[1:]
    assert len(dots) == len(written) - written.count(DASH)
    height = float(panel.locator(".chart").get_attribute("height"))
    assert all(0 < float(dot.removesuffix("h0").split()[1]) < height for dot in dots)


def test_layers_without_figures_have_a_table_and_no_chart(opened):
    layers = [layer("a", "inconclusive", allowance_used=0.1)]
    panel = opened(cell(vectors=[inconclusive()], layers=layers))
    expect(rows(panel)).to_have_text(["ainconclusive"])
    expect(panel.locator(".chart")).to_have_count(0)


def test_each_vector_shows_its_figures_also_from_an_older_run(opened):
    vectors = [
        vector(accuracy=ratios(30, 50, 30)),
        vector("huge", accuracy=ratios(3, INF, 3)),
        vector("tiny", quantisation_snr_db=7),
    ]
    panel = opened(cell(vectors=vectors))
    for name, text in {"huge": "quantising 3.0 dB, runtime exact", "tiny": "SNR of 7 dB"}.items():
        panel.get_by_role("button", name=name).click()
        expect(panel).to_contain_text(text)


@pytest.mark.parametrize(
    ("drift", "text", "charts"),
    [
        ({"calls": 3, "snr_db": [INF, None, 9], "parts_at": 0}, "at call 0, and has 9.0 dB", 1),
        ({"calls": 2, "snr_db": [None, None]}, "PyTorch's integers up to call 1", 0),
        ({"calls": 0}, "no output", 0),
    ],
)
def test_drift_stands_apart_as_no_verdict(opened, drift, text, charts):
    panel = opened(cell(vectors=[vector(drift=drift)]))
    free = part(panel, "Running free")
    expect(free).to_contain_text("no verdict")
    expect(free).to_contain_text(text)
    expect(free.locator(".chart")).to_have_count(charts)
    expect(panel.locator(".verdict")).to_have_text("pass")


def test_an_ordinary_cell_has_none_of_this(opened):
    panel = opened(cell(vectors=[vector()]))
    expect(panel.locator("section")).to_have_count(0)
    expect(panel).not_to_contain_text("Steps")


def test_module_names_stay_text(opened, page):
    texts = {"module": MARKUP, "ops": [MARKUP], "message": MARKUP}
    layers = [layer(MARKUP, "mismatch", own=ratios(1, 2, 3), **texts)]
    panel = opened(quantised(layers=layers, layer=MARKUP, max_steps=1))
    for place in (".findings", ".layers", ".picked", ".target"):
        expect(panel.locator(place)).to_contain_text("</script><img src=x")
    expect(page.locator("img")).to_have_count(0)


@pytest.mark.parametrize("width", [390, 1280])
def test_nothing_is_wider_than_the_panel(opened, page, width):
    layers = [layer("x" * 300, "mismatch"), *deep_layers()]
    panel = opened(quantised(layers=layers), width=800 if width == 390 else 390)
    page.set_viewport_size({"width": width, "height": 800})
    page.wait_for_function(
        """() => {
          const chart = document.querySelector(".chart");
          return Math.abs(chart.getBBox().width - chart.clientWidth) < 15;
        }"""
    )
    for box in (panel, panel.locator(".layers")):
        assert box.evaluate("box => box.scrollWidth <= box.clientWidth")


@pytest.mark.parametrize(("status", "blocks"), [("pass", 1), ("mismatch", 0)])
def test_the_code_that_keeps_modules_in_float32_is_given_once_confirmed(opened, status, blocks):
    kept = {"name": MARKUP, "module": "LayerNorm", "cause": "runtime", "overflows": True}
    promotion = {"modules": [kept], "status": status, "code": "keep(model)\n" * 40}
    panel = opened(cell(status="mismatch", dtype="float16", promotion=promotion))
    shown = part(panel, "Modules to keep in float32")
    expect(shown).to_contain_text("LayerNorm overflows on the runtime")
    expect(shown.locator("img")).to_have_count(0)
    expect(shown.get_by_role("button", name="Copy the code")).to_have_count(blocks)
    starts = shown.locator("pre").evaluate_all("all => all.map(code => code.scrollTop)")
    assert starts == [0] * blocks

"""The page and the Markdown of a check open on its answer."""

import pytest
from runparity.reports import html, markdown

from made_runs import MARKUP, cell, run, vector
from runparity import Agreement
from runparity._runs.defects.catalogue import Toolchain
from runparity._runs.unrecorded import has_own_heading

expect = pytest.importorskip("playwright.sync_api").expect

OPS = ["aten.linear.default", "aten.relu.default"]
DOUBT = "it ran only on random input"
FILE = {"artifact": [{"path": "app.onnx", "sha256": "0", "size": 1}]}


def sample(name, snr, status="pass"):
    worst = {"index": [0], "expected": 1.0, "actual": 2.0, "error": 1.0, "allowance": 0.1}
    wrong = {"worst": worst, "message": "expected 1, got 2"} if status == "mismatch" else {}
    return vector(name, status, stage="compare", snr_db=snr, **wrong)


def own(runner="npu", **fields):
    fields = {"vectors": [sample(f"s{n}", 100 + n) for n in range(32)], **fields}
    return cell("net", runner=runner, tags=["own-model"], ops=OPS, source="check.py", **fields)


def figure(name, value, samples=32, **fields):
    return Agreement(name=name, value=value, samples=samples, predictions=samples, **fields)


def wrong(**fields):
    good = [sample(f"s{n}", 100 + n) for n in range(30)]
    vectors = [*good, sample("bad", 20, "mismatch"), sample("worse", 3, "mismatch")]
    layers = [{"name": "stem", "status": "pass"}, {"name": "block.conv1", "status": "mismatch"}]
    return own(vectors=vectors, layers=layers, **fields)


def test_the_page_opens_on_the_answer_then_the_worst_samples_then_the_layers(page, show):
    cost = {"artifact_bytes": 2048, "compile_seconds": 1.5}
    show(run(own("gpu", doubts=[DOUBT], cost=cost), wrong()))
    expect(page.locator("h1")).to_contain_text("npu is wrong on 2 of 32 samples")
    expect(page.locator("header .doubt")).to_have_text(f"gpu: {DOUBT}.")
    samples, layers = page.get_by_label("Worst samples"), page.get_by_label("By layer")
    expect(samples.locator("td[data-label=Sample]")).to_have_text(
        ["worse", "bad", "s0", "s1", "s2"]
    )
    expect(samples.get_by_role("button", name="worse")).to_be_in_viewport()
    assert samples.bounding_box()["y"] < layers.bounding_box()["y"]
    page.get_by_role("button", name="gpu").click()
    expect(page.locator(".report")).to_contain_text("2.0 KiB on disk, compiled in 1.5 s")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_an_unknown_cause_gets_no_guessed_title(page, show):
    made = run(wrong())
    (defect,) = made.defects
    assert defect.label(made.cells[0].id) == (
        "Wrong values: the cause is not known yet (uncatalogued)"
    )
    show(made)
    expect(page.locator(".report .cause")).to_contain_text("The cause is not known yet")
    expect(page.locator(".report .command")).to_contain_text("runparity explain check.py")
    assert "without the file" in markdown.render(run(wrong(), environment=FILE))


def test_a_known_defect_is_named_with_its_fix(page, show):
    known = {"id": "npu-sums", "title": "Sums slip", "fixed_in": "2.0"}
    signs = [{"ops": "linear relu"}]
    show(run(wrong(), catalogue=[Toolchain(runners="npu", defect=[{**known, "signs": signs}])]))
    said = "This is a known defect: Sums slip (npu-sums). Release 2.0 fixes it."
    expect(page.locator(".report .cause")).to_contain_text(said)
    page.get_by_role("button", name="About this defect").click()
    expect(page.locator(".defect[open]")).to_contain_text("Sums slip")


def test_a_gate_that_was_not_measured_is_never_met(page, show):
    few = figure("snr", 40, samples=3, requirements={"snr>=20": True})
    made = run(own(gates=["snr>=20"], agreement=[few], quantised="8-bit weights"), environment=FILE)
    show(made)
    expect(page.get_by_label("Agreement with PyTorch")).to_contain_text("snr>=20 not measured")
    expect(page.locator("header .doubt").first).to_contain_text("only 3 of 32 samples")
    for text in (page.locator("header, main").all_inner_texts(), [markdown.render(made)]):
        assert not {"met", "meets", "matches"} & set(" ".join(text).split())


def test_a_quantised_pass_says_what_it_was_measured_against(page, show):
    met = figure("snr", 40, requirements={"snr>=20": True})
    layers = [{"name": "stem", "status": "pass"}]
    file = own(gates=["snr>=20"], agreement=[met], quantised="8-bit weights", layers=layers)
    show(made := run(file, environment=FILE))
    expect(page.locator(".report")).to_contain_text("measured against the float model")
    expect(page.locator(".report .findings")).not_to_contain_text("within the allowance")
    assert "measured against the float model" in markdown.render(made)
    ops = ["quantized_decomposed.quantize_per_tensor.default"]
    quantised = cell(ops=ops, vectors=[sample("ordinary", 90)])
    show(run(quantised), cell=quantised.id)
    page.reload()
    expect(page.get_by_role("dialog")).to_contain_text("against the same quantised model")


def test_a_figure_that_says_nothing_is_left_out(page, show):
    made = run(own(agreement=[figure("top1", 1, samples=1), figure("cosine", 0.5)]))
    show(made)
    expect(page.get_by_label("Agreement with PyTorch")).to_contain_text("cosine")
    assert "top1" not in page.locator("main").inner_text() + markdown.render(made)


def test_the_markdown_opens_on_the_answer():
    text = markdown.render(run(own("gpu", doubts=[DOUBT]), wrong()))
    assert text.startswith("# gpu matches PyTorch on all 32 samples. npu is wrong on 2 of 32")
    order = [DOUBT, "| Runtime | Verdict", "| `worse`", "| `bad`", "beginning with `block.conv1`"]
    assert sorted(order, key=text.index) == order


def test_a_users_text_stays_text_in_the_answer(page, show):
    made = run(own(vectors=[vector(MARKUP, "error", message=MARKUP)]), own("b", doubts=[MARKUP]))
    show(made)
    expect(page.locator(".report .verdict")).to_contain_text("<img src=x")
    assert page.locator("img").count() == 0
    text = markdown.render(made)
    assert not any(part in text for part in ("<img", "[a](b)", " @all", "\x1b", "\n# f"))


def test_the_reports_of_a_check_are_known_without_their_record(tmp_path):
    for name, report in (("matrix.html", html), ("matrix.md", markdown)):
        (tmp_path / name).write_text(report.render(run(wrong())), encoding="utf-8")
        assert has_own_heading(tmp_path / name)


def test_the_search_finds_a_layer(page, show):
    show(run(wrong(), own("gpu")), q="block.conv1")
    expect(page.locator("#count")).to_contain_text("1 cell matches")

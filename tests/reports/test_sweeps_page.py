"""The accuracy table and its plots, from sweeps that really ran."""

import re

import pytest
import torch
from runparity.reports import markdown

from harness import ROOT, job_of, spec_of
from runparity import Run, Sweep
from runparity._engine.engine import Engine
from runparity._engine.settings import EngineSettings
from runparity._terminal.sweeps import sweep_lines

FLAWED = f"{ROOT}/tests/sweeps/data/flawed.py:Flawed"
expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture(scope="module")
def swept(shared_pool):
    job = job_of(lambda: (torch.atan, Sweep(torch.float16)), "<b>atan")
    specs = [
        spec_of(FLAWED, fault=fault).model_copy(update={"name": name})
        for name, fault in {"good": "none", "bad": "beyond 8"}.items()
    ]
    with Engine(EngineSettings(), shared_pool) as engine:
        return Run(cells=[engine.evaluate(job, spec).cell for spec in specs])


def test_runners_stand_beside_pytorch_and_each_has_a_plot(swept, show, page):
    show(Run.model_validate_json(swept.model_dump_json()), view="accuracy")
    row = page.locator("table.sweeps > tbody > tr").first
    expect(row).to_contain_text("<b>atan")
    expect(row.locator("td")).to_contain_text(["all 65,536", "0.50", "0.50", "804"])
    expect(page.locator(".ulps .heading")).to_have_text(["good", "bad", "PyTorch"])
    expect(page.locator(".swept")).to_contain_text("x < 8.00781")
    row.locator('[data-outcome="wrong"] button').click()
    expect(page.locator("#cell .ulps")).to_have_count(1)
    expect(page.locator("#cell")).to_contain_text("Input, worst first")
    expect(page.locator("#cell .figures thead")).not_to_contain_text("ULPs")


def test_on_a_phone_each_plot_is_whole(swept, show, page):
    page.set_viewport_size({"width": 390, "height": 800})
    show(swept, view="accuracy")
    expect(page.locator(".ulps")).to_have_count(3)
    for box in (plot.bounding_box() for plot in page.locator(".ulps").all()):
        assert 300 < box["width"] <= 390 - box["x"]


def test_the_summary_and_the_terminal_have_the_largest_errors(swept):
    figures = r"0\.50 \([\d.]+%\)"
    row = rf"all 65,536 \| {figures} \| {figures} \| \*\*804 \(\d+\.\d+%\)\*\*"
    assert re.search(row, markdown.render(swept))
    assert "x < 8.00781" in "\n".join(map(str, sweep_lines(swept)))

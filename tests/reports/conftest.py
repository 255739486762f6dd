"""A browser for the tests of pages."""

import shutil
from urllib.parse import urlencode

import pytest
from runparity.reports import html

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture(scope="module")
def tab():
    playwright = pytest.importorskip("playwright.sync_api")
    playwright.expect.set_options(timeout=30_000)
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser.new_page(offline=True)
        browser.close()


@pytest.fixture
def page(tab):
    problems = []

    def note(problem):
        if not getattr(problem, "url", "").startswith(("file:", "data:", "blob:")):
            problems.append(problem)

    for event in ("pageerror", "request"):
        tab.on(event, note)
    tab.set_viewport_size({"width": 1280, "height": 800})
    yield tab
    for event in ("pageerror", "request"):
        tab.remove_listener(event, note)
    assert problems == []


@pytest.fixture
def show(page, tmp_path):
    def open_report(made, **state):
        file = tmp_path / "matrix.html"
        file.write_text(html.render(made), encoding="utf-8")
        page.goto(f"{file.as_uri()}#{urlencode(state)}")

    return open_report

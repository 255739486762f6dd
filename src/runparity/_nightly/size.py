"""Keeps a channel's site small enough to publish. The history itself loses nothing."""

from html import escape
from pathlib import Path

from runparity._base.text import counted
from runparity._runs import ownership
from runparity._runs.history import History, RunTotals

# GitHub Pages takes 1 GB, and a site has at most two channels.
MOST_BYTES = 400 * 10**6


def shorten_old_pages(site: Path, history: History) -> None:
    """The oldest nights get a short page in place of their matrix, so that no link breaks."""
    excess = sum(file.stat().st_size for file in site.rglob("*") if file.is_file()) - MOST_BYTES
    for night in history.runs:
        if excess <= 0:
            return
        page = site / "runs" / night.name / "matrix.html"
        excess -= page.stat().st_size
        ownership.write(page, _short_page(night, site.name))
        excess += page.stat().st_size


def head(title: str) -> str:
    """The start of a page that no template makes. `title` is HTML."""
    return f"""<!doctype html><meta charset="utf-8"><title>{title}</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>:root {{ color-scheme: light dark; font-family: system-ui }}</style>"""


def _short_page(night: RunTotals, channel: str) -> str:
    """Its title has the form of a matrix's, by which a copy without its record is known."""
    runners = night.runners.values()
    passed = sum(runner.statuses.get("pass", 0) for runner in runners)
    cells = counted(sum(sum(runner.statuses.values()) for runner in runners), "cell")
    headline = escape(f"{night.name}: {passed:,} of {cells} passed")
    folder = escape(f"history/{channel}/{night.name}")
    return f"""{head(f"{headline} · runparity")}
<p><a href="../../index.html">History</a>
<h1>{headline}</h1>{"" if night.complete else "<p>The night is incomplete."}
<p>This night's matrix is left out, to keep the site small enough to publish. To write it, run
<code>runparity report {folder}</code> in the folder that holds the history.
"""

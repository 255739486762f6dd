"""Writes the site of all the channels."""

from collections.abc import Iterable
from html import escape
from pathlib import Path

from runparity._nightly.home import BISECTIONS, Home, discard
from runparity._nightly.size import head, shorten_old_pages
from runparity._runs import ownership
from runparity._runs.defects.catalogue import Catalogue
from runparity._runs.public import public_view
from runparity._runs.publish import publish_history, require_room_for_site
from runparity._runs.store import load_run, report_files


def require_room(home: Home, channels: Iterable[str]) -> None:
    """The folder may hold a site of the user's own."""
    ownership.require_room(home.site / "index.html")
    for channel in {*channels, *home.published_channels()}:
        require_room_for_site(home.site / channel, [night.name for night in home.nights(channel)])
        ownership.require_room(home.site / channel / BISECTIONS)


def publish(home: Home, keep: int, catalogue: Catalogue) -> None:
    """Drop all but the last nights, and write the pages."""
    sections = []
    for channel in home.published_channels():
        site = home.site / channel
        for expired in home.nights(channel)[:-keep]:
            discard(expired)
            ownership.clear(report_files(site / "runs" / expired.name))
        kept = home.nights(channel)
        history = publish_history(kept, site, None, catalogue)
        pages = {"last night": "latest/matrix.html", "history": "index.html"}
        ownership.remove([site / BISECTIONS])
        if ownership.own([kept[-1] / BISECTIONS]):
            ownership.write(site / BISECTIONS, _public_bisections(kept[-1]))
            pages["bisections"] = BISECTIONS
        shorten_old_pages(site, history)
        name = escape(channel)
        anchors = " · ".join(f'<a href="{name}/{to}">{text}</a>' for text, to in pages.items())
        badge = f'<img src="{name}/latest/badge.svg" alt="Cells that passed">'
        sections.append(f"<h2>The {name} releases</h2><p>{badge}<p>{anchors}")
    if sections:
        ownership.write(home.site / "index.html", "\n".join([head("runparity nightly"), *sections]))


def _public_bisections(night: Path) -> str:
    """With no host name or absolute path, like a note of that night in a report."""
    text = (night / BISECTIONS).read_text("utf-8", "replace")
    return public_view(load_run(night).model_copy(update={"cells": [], "notes": [text]})).notes[0]

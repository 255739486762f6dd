"""Writes the site of all the channels."""

from collections.abc import Iterable
from html import escape
from pathlib import Path

from runparity._base.files import opening_of, write_atomically
from runparity._nightly.home import BISECTIONS, Home, discard, has_bisections, remove_if_empty
from runparity._nightly.size import shorten_old_pages
from runparity._runs.defects.catalogue import Catalogue
from runparity._runs.ownership import remove_reports, require_own
from runparity._runs.public import public_view
from runparity._runs.publish import publish_history, require_room_for_site
from runparity._runs.store import load_run

_HEAD = '<!doctype html><meta charset="utf-8"><title>runparity nightly</title>'
_STYLE = "<style>:root { color-scheme: light dark; font-family: system-ui }</style>"


def require_room(home: Home, channels: Iterable[str]) -> None:
    """The folder may hold a site of the user's own."""
    index = home.site / "index.html"
    require_own(index, opening_of(index).startswith(_HEAD))
    for channel in {*channels, *home.published_channels()}:
        require_room_for_site(home.site / channel, [night.name for night in home.nights(channel)])
        require_own(home.site / channel / BISECTIONS, has_bisections(home.site / channel))


def publish(home: Home, keep: int, catalogue: Catalogue) -> None:
    """Drop all but the last nights, and write the pages."""
    sections = []
    for channel in home.published_channels():
        site = home.site / channel
        for expired in home.nights(channel)[:-keep]:
            discard(expired)
            remove_reports(site / "runs" / expired.name)
            remove_if_empty(site / "runs" / expired.name)
        kept = home.nights(channel)
        history = publish_history(kept, site, None, catalogue)
        pages = {"last night": "latest/matrix.html", "history": "index.html"}
        (site / BISECTIONS).unlink(missing_ok=True)
        if has_bisections(kept[-1]):
            write_atomically(site / BISECTIONS, _public_bisections(kept[-1]))
            pages["bisections"] = BISECTIONS
        shorten_old_pages(site, history)
        name = escape(channel)
        anchors = " · ".join(f'<a href="{name}/{to}">{text}</a>' for text, to in pages.items())
        badge = f'<img src="{name}/latest/badge.svg" alt="Cells that passed">'
        sections.append(f"<h2>The {name} releases</h2><p>{badge}<p>{anchors}")
    if sections:
        write_atomically(home.site / "index.html", "\n".join([_HEAD, _STYLE, *sections]))


def _public_bisections(night: Path) -> str:
    """With no host name or absolute path, like a note of that night in a report."""
    text = (night / BISECTIONS).read_text("utf-8", "replace")
    return public_view(load_run(night).model_copy(update={"cells": [], "notes": [text]})).notes[0]

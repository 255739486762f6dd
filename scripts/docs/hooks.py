"""Lets MkDocs build pages whose links are written for the repository, as GitHub shows them."""

import logging
import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[2].resolve()
DOCS = ROOT / "docs"
# The pages at the top of the repository, and their places in the site.
PLACES = {ROOT / "README.md": DOCS / "index.md", ROOT / "CHANGELOG.md": DOCS / "changelog.md"}
SOURCES = {place: source for source, place in PLACES.items()}
RELATIVE_LINK = re.compile(r"\[(?P<text>[^][]*)\]\((?P<path>[\w./-]+)(?P<anchor>#[\w-]+)?\)")

log = logging.getLogger("mkdocs.hooks")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for source, place in PLACES.items():
        files.append(File.generated(config, place.name, abs_src_path=str(source)))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    """The site holds no source files, so a link to one is checked and becomes plain text."""
    place = DOCS / page.file.src_uri
    folder = SOURCES.get(place, place).parent

    def relink(link: re.Match[str]) -> str:
        target = (folder / link["path"]).resolve()
        target = PLACES.get(target, target)
        if target.is_relative_to(DOCS):
            path = os.path.relpath(target, place.parent)
            return f"[{link['text']}]({path}{link['anchor'] or ''})"
        if not target.exists():
            log.warning("%s links to %s, which does not exist", page.file.src_uri, link["path"])
        return link["text"]

    return RELATIVE_LINK.sub(relink, markdown)

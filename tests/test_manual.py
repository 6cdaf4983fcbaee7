"""The README's first commands print what it shows, and the manual's links lead somewhere."""

import re
import shlex
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("edge_client/**/*.md")]


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def anchors_of(page):
    """Returns the ids that GitHub gives to a page's headings."""
    tokens = tokens_of(page)
    headings = (tokens[n + 1].content for n, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def relative_links_of(page):
    parts = (part for token in tokens_of(page) for part in token.children or ())
    links = (part.attrs.get("href") or part.attrs.get("src") for part in parts)
    return [link for link in links if link and "://" not in link]


def test_every_relative_link_leads_to_its_file_and_heading():
    anchors = {page: anchors_of(page) for page in PAGES}
    links = [(page, link) for page in PAGES for link in relative_links_of(page)]

    def leads_somewhere(page, link):
        path, _, anchor = link.partition("#")
        target = (page.parent / path).resolve() if path else page
        return anchor in anchors.get(target, ()) if anchor else target.exists()

    assert len(links) > 100
    assert [f"{page.name}: {link}" for page, link in links if not leads_somewhere(page, link)] == []


def test_the_readme_leads_from_a_map_to_the_route_that_it_shows(cli, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    blocks = [token.content for token in tokens_of(ROOT / "README.md") if token.type == "fence"]
    at = next(n for n, block in enumerate(blocks) if "edgenavi site import" in block)
    lines = [shlex.split(line, comments=True) for line in blocks[at].splitlines()]
    outputs = [cli(*arguments).stdout for program, *arguments in lines if program == "edgenavi"]
    assert outputs[-1] == blocks[at + 1]

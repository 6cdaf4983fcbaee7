"""The parts of a page. A page needs no other file, and its policy lets it fetch and run nothing."""

from collections.abc import Iterable, Mapping, Sequence
from xml.etree.ElementTree import tostring

from edgenavi.experiments.reporting.markup import Content, Element, stylesheet, tag
from shared.privacy.accounting import DELTA
from shared.settings.choices import flatten
from shared.settings.schema import Settings
from shared.versions import describe_versions

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def document(name: str, lead: str, facts: Mapping[str, str], *sections: Element | None) -> bytes:
    present = [each for each in sections if each is not None]
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        Element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{name}: edgenavi report"),
        stylesheet("pictures.css"),
        stylesheet("page.css"),
    )
    header = tag(
        "header",
        tag("h1", name),
        tag("p", lead),
        tag("dl", (tag("div", tag("dt", label), tag("dd", value)) for label, value in facts.items())),
        tag("nav", (tag("a", each[0].text, href=f"#{each.get('id')}") for each in present)),
    )
    page = tag("html", head, tag("body", header, tag("main", present)), lang="en")
    # JSON can hold half of a surrogate pair, which UTF-8 cannot.
    return f"<!DOCTYPE html>\n{tostring(page, 'unicode', method='html')}\n".encode(errors="replace")


def section(title: str, *content: Content) -> Element:
    return tag("section", tag("h2", title), *content, id=title.lower().replace(" ", "-"))


def note(text: str) -> Element:
    return tag("p", text, class_="note")


def figure(title: str, *content: Content) -> Element:
    return tag("figure", tag("figcaption", title), *content)


def side_by_side(*figures: Content) -> Element:
    return tag("div", *figures, class_="pair")


def legend(kinds: Mapping[str, str]) -> Element:
    """`kinds` gives each label the class that colours what it names."""
    return tag("ul", (tag("li", tag("i", class_=k), label) for label, k in kinds.items()), class_="legend")


def table(rows: Iterable[Sequence[str]], words: Iterable[int] = (0,)) -> Element:
    """The header comes first. The columns in `words` are aligned left, and the others as numbers."""
    header, *body = rows
    left = set(words)

    def line(name: str, cells: Sequence[str]) -> Element:
        marks = ({"class_": "words"} if column in left else {} for column in range(len(cells)))
        return tag("tr", (tag(name, cell, **mark) for cell, mark in zip(cells, marks, strict=True)))

    parts = tag("thead", line("th", header)), tag("tbody", (line("td", cells) for cells in body))
    return tag("div", tag("table", parts), class_="scroll")


def folded(title: str, *content: Content) -> Element:
    return tag("details", tag("summary", title), *content)


def settings_section(settings: Settings, versions: Mapping[str, str], without: Sequence[str] = ()) -> Element:
    lines = (f"{key} = {value}" for key, value in flatten(settings).items() if key not in without)
    made_with = note(f"Versions: {describe_versions(versions)}.")
    return section("Settings", folded("All settings", tag("pre", "\n".join(lines))), made_with)


def privacy_fact(epsilon: float | None) -> dict[str, str]:
    return {} if epsilon is None else {f"largest epsilon, at delta {DELTA:g}": f"{epsilon:,.2f}"}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"

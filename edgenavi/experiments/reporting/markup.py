"""The HTML and SVG elements from which a report's page is built.

A page is a tree whose text is escaped when it is written, so a user's words cannot become markup. It needs no
other file, and its content security policy lets it fetch and run nothing.
"""

from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element as Element
from xml.etree.ElementTree import tostring

Content = Element | str | Iterable["Content"] | None

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def tag(name: str, *content: Content, **attributes: str | float) -> Element:
    """Returns an element. Write the attribute class as `class_`, and text-anchor as `text_anchor`."""
    element = Element(name)
    for key, value in attributes.items():
        element.set(key.rstrip("_").replace("_", "-"), value if isinstance(value, str) else _short(value))
    _append(element, content)
    return element


def picture(width: float, height: float, label: str, *content: Content) -> Element:
    """Returns an SVG that shrinks to fit, and that a screen reader announces as `label`."""
    box = f"0 0 {_short(width)} {_short(height)}"
    return tag("svg", *content, viewBox=box, width=width, height=height, role="img", aria_label=label)


def polyline(points: Iterable[tuple[float, float]], css_class: str) -> Element:
    return tag("polyline", points=" ".join(f"{_short(x)},{_short(y)}" for x, y in points), class_=css_class)


def document(name: str, lead: str, facts: Mapping[str, str], *sections: Element | None) -> bytes:
    """Returns a whole page: a header with the key `facts`, then those sections that are not None."""
    present = [each for each in sections if each is not None]
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        Element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{name}: edgenavi report"),
        tag("style", files(__package__).joinpath("page.css").read_text("utf-8")),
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


def legend(classes: Mapping[str, str]) -> Element:
    """Returns a chart's legend, from each label and the CSS class that draws its symbol."""
    return tag("ul", (tag("li", tag("i", class_=k), label) for label, k in classes.items()), class_="legend")


def table(rows: Iterable[Sequence[str]], text_columns: Iterable[int] = (0,)) -> Element:
    """Returns a table whose first row is its header. Text columns are aligned left, and others right."""
    header, *body = rows
    left = set(text_columns)

    def line(name: str, cells: Sequence[str]) -> Element:
        marks = ({"class_": "words"} if column in left else {} for column in range(len(cells)))
        return tag("tr", (tag(name, cell, **mark) for cell, mark in zip(cells, marks, strict=True)))

    parts = tag("thead", line("th", header)), tag("tbody", (line("td", cells) for cells in body))
    return tag("div", tag("table", parts), class_="scroll")


def collapsible(title: str, *content: Content) -> Element:
    return tag("details", tag("summary", title), *content)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _short(number: float) -> str:
    return f"{round(number, 2):g}"


def _append(parent: Element, content: Content) -> None:
    if isinstance(content, Element):
        parent.append(content)
    elif isinstance(content, str) and len(parent):
        parent[-1].tail = (parent[-1].tail or "") + content
    elif isinstance(content, str):
        parent.text = (parent.text or "") + content
    else:
        for each in content or ():
            _append(parent, each)

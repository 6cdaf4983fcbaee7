"""HTML and SVG as trees. Text is escaped when a tree is written, so a user's words cannot become markup."""

from collections.abc import Iterable
from importlib.resources import files
from xml.etree.ElementTree import Element as Element

Content = Element | str | Iterable["Content"] | None


def tag(name: str, *content: Content, **attributes: str | float) -> Element:
    """`class_` stands for class, and `text_anchor` for text-anchor."""
    element = Element(name)
    for key, value in attributes.items():
        element.set(key.rstrip("_").replace("_", "-"), value if isinstance(value, str) else _short(value))
    _append(element, content)
    return element


def picture(width: float, height: float, label: str, *content: Content) -> Element:
    """An SVG that shrinks to fit, and is called `label` by a screen reader."""
    box = f"0 0 {_short(width)} {_short(height)}"
    return tag("svg", *content, viewBox=box, width=width, height=height, role="img", aria_label=label)


def polyline(points: Iterable[tuple[float, float]], kind: str) -> Element:
    return tag("polyline", points=" ".join(f"{_short(x)},{_short(y)}" for x, y in points), class_=kind)


def stylesheet(name: str) -> Element:
    return tag("style", files(__package__).joinpath(name).read_text("utf-8"))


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

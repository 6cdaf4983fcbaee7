"""Line and bar charts."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rich.filesize import decimal as size

from edgenavi.reporting.markup import Element, picture, polyline, tag
from edgenavi.reporting.page import figure, legend

WIDTH, HEIGHT = 500, 270
_MOST_DOTS = 25


class Series(NamedTuple):
    label: str
    kind: str  # the class that colours it
    points: Sequence[tuple[float, float]]


class Axis:
    """Maps values to pixels. It widens the range to round numbers, which are its ticks."""

    def __init__(self, low: float, high: float, start: float, end: float, *, whole: bool = False) -> None:
        rough = max((high - low or 1) / 6, whole)
        decade = 10.0 ** math.floor(math.log10(rough))
        step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= rough)
        first = math.floor(low / step + 1e-9)
        last = max(math.ceil(high / step - 1e-9), first + 1)
        self.ticks = [round(number * step, 9) for number in range(first, last + 1)]
        self._start, self._end = start, end

    def __call__(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return self._start + share * (self._end - self._start)


def grid(y: Axis, left: float, right: float) -> Iterator[Element]:
    for tick in y.ticks:
        yield polyline([(left, y(tick)), (right, y(tick))], "grid")
        yield tag("text", f"{tick:,g}", x=left - 8, y=y(tick) + 4, text_anchor="end")


def chart_figure(
    title: str,
    series: Sequence[Series],
    x_label: str = "round",
    *,
    target: float | None = None,
    whole: bool = False,
) -> Element:
    key = {each.label: each.kind for each in series} | ({} if target is None else {"target": "dashes"})
    return figure(title, legend(key), line_chart(title, series, x_label, target=target, whole=whole))


def line_chart(
    label: str,
    series: Sequence[Series],
    x_label: str = "round",
    *,
    target: float | None = None,
    whole: bool = False,
    width: int = WIDTH,
) -> Element:
    """Both axes start at zero. `whole` says that the values are counts."""
    left, right, top, bottom = 44, width - 18, 10, HEIGHT - 42
    points = [point for each in series for point in each.points]
    x = Axis(0, max((p[0] for p in points), default=0), left, right, whole=x_label == "round")
    y = Axis(0, max([target or 0, *(p[1] for p in points)]), bottom, top, whole=whole)
    return picture(
        width,
        HEIGHT,
        label,
        grid(y, left, right),
        (tag("text", f"{tick:,g}", x=x(tick), y=bottom + 18, text_anchor="middle") for tick in x.ticks),
        tag("text", x_label, x=(left + right) / 2, y=bottom + 36, text_anchor="middle"),
        None if target is None else polyline([(left, y(target)), (right, y(target))], "target"),
        (_line(each, x, y) for each in series),
    )


def byte_bars(label: str, totals: Mapping[str, tuple[float, float]]) -> Element:
    """A bar for each name: bytes up, then bytes down."""
    left, right, pitch = 92, WIDTH - 72, 34
    longest = max(map(sum, totals.values())) or 1
    rows = []
    for number, (name, (up, down)) in enumerate(totals.items()):
        top, start, marks = 8 + number * pitch, float(left), []
        for way, kind, count in (("up", "blue", up), ("down", "grey", down)):
            length, hint = count / longest * (right - left), tag("title", f"{size(round(count))} {way}")
            marks.append(tag("rect", hint, x=start, y=top, width=length, height=20, class_=f"solid {kind}"))
            start += length
        marks.append(tag("text", name, x=left - 8, y=top + 14, text_anchor="end", class_="strong"))
        rows.append([*marks, tag("text", size(round(up + down)), x=start + 8, y=top + 14)])
    return picture(WIDTH, pitch * len(totals) + 8, label, rows)


def _line(series: Series, x: Axis, y: Axis) -> Element:
    dots = (
        tag("circle", tag("title", f"{series.label}: {b:.1f} at {a:g}"), cx=x(a), cy=y(b), r=2.5)
        for a, b in (series.points if len(series.points) <= _MOST_DOTS else ())
    )
    line = polyline(((x(a), y(b)) for a, b in series.points), "line")
    return tag("g", line, tag("g", dots, class_="solid"), class_=series.kind)

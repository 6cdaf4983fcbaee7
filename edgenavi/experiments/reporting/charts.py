"""Line charts, stacked charts and bar charts, drawn as SVG."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from edgenavi.experiments.reporting.markup import Element, figure, legend, picture, polyline, tag

WIDTH, FULL_WIDTH, HEIGHT = 500, 1040, 270
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 22, 10, HEIGHT - 42
_MOST_DOTS = 25  # a line with more points is drawn without dots


class Series(NamedTuple):
    label: str
    colour: str  # a class in page.css
    points: Sequence[tuple[float, float]]


class Axis:
    """A scale from values to pixels, which runs from zero to a round number of at least `highest`."""

    def __init__(self, highest: float, start: float, end: float, *, whole: bool = False) -> None:
        rough = max((highest or 1) / 6, whole)
        decade = 10.0 ** math.floor(math.log10(rough))
        step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= rough)
        steps = max(math.ceil(highest / step - 1e-9), 1)
        self.ticks = [number * step for number in range(steps + 1)]
        self.start, self.end = start, end

    def __call__(self, value: float) -> float:
        return self.start + value / self.ticks[-1] * (self.end - self.start)


def grid(y: Axis, left: float, right: float) -> Iterator[Element]:
    for tick in y.ticks:
        yield polyline([(left, y(tick)), (right, y(tick))], "grid")
        yield tag("text", f"{tick:,.10g}", x=left - 8, y=y(tick) + 4, text_anchor="end")


def line_figure(
    title: str, series: Sequence[Series], x_label: str = "round", *, target: float | None = None
) -> Element:
    points = [point for each in series for point in each.points]
    x = Axis(max((p[0] for p in points), default=0), _LEFT, WIDTH - _RIGHT, whole=x_label == "round")
    y = Axis(max([target or 0, *(p[1] for p in points)]), _BOTTOM, _TOP)
    level = None if target is None else polyline([(x.start, y(target)), (x.end, y(target))], "target")
    chart = picture(WIDTH, HEIGHT, title, _axes(x, y, x_label), level, (_line(each, x, y) for each in series))
    key = {each.label: each.colour for each in series} | ({} if target is None else {"target": "dashes"})
    return figure(title, legend(key), chart)


def stacked_figure(title: str, series: Sequence[Series]) -> Element:
    """Returns a figure that stacks the series' counts by round. A round's column ends at its number."""
    rounds = [number for number, _ in series[0].points]
    tops = np.cumsum([[count for _, count in each.points] for each in series], axis=0).tolist()
    x = Axis(rounds[-1], _LEFT, FULL_WIDTH - _RIGHT, whole=True)
    y = Axis(max(tops[-1]), _BOTTOM, _TOP, whole=True)
    areas = []
    for each, heights in zip(series, tops, strict=True):
        steps = ((x(at), y(top)) for n, top in zip(rounds, heights, strict=True) for at in (n - 1, n))
        outline = [(x(rounds[0] - 1), y(0)), *steps, (x(rounds[-1]), y(0))]
        areas.append(polyline(outline, f"area {each.colour}"))
    chart = picture(FULL_WIDTH, HEIGHT, title, reversed(areas), _axes(x, y, "round"))
    return figure(
        title, legend({each.label: each.colour for each in series}), tag("div", chart, class_="scroll")
    )


def byte_bars(title: str, totals: Mapping[str, tuple[float, float]]) -> Element:
    """Returns a figure with a bar for each name, which shows its bytes up and then its bytes down."""
    left, right, row_height = 92, FULL_WIDTH - 240, 32
    longest, rows = max(map(sum, totals.values())) or 1, []
    for number, (name, (up, down)) in enumerate(totals.items()):
        top = 6 + number * row_height
        middle, end = (left + count / longest * (right - left) for count in (up, up + down))
        rows += [
            tag("text", name, x=left - 8, y=top + 14, text_anchor="end", class_="strong"),
            tag("rect", x=left, y=top, width=middle - left, height=20, class_="solid blue"),
            tag("rect", x=middle, y=top, width=end - middle, height=20, class_="solid grey"),
            tag("text", f"{up / 1e6:,.1f} MB up, {down / 1e6:,.1f} MB down", x=end + 8, y=top + 14),
        ]
    chart = picture(FULL_WIDTH, row_height * len(totals), title, rows)
    return figure(title, legend({"up": "blue", "down": "grey"}), tag("div", chart, class_="scroll"))


def _axes(x: Axis, y: Axis, x_label: str) -> Iterator[Element]:
    yield from grid(y, x.start, x.end)
    for tick in x.ticks:
        yield tag("text", f"{tick:,.10g}", x=x(tick), y=y.start + 18, text_anchor="middle")
    yield tag("text", x_label, x=(x.start + x.end) / 2, y=y.start + 36, text_anchor="middle")


def _line(series: Series, x: Axis, y: Axis) -> Element:
    dots = (
        tag("circle", tag("title", f"{series.label}: {b:.1f} at {a:g}"), cx=x(a), cy=y(b), r=2.5)
        for a, b in (series.points if len(series.points) <= _MOST_DOTS else ())
    )
    line = polyline(((x(a), y(b)) for a, b in series.points), "line")
    return tag("g", line, tag("g", dots, class_="solid"), class_=series.colour)

"""The parts of a page that have a column for each house: gains in SR, and personal layers.

A fleet with too many houses for one chart gets several, one under the other.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import median_high
from typing import NamedTuple

from msgspec.structs import replace

from edge_client.agents import agent_for
from edgenavi.experiments.reporting.charts import FULL_WIDTH, Axis, grid
from edgenavi.experiments.reporting.markup import (
    Content,
    Element,
    counted,
    figure,
    legend,
    note,
    picture,
    polyline,
    section,
    tag,
)
from edgenavi.experiments.simulation.summary import HouseSummary, Summary

_MOST_COLUMNS, _WIDEST_COLUMN = 64, 150
_LEFT = 136
_LONGEST_NAME, _LETTER_WIDTH = 16, 7


class Gain(NamedTuple):
    """One house's SR with a baseline (`before`), and with the model that is compared to it (`after`)."""

    house: str
    episodes: int
    before: float
    after: float

    @property
    def points(self) -> float:
        return round(self.after - self.before, 6) + 0.0  # Means of equal scores can differ in the last bit.


def gain_figure(gains: Iterable[Gain], before: str, after: str) -> Element:
    ordered = sorted(gains, key=lambda gain: (-gain.points, -gain.after, gain.house))
    higher, lower = sum(gain.points > 0 for gain in ordered), sum(gain.points < 0 for gain in ordered)
    typical = median_high(gain.episodes for gain in ordered)
    return figure(
        f"Gain of {after} over {before}",
        note(
            f"Higher in {counted(higher, 'house')}, lower in {lower}, equal in "
            f"{len(ordered) - higher - lower}. The median house has {counted(typical, 'episode')}, "
            f"so one episode is worth {100 / typical:.1f} points there."
        ),
        legend({before: "open grey", f"{after}, higher": "dot blue", f"{after}, lower": "dot red"}),
        tag("div", _gain_charts(ordered), class_="scroll"),
    )


def layer_section(summaries: Sequence[Summary]) -> Element | None:
    """Returns the heat map of personal layers, or None if no house ever had one, as under FedAvg."""
    houses = _pooled_houses(summaries) if summaries else {}
    if not any(house.kept for house in houses.values()):
        return None
    more = (
        "A dot marks the layers of its last turn."
        if len(summaries) == 1
        else f"{len(summaries)} seeds are pooled."
    )
    return section(
        "Personal layers",
        note(
            f"The share of a house's turns in which {summaries[0].settings.method} made the layer personal, "
            f"from none (faint) to all (solid). {more}"
        ),
        tag("div", _heat_maps(houses, agent_for(summaries[0].settings).layers), class_="scroll"),
    )


def _pooled_houses(summaries: Sequence[Summary]) -> dict[str, HouseSummary]:
    """Returns each house's counts, pooled over the runs. Only a single run has a last turn to mark."""
    houses = {}
    for scan, first in summaries[0].houses.items():
        runs = [summary.houses[scan] for summary in summaries if scan in summary.houses]
        turns = sum(house.turns for house in runs)
        kept = sum((Counter(house.kept) for house in runs), Counter[str]())
        last_kept = first.last_kept if len(summaries) == 1 else ()
        houses[scan] = replace(first, turns=turns, kept=kept, last_kept=last_kept)
    return houses


class _Columns:
    """The layout of one chart's columns."""

    def __init__(self, houses: Sequence[str], width: float) -> None:
        self.houses, self.width, self.right = houses, width, _LEFT + width * len(houses)
        self.is_wide = width >= 36

    def middle(self, column: int) -> float:
        return _LEFT + (column + 0.5) * self.width

    def chart(self, label: str, bottom: float, *content: Content) -> Element:
        """Returns the chart with the houses' names under `bottom`, rotated if they would not fit."""
        short = [h if len(h) <= _LONGEST_NAME else f"{h[:8]}…{h[-7:]}" for h in self.houses]
        longest = _LETTER_WIDTH * max(map(len, short))
        is_rotated, names = longest > self.width, []
        for column, (house, name) in enumerate(zip(self.houses, short, strict=True)):
            x = self.middle(column)
            place = f"({x + 4:.1f} {bottom + 8}) rotate(-90)" if is_rotated else f"({x:.1f} {bottom + 18})"
            anchor = "end" if is_rotated else "middle"
            names.append(
                tag("text", name, tag("title", house), transform=f"translate{place}", text_anchor=anchor)
            )
        height = bottom + (longest * 1.15 + 12 if is_rotated else 26)
        return picture(self.right + 2, height, label, *content, tag("g", names, class_="names"))


def _gain_charts(gains: Sequence[Gain]) -> Iterator[Element]:
    """Yields charts in which a line joins a hollow dot at the SR before to a solid one at the SR after."""
    top, bottom, by_house = 26, 226, {gain.house: gain for gain in gains}
    y = Axis(100, bottom, top)
    for columns in _layouts(list(by_house)):
        marks = [_gain(by_house[house], columns, number, y) for number, house in enumerate(columns.houses)]
        title = tag("text", "val_seen SR, %", x=_LEFT - 40, y=y(50) + 4, text_anchor="end")
        yield columns.chart("SR by house", bottom, grid(y, _LEFT, columns.right), title, marks)


def _heat_maps(houses: Mapping[str, HouseSummary], layers: Sequence[str]) -> Iterator[Element]:
    """Yields heat maps. A cell's opacity is the share of a house's turns in which a layer was personal."""
    for columns in _layouts(list(houses)):
        height, rows = 26 if columns.is_wide else 20, []
        for row, layer in enumerate(layers):
            name, middle = layer.replace("_", " ").replace("lstm", "LSTM"), (row + 0.5) * height
            cells = [
                _cell(houses[house], layer, columns, number, middle, height)
                for number, house in enumerate(columns.houses)
            ]
            rows.append([tag("text", name, x=_LEFT - 8, y=middle + 4, text_anchor="end"), *cells])
        yield columns.chart("Personal layers by house", height * len(layers), rows)


def _layouts(houses: Sequence[str]) -> list[_Columns]:
    width = min(_WIDEST_COLUMN, (FULL_WIDTH - _LEFT - 2) / min(max(len(houses), 1), _MOST_COLUMNS))
    return [_Columns(houses[at : at + _MOST_COLUMNS], width) for at in range(0, len(houses), _MOST_COLUMNS)]


def _gain(gain: Gain, columns: _Columns, column: int, y: Axis) -> Element:
    x, radius = columns.middle(column), 5 if columns.is_wide else 3.5
    above = y(max(gain.before, gain.after)) - 11
    return tag(
        "g",
        tag("title", f"{gain.house}: {gain.before:.1f} to {gain.after:.1f} on {gain.episodes} episodes"),
        polyline([(x, y(gain.before)), (x, y(gain.after))], "line"),
        tag("circle", cx=x, cy=y(gain.before), r=radius, class_="hollow grey"),
        tag("circle", cx=x, cy=y(gain.after), r=radius, class_="solid"),
        tag("text", f"{gain.points:+.1f}", x=x, y=above, text_anchor="middle") if columns.is_wide else None,
        class_="blue" if gain.points > 0 else "red" if gain.points < 0 else "grey",
    )


def _cell(
    house: HouseSummary, layer: str, columns: _Columns, column: int, y: float, height: float
) -> Element:
    kept, x, width = house.kept.get(layer, 0), columns.middle(column), columns.width
    share = kept / max(house.turns, 1)
    dot_x = x + width / 2 - 9 if columns.is_wide else x
    number = tag("text", f"{share:.0%}", x=x, y=y + 4, text_anchor="middle")
    return tag(
        "g",
        tag("title", f"{columns.houses[column]}: {layer} was personal in {kept} of {house.turns} turns"),
        tag(
            "rect",
            x=x - width / 2 + 1,
            y=y - height / 2 + 1,
            width=width - 2,
            height=height - 2,
            fill_opacity=0.05 + 0.95 * share,
        ),
        number if kept and width >= 52 else None,
        tag("circle", cx=dot_x, cy=y, r=2.2) if layer in house.last_kept else None,
        class_="cell dark" if share > 0.65 else "cell",
    )

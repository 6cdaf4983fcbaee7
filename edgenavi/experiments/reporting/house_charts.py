"""Charts with a column for each house. A large fleet gets several, one under the other."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from edgenavi.experiments.reporting.charts import FULL_WIDTH, Axis, grid
from edgenavi.experiments.reporting.markup import Content, Element, picture, polyline, tag

_MOST_COLUMNS, _WIDEST_COLUMN = 64, 150
_LEFT = 136
_LONGEST_NAME, _LETTER_WIDTH = 16, 7


class Gain(NamedTuple):
    house: str
    episodes: int
    before: float  # SR
    after: float

    @property
    def points(self) -> float:
        return round(self.after - self.before, 6) + 0.0  # Means of equal scores can differ in the last bit.


class Keeping(NamedTuple):
    house: str
    turns: int
    kept: Mapping[str, int]  # by layer: the turns in which it was personal
    last_kept: Sequence[str] = ()


class _Columns:
    def __init__(self, houses: Sequence[str], pitch: float) -> None:
        self.houses, self.pitch, self.right = houses, pitch, _LEFT + pitch * len(houses)
        self.is_roomy = pitch >= 36

    def middle(self, column: int) -> float:
        return _LEFT + (column + 0.5) * self.pitch

    def finish(self, label: str, bottom: float, *content: Content) -> Element:
        """Writes the houses' names under `bottom`, turned where they would not fit."""
        short = [h if len(h) <= _LONGEST_NAME else f"{h[:8]}…{h[-7:]}" for h in self.houses]
        longest = _LETTER_WIDTH * max(map(len, short))
        is_turned, names = longest > self.pitch, []
        for column, (house, name) in enumerate(zip(self.houses, short, strict=True)):
            x = self.middle(column)
            place = f"({x + 4:.1f} {bottom + 8}) rotate(-90)" if is_turned else f"({x:.1f} {bottom + 18})"
            anchor = "end" if is_turned else "middle"
            names.append(
                tag("text", name, tag("title", house), transform=f"translate{place}", text_anchor=anchor)
            )
        height = bottom + (longest * 1.15 + 12 if is_turned else 26)
        return picture(self.right + 2, height, label, *content, tag("g", names, class_="names"))


def gain_charts(gains: Sequence[Gain]) -> Iterator[Element]:
    """A hollow dot at the SR before, a solid one at the SR after, and the gain between them."""
    top, bottom, by_house = 26, 226, {gain.house: gain for gain in gains}
    y = Axis(100, bottom, top)
    for columns in _bands(list(by_house), FULL_WIDTH):
        marks = [_gain(by_house[house], columns, number, y) for number, house in enumerate(columns.houses)]
        title = tag("text", "val_seen SR, %", x=_LEFT - 40, y=y(50) + 4, text_anchor="end")
        yield columns.finish("SR by house", bottom, grid(y, _LEFT, columns.right), title, marks)


def layer_maps(
    houses: Sequence[Keeping], layers: Sequence[str], width: int = FULL_WIDTH
) -> Iterator[Element]:
    """A cell is as opaque as the share of the house's turns in which the layer was personal."""
    by_house = {each.house: each for each in houses}
    for columns in _bands(list(by_house), width):
        pitch, rows = 26 if columns.is_roomy else 20, []
        for row, layer in enumerate(layers):
            name, middle = layer.replace("_", " ").replace("lstm", "LSTM"), (row + 0.5) * pitch
            cells = [
                _cell(by_house[house], layer, columns, number, middle, pitch)
                for number, house in enumerate(columns.houses)
            ]
            rows.append([tag("text", name, x=_LEFT - 8, y=middle + 4, text_anchor="end"), *cells])
        yield columns.finish("Personal layers by house", pitch * len(layers), rows)


def _bands(houses: Sequence[str], width: int) -> list[_Columns]:
    pitch = min(_WIDEST_COLUMN, (width - _LEFT - 2) / min(max(len(houses), 1), _MOST_COLUMNS))
    return [_Columns(houses[at : at + _MOST_COLUMNS], pitch) for at in range(0, len(houses), _MOST_COLUMNS)]


def _gain(gain: Gain, columns: _Columns, column: int, y: Axis) -> Element:
    x, radius = columns.middle(column), 5 if columns.is_roomy else 3.5
    above = y(max(gain.before, gain.after)) - 11
    return tag(
        "g",
        tag("title", f"{gain.house}: {gain.before:.1f} to {gain.after:.1f} on {gain.episodes} episodes"),
        polyline([(x, y(gain.before)), (x, y(gain.after))], "line"),
        tag("circle", cx=x, cy=y(gain.before), r=radius, class_="hollow grey"),
        tag("circle", cx=x, cy=y(gain.after), r=radius, class_="solid"),
        tag("text", f"{gain.points:+.1f}", x=x, y=above, text_anchor="middle") if columns.is_roomy else None,
        class_="blue" if gain.points > 0 else "red" if gain.points < 0 else "grey",
    )


def _cell(house: Keeping, layer: str, columns: _Columns, column: int, y: float, height: float) -> Element:
    kept, x, width = house.kept.get(layer, 0), columns.middle(column), columns.pitch
    share = kept / max(house.turns, 1)
    dot_x = x + width / 2 - 9 if columns.is_roomy else x
    number = tag("text", f"{share:.0%}", x=x, y=y + 4, text_anchor="middle")
    return tag(
        "g",
        tag("title", f"{house.house}: {layer} was personal in {kept} of {house.turns} turns"),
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

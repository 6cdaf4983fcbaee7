import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgenavi.experiments.reporting.charts import Axis, Series, line_figure
from edgenavi.experiments.reporting.trajectories import HEIGHT, WIDTH, Walk, walk_map
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from tests.edgenavi.experiments.reporting.pages import points


@given(st.just(0) | st.floats(1e-6, 1e12), st.booleans())
def test_an_axis_covers_its_values_with_few_ticks(highest, whole):
    axis = Axis(highest, 200, 10, whole=whole)
    assert 2 <= len(axis.ticks) <= 7
    assert axis(0) == 200 and 10 - 1e-3 <= axis(highest) <= 200
    assert not whole or all(tick == int(tick) for tick in axis.ticks)


def test_a_point_lies_where_the_axes_labels_say():
    chart = line_figure("", [Series("", "blue", [(20, 30), (100, 48)])]).find("svg")
    [(x, y), _] = points(chart.find("g/polyline"))
    assert x == float(
        next(t for t in chart.findall("text[@text-anchor='middle']") if t.text == "20").get("x")
    )
    labels = [label.text for label in chart.findall("text[@text-anchor='end']")]
    assert y == points(chart.findall("polyline[@class='grid']")[labels.index("30")])[0][1]


def test_a_map_keeps_left_and_right_and_scale_and_leaves_out_other_floors():
    positions = [(0, 0, 0), (0, 6, 0), (8, 6, 0), (-2, 6, 0), (4, 3, 3)]
    graph = Graph("lab", "abcde", positions, [(0, 1), (1, 2), (1, 3), (2, 4)])
    episode = Episode("1", "1", "lab", "Turn right.", ("a", "b", "c"), 0.0)
    picture = walk_map(Walk(episode, graph, ["a", "b", "d"], {"sr": 0.0}))
    reference, walked, bar = map(points, picture.findall("polyline"))
    metre = math.dist(*bar) / int(picture.find("text").text.split()[0])
    (x, y) = reference[0]
    assert reference[2] == pytest.approx((x + 8 * metre, y - 6 * metre), abs=0.1)
    assert walked[2] == pytest.approx((x - 2 * metre, y - 6 * metre), abs=0.1)
    assert all(0 < x < WIDTH and 0 < y < HEIGHT for x, y in reference + walked)
    links, viewpoints = (path.get("d").count("M") for path in picture.findall("path"))
    assert (links, viewpoints) == (3, 4)

import json
import math

import networkx as nx
import pytest

from edge_client.maps.importing import RoadmapOptions
from shared.errors import InputError
from sim_bridges.data.folder import DataFolder
from sim_bridges.datasets.check import check_folder
from tests.edge_client.maps.floor_plans import (
    WALL,
    least_clearance,
    nearest,
    office,
    records,
    rmf_graph,
    route_graph,
    save_map,
)
from tests.sites import import_map, name_waypoint, read_lines, write_lines


@pytest.fixture
def site(tmp_path):
    return tmp_path / "site"


def add(site, name, **keys):
    (file,) = (site / "waypoints").glob("*.jsonl")
    write_lines(file, [each | (keys if each["id"] == name else {}) for each in read_lines(file)])


def demonstrate(site, start, goal):
    path = nx.shortest_path(nx.Graph({name: r["links"] for name, r in records(site).items()}), start, goal)
    (site / "train.jsonl").write_text(json.dumps({"instruction": "go", "path": path, "heading": 0}))


def test_additions_follow_a_route_graphs_ids(tmp_path, site):
    import_map(route_graph(tmp_path, {1: [0, 0], 2: [3, 0]}, [(1, 2)]), site)
    add(site, "1", names=["lab"], captions=["a bench"], colour={"r": 1})
    saved = import_map(route_graph(tmp_path, {2: [0, 0], 1: [0, 5]}, [(1, 2), (2, 1)]), site)
    kept = {"names": ["lab"], "captions": ["a bench"], "colour": {"r": 1}}
    assert records(site)["1"] == {"id": "1", "position": [0, 5], "links": ["2"], **kept}
    assert saved.notes == ["waypoint 1 ('lab') has moved by 5.0 m, and keeps its names"]


def test_no_name_or_demonstration_is_lost_in_silence(tmp_path, site):
    import_map(
        route_graph(tmp_path, {1: [0, 0], 2: [3, 0], 3: [9, 0]}, [(1, 2), (2, 1), (2, 3), (3, 2)]), site
    )
    name_waypoint(site, "2", "lab")
    name_waypoint(site, "3", "shed")
    demonstrate(site, "1", "3")
    notes = "\n".join(import_map(route_graph(tmp_path, {1: [0, 0], 8: [3.1, 0]}, [(1, 8)]), site).notes)
    assert records(site)["8"]["names"] == ["lab"] and "is now at 8" in notes
    assert "('shed') is gone" in notes and "set aside until there is a way again: 1" in notes
    assert read_lines(site / "maps/graph.removed.jsonl")[-1]["names"] == ["shed"]


def test_a_bad_map_leaves_the_site_as_it_was(tmp_path, site):
    import_map(route_graph(tmp_path, {1: [0, 0], 2: [3, 0]}, [(1, 2)]), site)
    before = records(site)
    with pytest.raises(InputError):
        import_map(route_graph(tmp_path, {1: [0, 0]}, [(1, 2)]), site)
    assert records(site) == before


def test_a_map_under_another_name_says_how_to_update_the_first(tmp_path, site):
    file = route_graph(tmp_path, {1: [0, 0], 2: [3, 0]}, [(1, 2)])
    import_map(file, site)
    assert "--scan graph" in import_map(file, site, "graph-2").notes[0]


def test_unnamed_rmf_vertices_keep_their_ids_when_one_is_put_before_them(tmp_path, site):
    import_map(rmf_graph(tmp_path, {"L1": {"vertices": [[0, 0, {}], [3, 0, {}]], "lanes": [[0, 1]]}}), site)
    name_waypoint(site, "L1_0", "lab")
    level = {"vertices": [[9, 0, {}], [0, 0, {}], [3, 0, {}]], "lanes": [[1, 2], [2, 0]]}
    import_map(rmf_graph(tmp_path, {"L1": level}), site)
    found = [(r["id"], r["position"][0], r.get("names"), r.get("one_way")) for r in records(site).values()]
    assert found == [("L1_3", 9, None, None), ("L1_0", 0, ["lab"], ["L1_1"]), ("L1_1", 3, None, ["L1_3"])]


@pytest.fixture
def taught(tmp_path, site):
    """An office with a name in each corner room, and a demonstration from one to the other."""
    import_map(save_map(tmp_path, office()[0]), site)
    ends = nearest(records(site), 2, 9), nearest(records(site), 15, 2)
    for end, name in zip(ends, ("lab", "hall"), strict=True):
        name_waypoint(site, end, name)
    demonstrate(site, *ends)
    return {end: records(site)[end] for end in ends}


def test_the_same_occupancy_map_changes_nothing(tmp_path, site, taught):
    before = records(site)
    assert import_map(tmp_path / "office.yaml", site).notes == [] and records(site) == before


@pytest.mark.parametrize("options", [RoadmapOptions(), RoadmapOptions(spacing=1.2), RoadmapOptions(0.35, 8)])
def test_names_and_demonstrations_survive_a_new_survey_of_the_building(tmp_path, site, taught, options):
    cells, paint = office()
    paint(8, 1, 9, 2, WALL)
    paint(5, 8, 6, 10, WALL)
    assert import_map(save_map(tmp_path, cells, origin=[0.06, -0.04, 0]), site, options=options).notes == []
    for name, before in taught.items():
        assert records(site)[name]["names"] == before["names"]
        assert math.dist(records(site)[name]["position"], before["position"]) <= 1
    assert check_folder(DataFolder(site), None).problems == []
    assert least_clearance(records(site), cells, origin=(0.06, -0.04)) >= options.radius


def test_a_name_does_not_pass_through_a_wall(tmp_path, site, taught):
    cells, paint = office()
    paint(0, 6.5, 4, 6.7, WALL)
    notes = import_map(save_map(tmp_path, cells), site).notes
    assert any("('lab') is gone" in note for note in notes)
    assert [r["names"] for r in records(site).values() if "names" in r] == [["hall"]]


def test_a_lane_made_one_way_on_an_occupancy_map_stays_so(tmp_path, site, taught):
    a, b = nearest(records(site), 9, 5.5), nearest(records(site), 7, 5.5)
    add(site, b, one_way=[a])
    import_map(tmp_path / "office.yaml", site)
    assert {(a, b), (b, a)} & DataFolder(site).read_map("office").lanes == {(b, a)}


def close(site, a, b):
    """As the console leaves a one-way lane from a to b once it is closed."""
    for start, end in (a, b), (b, a):
        add(site, start, links=[other for other in records(site)[start]["links"] if other != end])
    add(site, a, closed=[b])


def test_a_closed_one_way_lane_does_not_open_the_other_way(tmp_path, site, taught):
    a, b = nearest(records(site), 9, 5.5), nearest(records(site), 7, 5.5)
    close(site, a, b)
    before = records(site)
    assert import_map(tmp_path / "office.yaml", site).notes == [] and records(site) == before


def test_a_closed_lane_that_new_lanes_replace_is_named(tmp_path, site):
    import_map(route_graph(tmp_path, {1: [0, 0], 2: [4, 0], 3: [4, 3]}, [(1, 2), (2, 1), (2, 3)]), site)
    close(site, "1", "2")
    split = route_graph(tmp_path, {1: [0, 0], 9: [2, 0], 2: [4, 0], 3: [4, 3]}, [(1, 9), (9, 2), (2, 3)])
    assert "no longer has: 1, such as between 1 and 2" in import_map(split, site).notes[0]


def test_a_closed_lane_that_was_linked_again_by_hand_stays_open(tmp_path, site):
    import_map(file := route_graph(tmp_path, {1: [0, 0], 2: [4, 0]}, [(1, 2), (2, 1)]), site)
    add(site, "1", closed=["2"])
    assert import_map(file, site).links == 1


def test_a_closed_lane_stays_closed_and_one_that_the_map_lacks_is_named(tmp_path, site):
    file = route_graph(tmp_path, {1: [0, 0], 2: [3, 0], 3: [3, 3]}, [(1, 2), (2, 1), (2, 3)])
    import_map(file, site)
    add(site, "1", links=[], closed=["2"])
    add(site, "2", links=[], one_way=["1", "3"])
    add(site, "3", one_way=["1"])
    assert import_map(file, site).notes == ["lanes removed, as the map lacks them: 1, such as from 3 to 1"]
    assert DataFolder(site).read_map("graph").lanes == {("2", "1"), ("2", "3")}

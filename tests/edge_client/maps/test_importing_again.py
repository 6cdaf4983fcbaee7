import json
import math

import networkx as nx
import numpy as np
import pytest
from PIL import Image

from edge_client.maps import importing
from edge_client.maps.importing import ImportOptions, UnconfirmedImportError
from edge_client.maps.obstacles import warn_of_obstacles
from shared.errors import InputError
from shared.site import edits
from shared.site.store import SiteStore
from sim_bridges.data.folder import DataFolder
from sim_bridges.datasets.check import check_folder
from tests.edge_client.maps.floor_plans import (
    FREE,
    UNKNOWN,
    WALL,
    canvas,
    least_clearance,
    nearest,
    office,
    records,
    rmf_graph,
    route_graph,
    save_map,
)
from tests.sites import edit_site, import_map, name_waypoint, read_lines, write_lines


@pytest.fixture
def site(tmp_path):
    return tmp_path / "site"


def add(site, name, **keys):
    (file,) = (site / "waypoints").glob("*.jsonl")
    write_lines(file, [each | (keys if each["id"] == name else {}) for each in read_lines(file)])


def losses(file, site, **options):
    with pytest.raises(UnconfirmedImportError) as refusal:
        import_map(file, site, options=ImportOptions(**options))
    return refusal.value.preview.losses


def read(site):
    store = SiteStore(site)
    return store.read_map(store.choose())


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
    newer, before = route_graph(tmp_path, {1: [0, 0], 8: [3.1, 0]}, [(1, 8)]), records(site)
    assert losses(newer, site) == ["waypoint 3 ('shed') is gone from the map; the nearest waypoint is 8"]
    assert records(site) == before
    notes = "\n".join(import_map(newer, site, confirmed=True).notes)
    assert records(site)["8"]["names"] == ["lab"] and "is now at 8" in notes
    assert "set aside until there is a way again: 1" in notes
    assert read_lines(site / "maps/graph.before-1/waypoints/graph.jsonl") == list(before.values())
    assert read_lines(site / "maps/graph.removed.jsonl")[-1]["names"] == ["shed"]


def test_a_bad_map_leaves_the_site_as_it_was(tmp_path, site):
    import_map(route_graph(tmp_path, {1: [0, 0], 2: [3, 0]}, [(1, 2)]), site)
    before = records(site)
    with pytest.raises(InputError):
        import_map(route_graph(tmp_path, {1: [0, 0]}, [(1, 2)]), site)
    assert records(site) == before


def test_a_map_under_another_name_says_how_to_update_the_first(cli, tmp_path, site):
    file = route_graph(tmp_path, {1: [0, 0], 2: [3, 0]}, [(1, 2)])
    import_map(file, site)
    assert "--scan graph" in cli("site", "import", file, "--out", site, "--scan", "graph-2").stderr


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


@pytest.mark.parametrize("options", [ImportOptions(), ImportOptions(spacing=1.2), ImportOptions(0.35, 8)])
def test_names_and_demonstrations_survive_a_new_survey_of_the_building(tmp_path, site, taught, options):
    cells, paint = office()
    paint(8, 1, 9, 2, WALL)
    paint(5, 8, 6, 10, WALL)
    assert import_map(save_map(tmp_path, cells, origin=[0.06, -0.04, 0]), site, options=options).notes == []
    for name, before in taught.items():
        assert records(site)[name]["names"] == before["names"]
        assert math.dist(records(site)[name]["position"], before["position"]) <= 1
    assert check_folder(DataFolder(site), None).problems == []
    assert least_clearance(records(site), cells, origin=(0.06, -0.04)) >= (options.radius or 0.25)


def test_a_name_does_not_pass_through_a_wall(tmp_path, site, taught):
    cells, paint = office()
    paint(0, 6.5, 4, 6.7, WALL)
    assert "('lab') is gone" in import_map(save_map(tmp_path, cells), site, confirmed=True).losses[0]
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


def test_a_closed_lane_that_new_lanes_replace_closes_them(tmp_path, site):
    import_map(route_graph(tmp_path, {1: [0, 0], 2: [4, 0], 3: [4, 3]}, [(1, 2), (2, 1), (2, 3)]), site)
    close(site, "1", "2")
    split = route_graph(tmp_path, {1: [0, 0], 9: [2, 0], 2: [4, 0], 3: [4, 3]}, [(1, 9), (9, 2), (2, 3)])
    assert "that now holds for 9 to 2" in import_map(split, site).notes[-1]
    assert read(site).closed == {("9", "2")}


def test_a_closed_lane_that_was_linked_again_by_hand_stays_open(tmp_path, site):
    import_map(file := route_graph(tmp_path, {1: [0, 0], 2: [4, 0]}, [(1, 2), (2, 1)]), site)
    add(site, "1", closed=["2"])
    assert import_map(file, site).links == 1


def test_a_closed_lane_stays_closed_and_one_that_was_drawn_stays(tmp_path, site):
    file = route_graph(tmp_path, {1: [0, 0], 2: [3, 0], 3: [3, 3]}, [(1, 2), (2, 1), (2, 3)])
    import_map(file, site)
    add(site, "1", links=[], closed=["2"])
    add(site, "2", links=[], one_way=["1", "3"])
    add(site, "3", one_way=["1"])
    assert import_map(file, site).notes == []
    assert read(site).lanes == {("2", "1"), ("2", "3"), ("3", "1")}


GRID = {3 * row + column + 1: [4 * column, 4 * row] for row in range(2) for column in range(3)}
LINKS = [(1, 2), (2, 3), (4, 5), (5, 6), (1, 4), (2, 5), (3, 6)]


def grid(folder, nodes=GRID, links=LINKS):
    return route_graph(folder, nodes, [*links, *((b, a) for a, b in links)])


def edit_grid(site):
    edit_site(site, edits.add_waypoint, 10, 1, "3")
    edit_site(site, edits.move_waypoint, "4", -1, 5.5)
    edit_site(site, edits.set_lanes, "2", "5", [])
    edit_site(site, edits.set_lanes, "1", "2", [("2", "1")])
    edit_site(site, edits.set_closed, "5", "6", True)
    name_waypoint(site, "p1", "bins")


def forget_import(site):
    """Leaves the site as version 1 stored it."""
    for pattern in "*.imported.jsonl", "*.settings.json", "*.keepout.*":
        for file in site.glob(f"maps/{pattern}"):
            file.unlink()


@pytest.mark.parametrize("has_record", [True, False])
def test_edits_outlast_the_same_graph_and_a_newer_one(tmp_path, site, has_record):
    import_map(grid(tmp_path), site)
    edit_grid(site)
    before = read(site)
    if not has_record:
        forget_import(site)
    assert import_map(grid(tmp_path), site).notes == [] and read(site) == before
    import_map(grid(tmp_path, GRID | {1: [0.5, 0], 7: [8, 8]}, [*LINKS[:-1], (6, 7), (3, 5)]), site)
    after, new = read(site), {("6", "7"), ("7", "6"), ("3", "5"), ("5", "3")}
    assert after.lanes == before.lanes - {("3", "6"), ("6", "3")} | new and after.closed == before.closed
    assert [after.waypoints[name].xy for name in ("1", "4", "p1")] == [(0.5, 0), (-1, 5.5), (10, 1)]


@pytest.mark.parametrize("has_record", [True, False])
def test_edits_outlast_the_same_occupancy_map(tmp_path, site, has_record):
    import_map(file := save_map(tmp_path, office()[0]), site)
    room, west, middle, east = (nearest(records(site), *xy) for xy in ((2, 9), (2, 5.5), (7, 5.5), (9, 5.5)))
    edit_site(site, edits.add_waypoint, 0.8, 5.5, west)
    edit_site(site, edits.move_waypoint, room, 1, 10)
    edit_site(site, edits.set_lanes, middle, nearest(records(site), 6, 9), [])
    edit_site(site, edits.set_lanes, middle, east, [(middle, east)])
    before = read(site)
    if not has_record:
        forget_import(site)
    import_map(file, site)
    assert read(site) == before


def test_without_a_record_a_deleted_waypoint_does_not_return_unasked(tmp_path, site):
    cells, paint = office()
    paint(0, 6.5, 4.1, 11, WALL)  # With this room, every waypoint gets another number.
    import_map(save_map(tmp_path, cells), site)
    edit_site(site, edits.remove_waypoint, nearest(records(site), 14, 9))
    forget_import(site)
    losses = import_map(save_map(tmp_path, office()[0]), site, confirmed=True).losses
    assert "in case you deleted them: (2.1, 8.9), (14.1, 8.9)" in losses[0]


def test_a_deleted_waypoint_and_a_removed_name_stay_away_and_rules_are_merged(tmp_path, site):
    def level(speed):
        vertices = [[0, 0, {"name": "a"}], [3, 0, {"name": "b"}], [6, 0, {"name": "c"}]]
        return rmf_graph(
            tmp_path, {"L1": {"vertices": vertices, "lanes": [[0, 1, {"speed_limit": speed}], [1, 2]]}}
        )

    import_map(level(0.5), site)
    edit_site(site, edits.remove_waypoint, "c")
    edit_site(site, edits.remove_names, "b", ["b"])
    add(site, "a", lane_rules={"b": {"speed_limit": 0.5, "door": "gate"}})
    import_map(level(0.3), site)
    assert {name: each.names for name, each in read(site).waypoints.items()} == {"a": ("a",), "b": ()}
    assert records(site)["a"]["lane_rules"] == {"b": {"speed_limit": 0.3, "door": "gate"}}


def test_what_cannot_be_kept_is_listed_before_it_goes(cli, tmp_path, site):
    import_map(grid(tmp_path), site)
    edit_grid(site)
    before, nodes = read(site), {name: at for name, at in GRID.items() if name != 3} | {4: [0, 9]}
    command = "site", "import", grid(tmp_path, nodes, [(1, 2), (4, 5), (1, 4), (2, 6)]), "--out", site
    listed = json.loads(cli(*command, "--dry-run", "--json").stdout)["losses"]
    assert listed == [
        "the position that you gave waypoint 4: the map itself has moved it",
        "the lane between 3 and p1 ('bins'), which you drew: 3 is gone",
        "the lane between 5 and 6, which was closed: the map has no lane there",
        "waypoint p1 ('bins'), which you added: no lane leads there any more",
    ]
    refused = cli(*command, code=2).stderr
    assert all(loss in refused for loss in listed) and "--yes" in refused and read(site) == before
    assert "graph.before-1" in cli(*command, "--yes").stderr and "p1" not in read(site).waypoints
    assert read(site / "maps/graph.before-1") == before


def test_an_id_that_the_map_takes_does_not_take_the_name(tmp_path, site):
    import_map(grid(tmp_path), site)
    edit_grid(site)
    import_map(grid(tmp_path, GRID | {"p1": [0, -4]}, [*LINKS, (1, "p1")]), site)
    assert [(each.id, each.xy) for each in read(site).waypoints.values() if each.names] == [("p2", (10, 1))]


def test_another_building_is_asked_about_and_keeps_nothing_of_the_first(tmp_path, site):
    import_map(grid(tmp_path), site, options=ImportOptions(over=save_map(tmp_path, office()[0])))
    name_waypoint(site, "2", "lab")
    demonstrate(site, "1", "2")
    before = {file: file.read_bytes() for file in site.rglob("*.*")}
    other = grid(tmp_path, {n: [40 + 7 * n, 2] for n in range(1, 6)}, [(1, 2), (2, 3), (3, 4), (4, 5)])
    assert losses(other, site) == ["names: 'lab'", "demonstrations: 'go'"]
    store = SiteStore(site)
    edited, done = importing.import_map(store, importing.read_map(store, other), confirmed=True)
    assert done.is_another_building and not any(each.names for each in read(site).waypoints.values())
    assert store.read_backdrop("graph") is None and store.read_editable("graph").demonstrations == ()
    assert len(SiteStore(site / "maps/graph.before-1").read_editable("graph").episodes) == 1
    store.revert(edited.change)
    assert {file: file.read_bytes() for file in site.rglob("*.*") if file.is_file()} == before
    import_map(other, site, options=ImportOptions(keep_edits=True))
    assert read(site).waypoints["2"].names == ("lab",)


def ring():
    """A corridor round a block."""
    cells, paint = canvas(14, 8)
    paint(0.2, 0.2, 13.8, 7.8)
    paint(1.8, 1.8, 12.2, 6.2, WALL)
    return cells, paint


def passes(site, x, y):
    """The directions, east and west, in which open lanes go through the corridor at x, y."""
    ends = ([read(site).waypoints[end].xy for end in lane] for lane in read(site).lanes)
    return {
        "east" if a[0] < b[0] else "west" for a, b in ends if (a[0] < x) != (b[0] < x) and abs(a[1] - y) < 1
    }


def lane_at(site, x, y):
    at = {name: each.xy for name, each in read(site).waypoints.items()}
    a, b = next((a, b) for a, b in read(site).lanes if at[a][0] < x < at[b][0] and abs(at[a][1] - y) < 1)
    return a, b, (at[a][0] + at[b][0]) / 2


@pytest.mark.parametrize("spacing", [3, 1.3, 5])
def test_a_corridor_stays_barred_when_other_lanes_run_down_it(tmp_path, site, spacing):
    import_map(file := save_map(tmp_path, ring()[0]), site)
    (a, b, south), (c, d, north) = lane_at(site, 6, 1), lane_at(site, 6, 7)
    edit_site(site, edits.set_lanes, a, b, [])
    edit_site(site, edits.set_lanes, c, d, [(d, c)])
    edit_site(site, edits.move_waypoint, moved := nearest(records(site), 13, 4), 13.3, 4.2)
    edit_site(site, edits.add_waypoint, 0.6, 0.6, nearest(records(site), 1, 1))
    assert import_map(file, site, options=ImportOptions(spacing=spacing)).losses == []
    assert (passes(site, south, 1), passes(site, north, 7)) == (set(), {"west"})
    assert [records(site)[name]["position"] for name in (moved, "p1")] == [[13.3, 4.2], [0.6, 0.6]]
    assert nx.is_connected(nx.Graph(list(read(site).lanes)))
    assert least_clearance(records(site), ring()[0]) >= 0.25
    before = read(site)
    import_map(file, site)
    assert read(site) == before


@pytest.mark.parametrize("has_record", [True, False])
def test_the_mask_and_the_radius_are_kept(tmp_path, site, has_record):
    mask = save_map(tmp_path, np.array([[WALL]], np.uint8), "mask", resolution=3, origin=[5, -1, 0])
    file = save_map(tmp_path, ring()[0])
    import_map(file, site, options=ImportOptions(0.5 if has_record else None, keepout=mask))
    before = read(site)
    mask.unlink()
    if not has_record:
        forget_import(site)
        picture = np.asarray(Image.open(site / "maps/office.png"))
        Image.fromarray(np.where(np.isin(picture, (FREE, WALL)), picture, UNKNOWN)).save(
            site / "maps/office.png"
        )
    for _ in range(2):
        notes = import_map(file, site).notes
        assert read(site) == before and passes(site, 6.5, 1) == set()
        assert ("a radius of 0.5 m, the keep-out zones of mask.yaml" if has_record else "keep-out") in notes[
            0
        ]
    import_map(file, site, options=ImportOptions(reset_settings=True))
    assert passes(site, 6.5, 1) == {"east", "west"} and not list(site.glob("maps/*.keepout.*"))


def test_another_buildings_occupancy_map_is_told_from_a_newer_one(tmp_path, site, taught):
    assert losses(save_map(tmp_path, ring()[0]), site)[0] == "names: 'lab', 'hall'"


def test_an_edit_into_an_obstacle_is_warned_of_and_kept_but_a_new_obstacle_is_a_loss(tmp_path, site):
    cells, paint = ring()
    import_map(file := save_map(tmp_path, cells), site)
    south, north = nearest(records(site), 7, 1), nearest(records(site), 7, 7)

    def warnings(*edit):
        return warn_of_obstacles(SiteStore(site), *edit_site(site, *edit)[:2])

    assert warnings(edits.add_waypoint, 7, 4, south) == [
        "waypoint p1 lies in an obstacle, so a vehicle may not get there"
    ]
    assert "crosses an obstacle" in warnings(edits.set_lanes, south, north, [(south, north)])[0]
    assert warnings(edits.add_waypoint, 0.6, 0.6, nearest(records(site), 1, 1)) == []
    before = read(site)
    import_map(file, site)
    assert read(site) == before
    paint(0.2, 0.2, 0.7, 0.7, WALL)
    assert "p2" in losses(save_map(tmp_path, cells), site)[0]

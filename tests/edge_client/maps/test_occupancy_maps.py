import json
import math
from itertools import product

import networkx as nx
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from edge_client.maps.importing import ImportOptions
from shared.errors import InputError
from tests.edge_client.maps.floor_plans import (
    DOORS,
    FREE,
    UNKNOWN,
    WALL,
    canvas,
    least_clearance,
    nearest,
    office,
    records,
    save_map,
)
from tests.sites import import_map


@pytest.fixture
def lay(tmp_path_factory):
    def lay(cells, options=None, **fields):
        folder = tmp_path_factory.mktemp("map")
        lay.saved = import_map(save_map(folder, cells, **fields), folder / "site", options=options)
        lay.folder = folder / "site"
        return records(lay.folder)

    return lay


def graph_of(site):
    return nx.Graph({name: record["links"] for name, record in site.items()})


def positions(site):
    return np.array([record["position"] for record in site.values()])


def rooms_reached(site):
    return {int(x // 4) for x, y in positions(site) if y > 6.7}


def test_an_office_gets_one_turning_for_each_door_and_little_else(lay):
    site = lay(office()[0])
    corridor = {name for name, record in site.items() if abs(record["position"][1] - 5.5) < 0.2}
    turnings = [(a, b) for a in corridor for b in site[a]["links"] if b not in corridor]
    north = sorted(site[a]["position"][0] for a, b in turnings if site[b]["position"][1] > 6.7)
    assert north == pytest.approx(DOORS, abs=0.15) and len(turnings) == 6
    assert nx.is_tree(graph_of(site)) and len(site) <= 20


@pytest.mark.parametrize("angle", [0, 17, 45])
def test_a_door_that_is_barely_wide_enough_stays_open(lay, angle):
    cells = ndimage.rotate(office(door=0.7)[0], angle, order=0, cval=UNKNOWN)
    radius = 0.3 if angle else 0.345  # turning the picture roughens the door posts
    site = lay(cells, ImportOptions(radius))
    assert lay.saved.notes == [] and nx.is_connected(graph_of(site)) and len(site) > 12
    assert least_clearance(site, cells) >= radius


def test_rooms_behind_doors_that_are_too_narrow_are_left_out_with_a_note(lay):
    cells, paint = office()
    paint(1, 6.5, 2, 6.7, WALL)
    assert rooms_reached(lay(cells)) == {1, 2, 3}
    assert "10% of the floor is left out (16 of 164 square metres)" in lay.saved.notes[0]
    assert "such as those round (2.1, 8.6)" in lay.saved.notes[0]
    assert rooms_reached(lay(cells, ImportOptions(inside=(1, 10)))) == {0}


@pytest.mark.parametrize("seed", range(8))
def test_among_random_obstacles_links_keep_the_radius_and_hang_together(lay, seed):
    random = np.random.default_rng(seed)
    resolution, radius = random.choice([0.05, 0.1, 0.25]), random.uniform(0.05, 0.5)
    cells, paint = canvas(14, 10, resolution)
    paint(0, 0, 14, 10)
    for x, y, width, height in random.uniform(0, [14, 10, 2.5, 1], (14, 4)):
        shade, least = [(WALL, 0), (UNKNOWN, 1.2)][random.integers(2)]  # Less unknown space is a speck.
        paint(x, y, x + max(width, least), y + max(height, least), shade)
    cells[random.random(cells.shape) < 0.001] = WALL
    site = lay(cells, ImportOptions(radius, random.uniform(1, 4)), resolution=resolution)
    assert nx.is_connected(graph_of(site)) and len(site) > 8
    assert least_clearance(site, cells, resolution) >= radius


@pytest.mark.parametrize("spacing", [1.5, 4])
def test_a_hall_is_covered_at_the_spacing_and_crossed_without_long_detours(lay, spacing):
    site = lay(np.full((300, 400), FREE, np.uint8), ImportOptions(spacing=spacing))
    floor = np.mgrid[2:18:0.5, 2:13:0.5].reshape(2, -1).T
    assert np.linalg.norm(floor[:, None] - positions(site), axis=2).min(axis=1).max() < spacing
    assert len(site) < 1.3 * 20 * 15 / spacing**2

    def metres(a, b, _=None):
        return math.dist(site[a]["position"], site[b]["position"])

    ways = nx.single_source_dijkstra_path_length(graph_of(site), "w1", weight=metres)
    assert max(ways[name] / metres("w1", name) for name in site if name != "w1") < 1.7


def test_a_speck_in_a_corridor_is_passed_on_one_side(lay):
    cells, paint = canvas(12, 2)
    paint(0, 0, 12, 2)
    paint(6, 0.7, 6.1, 0.8, WALL)
    assert nx.is_tree(graph_of(lay(cells)))


@pytest.mark.parametrize("pitch", [0.8, 1.1, 1.6])
def test_a_room_full_of_table_legs_stays_covered(lay, pitch):
    cells, paint = canvas(7, 7)
    paint(0, 0, 7, 7)
    legs = np.mgrid[1:6.1:pitch, 1:6.1:pitch].reshape(2, -1).T
    for x, y in legs:
        paint(x, y, x + 0.1, y + 0.1, WALL)
    assert np.linalg.norm(legs[:, None] - positions(lay(cells)), axis=2).min(axis=1).max() < 1.5


def test_a_corridor_round_a_block_stays_a_loop(lay):
    cells, paint = canvas(10, 8)
    paint(0, 0, 10, 8)
    paint(1.5, 1.5, 8.5, 6.5, WALL)
    assert len(nx.cycle_basis(graph_of(lay(cells)))) == 1


def hall(resolution=0.05):
    """A hall from (1, 1) to (21, 3.4), with a thin wall and unknown space round it."""
    cells, paint = canvas(22, 4.4, resolution)
    paint(0, 0, 22, 4.4, UNKNOWN)
    paint(0.9, 0.9, 21.1, 3.5, WALL)
    paint(1, 1, 21, 3.4)
    return cells, paint


def length_covered(site):
    return np.ptp(positions(site)[:, 0])


@pytest.mark.parametrize("resolution", [0.025, 0.05, 0.1])
@pytest.mark.parametrize("kind", ["row of specks", "noise", "trail", "where it stood"])
def test_what_slam_leaves_unknown_in_a_hall_changes_nothing(lay, kind, resolution):
    cells, paint = hall(resolution)
    clean = lay(cells, resolution=resolution)
    along, across = np.arange(2, 20, 0.05), np.arange(1.3, 3.2, 0.3)
    places, side = {
        "row of specks": ([(9, y) for y in across], 0.1),
        "noise": (np.random.default_rng(0).uniform((1.3, 1.3), (20.6, 3), (300, 2)), 0.1),
        "trail": (zip(along, 2 + 0.8 * np.sin(along), strict=True), 0.3),
        "where it stood": ([(9, 1.8)], 0.7),
    }[kind]
    for x, y in places:
        paint(x, y, x + side, y + side, UNKNOWN)
    assert lay(cells, resolution=resolution) == clean and lay.saved.notes == []


@pytest.mark.parametrize(
    "boxes",
    [
        [(14, 1, 15.5, 3.4, UNKNOWN)],
        [(14, 1, 14.05, 3.4, WALL)],
        [(14, 1, 14.1, 3.4, 120)],
        [(14, 1, 14.1, 3.4, WALL), (14, 1.6, 14.1, 2.8, UNKNOWN)],
    ],
    ids=["unknown space", "thin wall", "grey wall", "glass in a wall"],
)
def test_walls_and_real_unknown_space_cut_a_hall(lay, boxes):
    cells, paint = hall()
    for box in boxes:
        paint(*box)
    assert positions(lay(cells))[:, 0].max() < 14 and "of the floor is left out" in lay.saved.notes[0]


def test_a_thin_keep_out_zone_cuts_a_hall_even_where_it_lies_on_a_trail(lay, tmp_path):
    cells, paint = hall()
    paint(13.9, 1.2, 14.2, 3.2, UNKNOWN)
    mask = save_map(tmp_path, np.full((60, 2), WALL, np.uint8), "mask", origin=[14, 0.5, 0])
    assert length_covered(lay(cells)) > 17
    assert positions(lay(cells, ImportOptions(keepout=mask)))[:, 0].max() < 14


def floor_plan(entrance):
    """Two rooms from (6, 5) to (18, 11) on white paper, with a scale bar beneath them."""
    cells, paint = canvas(24, 16)
    paint(0, 0, 24, 16)
    paint(5.8, 4.8, 18.2, 11.2, WALL)
    for box in ((6, 5, 11.9, 11), (12.1, 5, 18, 11), (11.9, 7, 12.1, 8), (8, 4.8, 8 + entrance, 5)):
        paint(*box)
    paint(2, 1, 7, 1.1, WALL)
    return cells


@pytest.mark.parametrize("entrance", [0, 1, 2])
def test_on_a_floor_plan_the_building_is_covered_and_not_the_paper(lay, entrance):
    x, y = positions(lay(floor_plan(entrance))).T
    assert 6 < x.min() < 10 and 14 < x.max() < 18 and y.min() > 4.8 and y.max() < 11
    assert ["taken for paper" in note for note in lay.saved.notes] == [True]


def test_the_paper_is_covered_if_a_point_on_it_is_named(lay):
    x, _ = positions(lay(floor_plan(1), ImportOptions(inside=(2, 14)))).T
    assert x.min() < 4 and x.max() > 20 and ((x > 13) & (x < 17)).any()


@pytest.mark.parametrize("has_rooms", [False, True])
def test_on_a_floor_plan_a_corridor_is_covered_and_not_the_courtyard_within_it(lay, has_rooms):
    cells, paint = canvas(24, 18)
    for inset, shade in (0, FREE), (2, WALL), (2.1, FREE), (3.6, WALL), (3.7, FREE):
        paint(inset, inset, 24 - inset, 18 - inset, shade)
    for x in (8, 12, 16) * has_rooms:  # Then it is a building within a fence.
        paint(x, 3.7, x + 0.1, 13, WALL)
    inset = abs(positions(lay(cells)) - (12, 9)) - (12, 9)
    assert ((inset.max(axis=1) < -3.7) == has_rooms).all() and inset.max() < -2.1


@pytest.mark.parametrize("rows", [(4, 6.4), (4, 6.4, 8.8)])
@pytest.mark.parametrize("runs", [[(4, 16)], [(4, 9.2), (10.8, 16)]])
def test_racks_on_an_open_floor_are_no_building(lay, rows, runs):
    cells, paint = canvas(20, 14)
    paint(0, 0, 20, 14)
    for y, (left, right) in product(rows, runs):
        paint(left, y, right, y + 0.8, WALL)
    assert length_covered(lay(cells)) > 14 and lay.saved.notes == []


def test_the_picture_shows_the_floor_that_is_left_out_and_no_padding(tmp_path):
    cells, paint = hall()
    paint(5, 1, 5.1, 3.4, WALL)
    file, options = (
        save_map(tmp_path, np.pad(cells, 200, constant_values=UNKNOWN)),
        ImportOptions(inside=(12, 12)),
    )
    import_map(file, tmp_path / "site", options=options, picture=tmp_path / "site.png")
    rows, columns = np.nonzero(np.asarray(Image.open(tmp_path / "site.png")).max(axis=2) < 30)
    assert np.ptp(columns) / np.ptp(rows) == pytest.approx(20.2 / 2.6, rel=0.05)
    assert np.ptp(columns) > 0.7 * Image.open(tmp_path / "site.png").width


def test_every_way_to_save_a_map_gives_the_same_site(lay):
    cells, paint = office()
    paint(12.2, 6.5, 16, 10.8, UNKNOWN)
    plain, known = lay(cells), np.where(cells == UNKNOWN, 0, 255).astype(np.uint8)
    assert rooms_reached(plain) == {0, 1, 2}
    light = np.where(cells == WALL, 0, 255).astype(np.uint8)
    raw = np.select([cells == FREE, cells == WALL], [0, 100], 255).astype(np.uint8)
    assert lay(255 - cells, negate="true", free_thresh=0.196) == plain
    assert lay(np.dstack([cells] * 3), suffix="png") == plain
    assert lay(cells.astype(np.uint16) * 257, suffix="png") == plain
    assert lay(np.dstack([light, known]), suffix="png", mode="scale") == plain
    assert lay(raw, mode="raw", negate=1) == plain


@pytest.mark.parametrize(
    ("yaw", "note"), [(0.5, "Nav2 takes it as 0"), ("-nan", "took 0"), (".nan", "took 0")]
)
def test_the_origin_moves_the_site_and_its_backdrop_and_its_yaw_is_ignored(lay, yaw, note):
    cells = office()[0]
    site = lay(cells, origin=f"[100, -20, {yaw}]")
    assert site[nearest(site, 107, -14.5)]["position"] == pytest.approx([107, -14.5], abs=0.15)
    picture, placing = lay.folder / "maps/office.png", lay.folder / "maps/office.json"
    assert (np.asarray(Image.open(picture)) == cells[::-1]).all() and note in lay.saved.notes[0]
    assert json.loads(placing.read_text()) == {"resolution": 0.05, "origin": [100, -20, 0]}


@pytest.mark.parametrize("path", ["/home/robot/maps/office.pgm", "C:\\maps\\office.pgm"])
def test_a_picture_that_is_named_by_its_path_on_the_robot_is_found_beside_the_map(lay, path):
    assert (
        len(lay(np.full((40, 200), FREE, np.uint8), image=path)) > 1 and "lies beside" in lay.saved.notes[0]
    )


def test_a_mask_with_its_own_scale_and_origin_keeps_the_robot_out(lay, tmp_path):
    mask = np.array([[WALL, UNKNOWN]], np.uint8)
    options = ImportOptions(keepout=save_map(tmp_path, mask, "mask", resolution=4, origin=[4, 6.6, 0]))
    assert rooms_reached(lay(office()[0], options)) == {0, 2, 3}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"resolution": 0}, "resolution: expected metres a cell"),
        ({"origin": [0, 0]}, r"expected \[x, y, yaw\]"),
        ({"mode": "binary"}, "expected trinary, scale or raw"),
        ({"free_thresh": 25}, "free_thresh <= occupied_thresh"),
        ({"image": "absent.pgm"}, "absent.pgm.*No such file"),
        ({"image": "office.yaml"}, "no picture"),
        ({"image": "short.pgm"}, "short.pgm.*damaged"),
        ({"image": "huge.pgm"}, "more than the limit"),
        ({"negate": 1}, "fits nowhere"),
    ],
)
def test_a_bad_map_is_refused_with_the_cause(tmp_path, fields, cause):
    (tmp_path / "short.pgm").write_bytes(b"P5 100 100 255 abc")
    (tmp_path / "huge.pgm").write_bytes(b"P5 10000 10000 255 abc")
    with pytest.raises(InputError, match=cause):
        import_map(save_map(tmp_path, np.full((40, 40), FREE, np.uint8), **fields), tmp_path / "site")
    assert not (tmp_path / "site").exists()

import json
import math
import os
import shutil
import sqlite3
import tracemalloc

import networkx as nx
import numpy as np
import pytest
from PIL import Image, ImageDraw

from edge_client.maps.survey.bag import to_picture
from edge_client.maps.survey.poses import PoseSource
from edge_client.maps.survey.surveying import Survey
from shared.errors import InputError
from sim_bridges.data.folder import DataFolder
from sim_bridges.datasets.check import check_folder
from tests.edge_client.maps.floor_plans import least_clearance, nearest, records, rmf_graph, save_map
from tests.edge_client.maps.survey import drives
from tests.edge_client.maps.survey.drives import (
    TOUR,
    building,
    by_amcl,
    by_odometry,
    by_transforms,
    camera,
    drive,
    read_colour,
    stamped,
    write_bag,
)
from tests.sites import import_map, name_waypoint, survey_bag

CORNER = [(1, 1), (6, 1), (6, 6)]


@pytest.fixture(scope="module")
def tour(tmp_path_factory):
    return write_bag(
        tmp_path_factory.mktemp("bag") / "tour", drive(), camera(), by_transforms, storage="MCAP"
    )


def loops(saved):
    return saved.links - saved.waypoints + 1


def captions_of(site):
    """The waypoint, the direction, and the x, y and yaw in degrees where its frame was taken."""
    return [
        (record, direction, *map(float, text.split()))
        for record in site.values()
        for direction, text in enumerate(record.get("captions", []))
        if text
    ]


@pytest.mark.parametrize("seed", range(4))
def test_a_noisy_drive_with_loops_is_merged_and_no_link_crosses_a_wall(tmp_path, seed):
    source, storage = (by_transforms, by_amcl)[seed % 2], ("SQLITE3", "MCAP")[seed // 2]
    bag = write_bag(tmp_path / "bag", drive(laps=2, noise=0.06, seed=seed), source, storage=storage)
    saved = survey_bag(bag, tmp_path / "site", None, Survey())
    site = records(tmp_path / "site")
    assert least_clearance(site, building()) > 0.1
    assert loops(saved) == 2 and saved.waypoints < 30
    assert all(math.dist(site[nearest(site, *corner)]["position"], corner) < 1 for corner in TOUR)
    graph = nx.Graph({name: record["links"] for name, record in site.items()})
    assert nx.shortest_path_length(graph, nearest(site, 7.65, 10), nearest(site, 8.55, 10)) >= 5
    findings = check_folder(DataFolder(tmp_path / "site"), None)
    assert findings.problems == findings.notes == []


def test_a_corridor_driven_on_the_right_each_way_gets_one_line(tmp_path):
    bag = write_bag(tmp_path / "bag", drive([(0, 0), (20, 0), (20, 0.7), (0, 0.7), (0, 0)], 2, 0.02), by_amcl)
    saved = survey_bag(bag, tmp_path / "site", None, Survey())
    xs = [record["position"][0] for record in records(tmp_path / "site").values()]
    assert loops(saved) == 0 and min(xs) < 1.5 and max(xs) > 18.5 and saved.waypoints <= 10


def test_strays_jumps_and_gaps_in_the_poses_make_no_links(tmp_path):
    poses = list(drive())
    poses[100], poses[200] = (500.0, 500.0, 0.0), (math.nan,) * 3
    poses += [*drive([(5, 8), (5, 10)]), *[None] * 40, *drive([(2, 9), (2, 7)]), *drive([(1, 2), (5, 2)])]
    saved = survey_bag(write_bag(tmp_path / "bag", poses, by_amcl), tmp_path / "site", None, Survey())
    assert least_clearance(records(tmp_path / "site"), building()) > 0.1 and loops(saved) == 2
    assert "stretches left out" in saved.notes[0] and ", 2.0)" in saved.notes[0]


def test_captions_run_clockwise_from_north_and_are_blank_where_it_never_looked(tmp_path, tour):
    saved = survey_bag(tour, tmp_path, None, Survey(), lambda: read_colour)
    site = records(tmp_path)
    assert saved.captions == len(captions_of(site)) > 40 and saved.notes == []
    for record, direction, x, y, yaw in captions_of(site):
        assert math.dist(record["position"], (x, y)) < 1.1
        assert abs(math.remainder(90 - yaw - 45 * direction, 360)) <= 23
    assert list(map(bool, site[nearest(site, 11.5, 0.9)]["captions"])) == [0, 0, 0, 0, 0, 0, 1, 0]
    assert DataFolder(tmp_path).captioned("tour").waypoints[nearest(site, 2, 9)].captions[0]


@pytest.mark.parametrize(
    ("poses", "frames", "is_noted"),
    [
        (stamped(by_transforms), stamped(camera(), late=0.5), False),
        (stamped(by_transforms, late=2), stamped(camera()), False),
        (stamped(by_amcl, 0.2, clock=5), stamped(camera(compressed=True), 4, clock=5), False),
        (by_amcl, stamped(camera(), late=0.5), False),
        (stamped(by_transforms), stamped(camera(), clock=5), True),
    ],
    ids=["late camera", "late poses", "simulated time", "poses without stamps", "two clocks"],
)
def test_a_frame_faces_as_the_robot_did_at_its_stamp(tmp_path, poses, frames, is_noted):
    spin = [(6, 1, math.radians(degrees)) for degrees in range(0, 450, 9)]
    bag = write_bag(tmp_path / "bag", [*drive(CORNER[:2]), *spin, *drive(CORNER[1:])], poses, frames)
    saved = survey_bag(bag, tmp_path / "site", None, Survey(), lambda: read_colour)
    site = records(tmp_path / "site")
    assert all(site[nearest(site, 6, 1)]["captions"])
    assert ["another clock" in note for note in saved.notes] == [True] * is_noted
    for _, direction, _, _, yaw in captions_of(site):
        assert abs(math.remainder(90 - yaw - 45 * direction, 360)) <= 5


def test_an_imported_site_gains_captions_and_keeps_all_else(tmp_path):
    import_map(save_map(tmp_path, building()), site := tmp_path / "site")
    name_waypoint(site, "w1", "lab")
    before = records(site)
    bag = write_bag(tmp_path / "bag", drive(), by_amcl, camera(compressed=True))
    assert survey_bag(bag, site, None, Survey(), lambda: read_colour).captions > 25
    after = records(site)
    assert "captions" not in after[nearest(after, 14, 9)]
    assert {name: {k: v for k, v in r.items() if k != "captions"} for name, r in after.items()} == before


def test_a_run_that_is_stopped_keeps_its_captions_and_the_next_adds_the_rest(tmp_path, tour):
    said = []

    def describe(picture):
        said.append(read_colour(picture))
        if len(said) == 6:
            name_waypoint(tmp_path, "w1", "lab")
            raise KeyboardInterrupt
        return said[-1]

    with pytest.raises(KeyboardInterrupt):
        survey_bag(tour, tmp_path, None, Survey(), lambda: describe)
    assert len(captions_of(records(tmp_path))) == 5
    saved = survey_bag(tour, tmp_path, None, Survey(), lambda: describe)
    assert saved.captions == len(said) - 1 > 40 and saved.named == 1
    again = survey_bag(tour, tmp_path, None, Survey(replace=True))
    assert (again.waypoints, again.captions, again.named) == (saved.waypoints, saved.captions, 1)


def test_only_the_floor_that_was_driven_gets_captions(tmp_path, tour):
    level = {"vertices": [[2, 5.5, {"lift": "A"}], [7, 5.5, {}]], "lanes": [[0, 1]]}
    import_map(rmf_graph(tmp_path, {"L1": level, "L2": level}), site := tmp_path / "site")
    with pytest.raises(InputError, match=r"--floor.*L1, L2"):
        survey_bag(tour, site, None, Survey(), lambda: read_colour)
    with pytest.raises(InputError, match="several floors"):
        survey_bag(tour, site, None, Survey(replace=True, floor="L2"))
    survey_bag(tour, site, None, Survey(floor="L2"), lambda: read_colour)
    assert {record["floor"] for record, *_ in captions_of(records(site))} == {"L2"}


def test_without_a_camera_the_command_gives_the_graph_and_loads_no_model(cli, tmp_path):
    bag = write_bag(tmp_path / "drive", drive(CORNER), by_amcl) / "drive.db3"
    said = json.loads(
        cli("site", "survey", bag, "--data", tmp_path / "s", "--model", tmp_path, "--json").stdout
    )
    assert (said["scan"], said["captions"], said["links"]) == ("drive", 0, said["waypoints"] - 1)
    assert said["notes"] == ["there are no captions: the bag has no camera"]


def test_what_is_missing_is_named_with_the_topics_that_are_there(tmp_path):
    bag = write_bag(tmp_path / "bag", drive(CORNER), by_odometry, camera(), camera(topic="/rear"))
    odom = PoseSource(frame="odom")
    for survey, cause in (
        (Survey(), "no poses of base_link in the frame 'map'.*among odom"),
        (Survey(PoseSource("/pose")), "no poses on /pose"),
        (Survey(odom, camera="/odom"), "no images on /odom"),
        (Survey(odom), "several cameras"),
    ):
        with pytest.raises(
            InputError, match=rf"{cause}.*/camera/image_raw \(Image\), /odom \(Odometry\), /rear"
        ):
            survey_bag(bag, tmp_path / "site", None, survey, lambda: read_colour)
        assert not (tmp_path / "site").exists()
    assert survey_bag(bag, tmp_path / "site", None, Survey(odom, camera="rear"), lambda: read_colour).captions


def test_a_damaged_bag_is_refused(tmp_path, tour):
    cut = shutil.copytree(tour, tmp_path / "cut")
    os.truncate(cut / "tour.mcap", 50_000)
    garbled = write_bag(tmp_path / "garbled", drive(CORNER), by_amcl)
    with sqlite3.connect(garbled / "garbled.db3") as database:
        database.execute("UPDATE messages SET data = x'0001' WHERE id = 50")
    for bag, cause in ((cut, "damaged"), (garbled, "damaged"), (tmp_path, "is no ROS 2 bag")):
        with pytest.raises(InputError, match=cause):
            survey_bag(bag, tmp_path / "site", None, Survey())
    assert not (tmp_path / "site").exists()


def test_memory_is_flat_for_a_bag_ten_times_as_long(tmp_path):
    peaks = []
    for name, laps in (("warm", 1), ("short", 1), ("long", 10)):
        poses = drive([*CORNER, CORNER[0]], laps, 0.03)
        bag = write_bag(tmp_path / name, poses, by_amcl, camera(size=(64, 48)))
        tracemalloc.start()
        survey_bag(bag, tmp_path / f"{name}-site", None, Survey(), lambda: read_colour)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


@pytest.mark.parametrize(
    ("encoding", "row"),
    [
        ("rgb8", [255, 0, 0] * 2 + [9, 9]),
        ("bgra8", [0, 0, 255, 0] * 2),
        ("yuv422", [85, 76, 255, 76]),
        ("yuv422_yuy2", [76, 85, 76, 255]),
    ],
)
def test_red_is_red_in_each_encoding(encoding, row):
    pixels = np.asarray(to_picture(drives.raw_image([row] * 3, 2, encoding)), int)
    assert pixels.shape == (3, 2, 3) and abs(pixels - (255, 0, 0)).max() <= 2


def test_a_damaged_frame_is_passed_over_and_an_unknown_encoding_named():
    frame = drives.compressed_image(Image.new("RGB", (64, 64)), "jpeg")
    assert to_picture(frame).size == (64, 64)
    frame.data = frame.data[:100]
    assert to_picture(frame) is None and to_picture(drives.raw_image([[1, 2]], 2, "rgb8")) is None
    with pytest.raises(InputError, match="16uc1"):
        to_picture(drives.raw_image([[1, 2]], 1, "16UC1"))


def test_a_model_that_cannot_be_loaded_leaves_no_site(tmp_path, tour):
    from edge_client.maps.survey.captioner import Captioner

    with pytest.raises(InputError, match=r"--model.*cannot be loaded"):
        survey_bag(tour, tmp_path / "site", None, Survey(), lambda: Captioner(str(tmp_path)))
    assert not (tmp_path / "site").exists()


@pytest.mark.skipif("EDGENAVI_CAPTIONER" not in os.environ, reason="EDGENAVI_CAPTIONER names no model")
def test_a_real_model_says_what_the_frames_show(cli, tmp_path):
    ImageDraw.Draw(picture := Image.new("RGB", (320, 240), "white")).ellipse((90, 50, 230, 190), "red")
    frame = drives.compressed_image(picture, "jpeg")
    bag = write_bag(tmp_path / "bag", drive([(0, 0), (3, 0)]), by_amcl, lambda *_: [("/eye", frame)])
    cli("site", "survey", bag, "--data", tmp_path, "--model", os.environ["EDGENAVI_CAPTIONER"])
    assert ["red" in record["captions"][2].lower() for record in records(tmp_path).values()] == [True] * 2

import json
import math
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from PIL import Image

from edge_client.maps.importing import ImportOptions
from shared.errors import InputError, StorageError
from shared.site.rules import Action, LaneRules, WaypointRules
from sim_bridges.data.folder import DataFolder
from sim_bridges.datasets.check import check_folder
from tests.edge_client.maps.floor_plans import records, rmf_graph, route_graph
from tests.sites import import_map

SAMPLE = Path(__file__).parents[3] / "examples/maps/office.geojson"


def test_the_sample_map_imports_takes_names_and_passes_the_check(cli, tmp_path):
    site, picture = tmp_path / "site", tmp_path / "site/office.png"
    said = json.loads(cli("site", "import", SAMPLE, "--out", site, "--picture", picture, "--json").stdout)
    assert (said["scan"], said["waypoints"], said["links"], said["one_way"]) == ("office", 12, 9, 3)
    assert len(Image.open(picture).getcolors(2**16)) > 3
    cli("site", "name", site, "7", "kitchen", "厨房")
    graph = DataFolder(site).graph("office")
    assert list(graph.names[graph.index["7"]]) == ["kitchen", "厨房"]
    findings = check_folder(DataFolder(site), None)
    assert findings.problems == findings.notes == []


def test_without_the_extra_import_names_it(tmp_path):
    code = "import sys; sys.modules['yaml'] = None; from edgenavi.cli.main import main; main()"
    command = [sys.executable, "-c", code, "site", "import", SAMPLE, "--out", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 3 and 'pip install ".[site]"' in done.stderr


def test_a_route_graph_keeps_its_ids_frame_and_directions(tmp_path):
    nodes = {7: [-1.5, 2.25], 3: [1, 0], 40: [2, 0]}
    import_map(route_graph(tmp_path, nodes, [(7, 3), (3, 7), (3, 40), (3, 40), (40, 40)]), tmp_path / "site")
    assert list(records(tmp_path / "site").values()) == [
        {"id": "7", "position": [-1.5, 2.25], "links": ["3"]},
        {"id": "3", "position": [1, 0], "links": ["7"], "one_way": ["40"]},
        {"id": "40", "position": [2, 0], "links": []},
    ]


def test_a_lift_joins_the_levels_from_the_bottom_up(tmp_path):
    levels = {
        floor: {"vertices": [[0, 0, {"lift": "A", "name": ""}], [2, 0, {"name": name}]], "lanes": lanes}
        for floor, name, lanes in (
            ("B1", "no", [[0, 1, {"is_bidirectional": True}]]),
            ("L10", "010", [[0, 1, {}], [1, 0, {}]]),
            ("L2", "café", [[0, 1, {}], [1, 0, {}]]),
        )
    }
    file = rmf_graph(tmp_path, levels)
    file.write_text(file.read_text().replace("'no'", "no").replace("'010'", "010"))
    import_map(file, tmp_path / "site")
    site = records(tmp_path / "site")
    assert site["L2_0"]["links"] == ["B1_0", "café", "L10_0"] and site["L2_0"]["names"] == ["A L2"]
    assert site["B1_0"]["one_way"] == ["no"]
    assert site["010"] == {
        "id": "010",
        "position": [2, 0, 8],
        "floor": "L10",
        "names": ["010"],
        "imported_names": ["010"],
        "links": ["L10_0"],
    }


@pytest.mark.parametrize("floors", ["B2 basement-1 G 1", "L-2 L-1 L0 L1", "level_-1 ground level-1 Level-2"])
def test_levels_are_stacked_by_their_numbers(tmp_path, floors):
    level = {"vertices": [[0, 0, {}], [2, 0, {}]], "lanes": [[0, 1]]}
    import_map(rmf_graph(tmp_path, dict.fromkeys(sorted(floors.split()), level)), tmp_path / "site")
    site = records(tmp_path / "site")
    assert [site[f"{floor}_0"]["position"][2] for floor in floors.split()] == [0, 4, 8, 12]


def point(number, coordinates=(0, 0), **properties):
    return {
        "geometry": {"type": "Point", "coordinates": coordinates},
        "properties": {"id": number} | properties,
    }


def edge(a, b):
    return {"geometry": {"type": "LineString"}, "properties": {"startid": a, "endid": b}}


def level(**fields):
    return yaml.safe_dump({"levels": {"L1": {"vertices": [[0, 0, {}], [1, 0, {}]], "lanes": []} | fields}})


BAD = {
    "cut short": ("m.geojson", '{"features": [{"geo'),
    "no node '9'": ("m.geojson", [point(1), edge(1, 9)]),
    "duplicate id '1'": ("m.geojson", [point(1), point(1.0)]),
    "finite number": ("m.geojson", [point(1, [0, float("nan")])]),
    "x and y in metres": ("m.geojson", [point(1, [1e30, 0])]),
    "several frames": ("m.geojson", [point(1), point(2, frame="odom")]),
    "has 0 waypoints": ("m.geojson", []),
    "nowhere to go": ("m.geojson", [point(1), point(2)]),
    "expected a Nav2 route graph": ("m.yaml", ""),
    "line 2: not valid YAML": ("m.yaml", "levels:\n\tL1: 1"),
    "levels deep": ("m.yaml", "[" * 60 + "]" * 60),
    "limit of 8 MiB": ("m.yaml", "#" * (2**23 + 1)),
    "from 0 to 1": ("m.yaml", level(lanes=[[0, -1, {}]])),
    "duplicate name": ("m.yaml", level(vertices=[[0, 0, {"name": "a"}], [1, 0, {"name": "a"}]])),
    "building_map_generator": ("m.building.yaml", level(elevation=0)),
    "give the map's YAML file": ("m.pgm", "P5"),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_is_named_with_the_cause_and_leaves_nothing(tmp_path, cause):
    name, content = BAD[cause]
    (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps({"features": content}))
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        import_map(tmp_path / name, tmp_path / "site")
    assert not (tmp_path / "site").exists()


def test_a_picture_that_cannot_be_written_leaves_no_site(tmp_path):
    with pytest.raises(StorageError):
        import_map(SAMPLE, tmp_path / "site", picture=tmp_path / "absent/site.png")
    assert not (tmp_path / "site").exists()


def test_a_mask_is_not_passed_over_for_a_graph(tmp_path):
    with pytest.raises(InputError, match="are for occupancy maps"):
        import_map(SAMPLE, tmp_path, options=ImportOptions(keepout=tmp_path / "mask.yaml"))


def test_real_maps_import_whole_and_pass_the_check(real_data, tmp_path):
    found = {}
    for file in [*real_data.glob("maps/*/*.geojson"), *real_data.glob("maps/*/*.yaml")]:
        saved = import_map(file, tmp_path / file.stem)
        findings = check_folder(DataFolder(tmp_path / file.stem), None)
        assert findings.problems == findings.notes == [], file
        assert all(note.startswith("dropped from the map") for note in saved.notes), file
        found[file.stem] = saved.waypoints, 2 * saved.links + saved.one_way
    # Counted in the files: aws has an edge to itself, and the hotel two lifts over three levels.
    assert found["aws_graph"] == (40, 84 - 1) and found["campus_0"] == (145, 181)
    assert found["hotel_0"] == (21 + 17 + 17, 40 + 32 + 32 + 8)


def imported(tmp_path, name, content, **options):
    (tmp_path / name).write_text(json.dumps(content))
    notes = import_map(
        tmp_path / name, tmp_path / "site", "map", ImportOptions(**options), confirmed=True
    ).notes
    return DataFolder(tmp_path / "site").read_map("map"), notes


def test_an_rmf_graph_keeps_its_rules_and_says_what_it_drops(tmp_path):
    vertices = [[0, 0, {"name": "a", "is_charger": True}], [2, 0, {"name": "b", "dock_name": "bay"}]]
    there = {
        "speed_limit": 0.4,
        "door_name": "gate",
        "dock_name": "bay",
        "orientation_constraint": "backward",
    }
    lanes = [[0, 1, there], [1, 0, {"speed_limit": 0, "door_name": "", "mutex": "aisle"}]]
    site, notes = imported(tmp_path, "0.yaml", {"levels": {"L1": {"vertices": vertices, "lanes": lanes}}})
    assert site.lane_rules == {("a", "b"): LaneRules(0.4, orientation=math.pi, door="gate", dock="bay")}
    assert site.waypoints["b"].rules.dock == "bay" and notes[0].endswith(": is_charger (1), mutex (1)")


def test_a_route_graph_keeps_its_rules_and_says_what_it_drops(tmp_path):
    edges = [edge(1, 2), edge(2, 1), edge(2, 3)]
    operations = {"a": {"type": "open_door", "metadata": {"door_id": 54}}, "b": {"type": "honk"}}
    edges[0]["properties"] |= {"metadata": {"speed_limit": 0.85}, "operations": operations, "cost": 3}
    edges[1]["properties"] |= {"metadata": {"speed_limit": 40, "abs_speed_limit": 0.3}, "cost": 0}
    nodes = [point(1), point(2, (3, 0)), point(3, (6, 0), metadata={"dock_name": "bay", "yaw": 1.5})]
    site, notes = imported(tmp_path, "m.geojson", {"features": nodes + edges})
    assert site.lane_rules == {("1", "2"): LaneRules(None, 85, door="54"), ("2", "1"): LaneRules(0.3, 40)}
    assert site.waypoints["3"].rules == WaypointRules(1.5, dock="bay")
    assert notes[0].endswith(": the operation honk (1), cost (1)")


def lif_node(name, x, floor="hall", types=("tug",), **rules):
    properties = [{"vehicleTypeId": each, **rules} for each in types]
    return {
        "nodeId": name,
        "mapId": floor,
        "nodePosition": {"x": x, "y": 1},
        "vehicleTypeNodeProperties": properties,
    }


def lif_edge(a, b, types=("tug",), **rules):
    properties = [{"vehicleTypeId": each, "rotationAllowed": True, **rules} for each in types]
    return {"edgeId": a + b, "startNodeId": a, "endNodeId": b, "vehicleTypeEdgeProperties": properties}


def test_a_lif_file_gives_floors_stations_directions_and_rules(tmp_path):
    beep = {"actionType": "beep", "requirementType": "REQUIRED", "blockingType": "NONE"}
    pick = {"actionType": "pick", "requirementType": "CONDITIONAL", "blockingType": "HARD"}
    slow = {"maxSpeed": 0.5, "vehicleOrientation": 1.0, "orientationType": "GLOBAL", "rotationAllowed": False}
    ground = {
        "layoutId": "1",
        "layoutLevelId": "0",
        "nodes": [lif_node("a", 0, theta=0.0, actions=[pick]), lif_node("b", 5)],
        "edges": [
            lif_edge("a", "b", **slow, actions=[beep]),
            lif_edge("b", "a", maxHeight=2),
            lif_edge("b", "c"),
        ],
        "stations": [{"stationId": "s1", "stationName": "goods in", "interactionNodeIds": ["a"]}],
    }
    upper = {"layoutId": "2", "layoutLevelId": "1", "nodes": [lif_node("c", 5, "attic")], "edges": []}
    site, notes = imported(tmp_path, "m.json", {"layouts": [ground, upper]})
    assert [(each.position, each.floor, each.names) for each in site.waypoints.values()] == [
        ((0, 1, 0), "hall", ("goods in",)),
        ((5, 1, 0), "hall", ()),
        ((5, 1, 4), "attic", ()),
    ]
    assert site.lanes == {("a", "b"), ("b", "a"), ("b", "c")} and site.waypoints["a"].rules.orientation == 0
    rules = LaneRules(0.5, None, 1.0, "GLOBAL", False, actions=(Action("beep", "NONE"),))
    assert site.lane_rules == {("a", "b"): rules}
    assert site.waypoints["b"].rules.lift == site.waypoints["c"].rules.lift != ""
    assert notes[0].endswith(": the optional action pick (1), maxHeight (1)")


def test_a_lif_file_is_read_for_one_vehicle_type_which_the_site_remembers(tmp_path):
    nodes = [
        lif_node("a", 0, types=("tug", "fork")),
        lif_node("b", 5, types=("tug", "fork")),
        lif_node("c", 9),
    ]
    edges = [lif_edge("a", "b", ("tug", "fork")), lif_edge("b", "c")]
    content = {"layouts": [{"layoutId": "1", "nodes": nodes, "edges": edges}]}
    site, notes = imported(tmp_path, "m.lif", content)
    assert len(site.lanes) == 2 and "type 'tug'" in notes[0] and "'fork'" in notes[0]
    for options in {"vehicle_type": "fork"}, {}:
        assert list(imported(tmp_path, "m.lif", content, **options)[0].waypoints) == ["a", "b"]
    with pytest.raises(InputError, match="did you mean 'fork'"):
        imported(tmp_path, "m.lif", content, vehicle_type="forks")

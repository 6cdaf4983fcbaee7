"""A trained planner through the Python API and the command line."""

import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from edge_client.runtime.running import Runner
from edgenavi import EdgenaviError, Policy
from shared.navigation.distances import Ways
from tests.edge_client.agents.planner.office import EAST, write_lines, write_office
from tests.sim_bridges.mattersim.stand_in import stand_in

SAMPLES = Path(__file__).parents[3] / "samples"


@pytest.fixture(scope="module")
def policy(office_bundle):
    return Policy(office_bundle)


def walk(policy, trip, start, closed=()):
    """Follows the trip where these lanes are not on offer."""
    path = [start]
    while True:
        offered = [c for c in policy.graph.candidates(path[-1]) if (path[-1], c.viewpoint) not in closed]
        if (onward := trip.step(path[-1], offered).viewpoint) is None:
            return path
        path.append(onward)


def test_a_plan_has_its_route_stops_and_poses(policy):
    plan = policy.plan("take the post from reception to the lab", "dock", EAST)
    assert plan.route == ["dock", "c1", "reception", "c1", "c2", "lab"]
    assert (plan.stops, plan.sure, plan.alternatives) == (["reception", "lab"], True, [])
    assert plan.poses[0] == pytest.approx((0, 0, 0, 0))
    assert plan.poses[2] == pytest.approx((5, -4, 0, -math.pi / 2))
    assert plan.poses[-1] == pytest.approx((10, 4, 0, math.pi / 2))


def test_the_network_finds_a_place_that_only_captions_show(policy):
    assert policy.plan("go to the cardboard boxes", "dock", EAST).stops == ["store"]
    assert policy.plan("go past the clock and stop at the fern", "dock", EAST).stops == ["c2"]


def test_a_plan_searches_from_its_start_once(office_bundle, monkeypatch):
    starts, search = [], Ways.from_start
    monkeypatch.setattr(Ways, "from_start", lambda lanes, start: starts.append(start) or search(lanes, start))
    policy = Policy(office_bundle)
    assert policy.plan("go to the cardboard boxes", "dock", EAST).stops == ["store"]
    assert starts == [policy.graph.index["dock"]]


def test_no_route_goes_against_a_lane(policy):
    assert policy.plan("go to the loading bay", "printer").route == ["printer", "c2", "c3", "loop"]
    assert policy.plan("go to the lab", "loop").route == ["loop", "printer", "c2", "lab"]


@pytest.mark.parametrize("blocked", [["c2"], [("c2", "lab")]])
def test_a_goal_that_cannot_be_reached_is_said_to_be_so(policy, blocked):
    for plan in policy.plan("go to the vault", "dock"), policy.plan("go to the lab", "dock", blocked=blocked):
        assert (plan.route, plan.stops, plan.sure, plan.confidence) == (["dock"], [], False, 0)
        assert "cannot be reached" in plan.reason


def test_a_trip_follows_the_plan_and_goes_round_a_blocked_way(policy):
    assert walk(policy, policy.start("go to the printer"), "dock") == ["dock", "c1", "c2", "printer"]
    round_about = walk(policy, policy.start("go to the printer"), "dock", {("c2", "printer")})
    assert round_about == ["dock", "c1", "c2", "c3", "loop", "printer"]


def test_a_robot_that_is_carried_off_goes_on_to_the_stops_that_remain(policy):
    trip = policy.start("take the post from reception to the lab")
    for here in "dock", "c1", "reception":
        trip.step(here, policy.graph.candidates(here))
    assert walk(policy, trip, "store") == ["store", "c3", "c2", "lab"]


def test_a_trip_with_no_way_on_stops_and_goes_on_when_one_opens(policy):
    trip = policy.start("go to the lab")
    assert walk(policy, trip, "dock", {("c2", "lab")}) == ["dock", "c1", "c2"]
    assert "cannot be reached" in trip.plan.reason
    assert walk(policy, trip, "c2") == ["c2", "lab"]
    assert trip.plan.sure


def test_a_trip_says_why_it_does_not_move(policy):
    def status(trip, here, closed=()):
        return trip.step(here, [c for c in policy.graph.candidates(here) if c.viewpoint not in closed]).status

    trip = policy.start("go to the lab")
    assert [status(trip, "c2"), status(trip, "c2", {"lab"}), status(trip, "lab")] == [
        "moving",
        "blocked",
        "arrived",
    ]
    assert status(policy.start("go to the vault"), "dock") == "blocked"
    assert status(policy.start("go to the lab if it is free"), "dock") == "unsure"
    assert status(policy.start("go to the lab if it is free", drive_unsure=True), "dock") == "moving"


def test_policy_serve_drives_an_unsure_plan_only_if_asked(office_bundle, cli):
    start = {"op": "start", "instruction": "go to the lab at nine"}
    candidates = [{"viewpoint": "c1", "heading": 0, "elevation": 0, "distance": 5}]
    step = {"op": "step", "viewpoint": "dock", "candidates": candidates}
    lines = "\n".join(map(json.dumps, [start, step, start | {"drive_unsure": True}, step]))
    replies = list(map(json.loads, cli("policy", "serve", office_bundle, input=lines).stdout.splitlines()))
    assert [(each["viewpoint"], each["status"]) for each in replies[1::2]] == [
        (None, "unsure"),
        ("c1", "moving"),
    ]


def test_a_site_with_neither_captions_nor_names_fits(office_bundle, tmp_path):
    bare = Policy(office_bundle, write_office(tmp_path, names=False, captions=False))
    plan = bare.plan("go straight, then take the second door on the left", "dock", EAST)
    assert plan.route[0] == "dock"
    assert not bare.plan("go to the lab", "dock").sure


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("go to the lab", "dokc"), "no waypoint 'dokc'; did you mean 'dock'"),
        (("go to the lab", "the dock"), "that is a name of 'dock'"),
        ((" ", "dock"), "at least one word"),
        (("go to the lab", "dock", math.nan), "radians"),
        (("go to the lab", "dock", 0, "c1"), "must be a list"),
        (("go to the lab", "dock", 0, [("c1", "c9")]), "no waypoint 'c9'"),
    ],
)
def test_a_wrong_argument_is_named(policy, arguments, message):
    with pytest.raises(EdgenaviError, match=message):
        policy.plan(*arguments)


def test_a_very_long_instruction_is_planned(policy):
    assert policy.plan("turn left at the clock, " * 3000 + "go to the lab", "dock").route[0] == "dock"


def test_the_command_plans_without_torch_or_the_data_folder(office_bundle, tmp_path):
    bundle = shutil.copytree(office_bundle, tmp_path / "moved")
    program = "import sys; sys.modules['torch'] = None; from edgenavi.cli.main import main; main()"
    command = [sys.executable, "-c", program, "plan", bundle, "wibble wobble", "--start", "dock", "--json"]
    plan = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert {"route", "stops", "poses", "confidence", "sure", "alternatives"} <= plan.keys()
    assert not plan["sure"]
    assert plan["confidence"] < 0.2
    origin = json.loads((bundle / "manifest.json").read_text())["origin"]
    assert origin["site"] == "office"
    assert origin["date"].startswith("20")


def test_run_gives_each_record_its_confidence_and_takes_a_radius(office_bundle, cli, tmp_path):
    data, out = write_office(tmp_path / "data"), tmp_path / "results.json"
    write_lines(data / "val_seen.jsonl", [{"instruction": "go to the lab", "path": ["c1", "c2"]}])
    run = ("run", office_bundle, "--data", data, "--split", "val_seen", "--json")
    assert json.loads(cli(*run, "--out", out).stdout)["sr"] == 0
    assert json.loads(out.read_text())[0]["confidence"] > 0.9
    wide = json.loads(cli(*run, "--radius", 5).stdout)
    assert (wide["sr"], wide["exact"]) == (100, 0)


def test_policy_serve_plans(office_bundle, cli):
    request = {"op": "plan", "instruction": "the printer", "start": "c2", "blocked": [["c2", "printer"]]}
    reply = json.loads(cli("policy", "serve", office_bundle, input=json.dumps(request)).stdout)
    assert reply["route"] == ["c2", "c3", "loop", "printer"]


@pytest.mark.parametrize(
    ("instruction", "stops"),
    [
        ("from reception, take the post to the lab", ["reception", "lab"]),
        ("we need tea in the lab, get it from the kitchen", ["kitchen", "lab"]),
        ("I'm in the lab, come here", ["lab"]),
        ("I'm in the lab, bring me the post from reception", ["reception", "lab"]),
    ],
)
def test_stops_come_in_the_order_that_is_meant_and_not_as_said(policy, instruction, stops):
    assert policy.plan(instruction, "dock").stops == stops


def test_a_place_to_go_through_is_entered_and_one_to_go_past_is_not(policy):
    through, past = (policy.plan(f"go to the lab {way} the kitchen", "dock") for way in ("via", "past"))
    assert (through.route, through.stops) == (["dock", "c1", "kitchen", "c1", "c2", "lab"], ["lab"])
    assert past.route == ["dock", "c1", "c2", "lab"]


def test_a_planner_walks_alike_in_mattersim(office_bundle, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "MatterSim", stand_in("current"))
    errand = {"instruction": "visit the loading bay and then the kitchen", "path": ["c2", "c1", "kitchen"]}
    write_lines(write_office(tmp_path) / "val_seen.jsonl", [errand])
    runners = [Runner(office_bundle, tmp_path, name) for name in ("graph", "mattersim")]
    ours, theirs = (runner.run(runner.episodes("val_seen")) for runner in runners)
    assert theirs == ours
    assert ours.metrics["exact"] == 100


def test_a_bundle_that_takes_no_map_says_so():
    with pytest.raises(EdgenaviError, match="takes no map"):
        Policy(SAMPLES / "bundle-v1" / "bundle").plan("go to the lab", "dock")


def test_a_version_2_bundle_plans_as_it_did_when_it_was_stored():
    """Never make this sample again. Today's confidence has further factors, each near 1."""
    policy = Policy(SAMPLES / "bundle-v2" / "bundle")
    for stored in map(json.loads, (SAMPLES / "bundle-v2" / "plans.jsonl").read_text().splitlines()):
        plan = policy.plan(stored["instruction"], stored["start"], stored["heading"])
        assert (plan.route, plan.confidence) == (
            stored["route"],
            pytest.approx(stored["confidence"], rel=0.1),
        )

"""A correction counts at once for its words, and after training its wording holds for other places."""

import pytest

from edgenavi import EdgenaviError, Policy
from tests.edge_client.agents.planner.office import write_office

TO_THE_STORE = {"instruction": "Go to the lab!", "path": ["c2", "c3", "store"]}


@pytest.fixture
def taught(base_bundle, tmp_path):
    return lambda *shown: Policy(base_bundle, write_office(tmp_path, shown))


def test_the_newest_counts_from_any_start_and_moves_no_other_wording(taught):
    policy = taught(TO_THE_STORE | {"path": ["c3", "loop"]}, TO_THE_STORE)
    plan, other = policy.plan("go to the lab", "dock"), policy.plan("drive to the lab", "dock")
    assert (plan.stops, plan.sure, plan.from_correction) == (["store"], True, True)
    assert (other.stops, other.from_correction) == (["lab"], False)


@pytest.mark.parametrize(
    "path",
    [["c2", "c3", "loop", "printer"], ["c2", "c3", "store", "c3", "c2", "printer"]],
    ids=["round", "dead end"],
)
def test_it_teaches_stops_and_no_detour(taught, path):
    plan = taught({"instruction": "Take this to the printer.", "path": path}).plan(
        "take this to the printer", "c2"
    )
    assert (plan.route, plan.stops, plan.from_correction) == (["c2", "printer"], ["printer"], True)


def test_it_halts_exactly_where_it_says(taught):
    said = "visit the kitchen and then the lab"
    policy = taught(
        {
            "instruction": said,
            "path": ["dock", "c1", "c2", "lab"],
            "stops": ["c1", "lab"],
            "actions": ["pick", "drop"],
        }
    )
    plan = policy.plan(said, "reception")
    assert (plan.route, plan.stops, plan.actions) == (
        ["reception", "c1", "c2", "lab"],
        ["c1", "lab"],
        ["pick", "drop"],
    )


def test_it_goes_past_what_it_lists_without_a_halt_while_that_is_ahead_and_can_be_reached(taught):
    path = ["c1", "c2", "lab", "c2", "c3", "store"]
    policy = taught({"instruction": "from the lab to the store", "path": path, "past": [["lab"]]})

    def plan(start, *blocked):
        found = policy.plan("from the lab to the store", start, blocked=blocked)
        assert found.stops == ["store"] and found.sure
        return found.route

    assert plan("c1") == path and plan("dock") == ["dock", *path]
    assert plan("c3") == ["c3", "store"] and plan("c1", ("c2", "lab")) == ["c1", "c2", "c3", "store"]


def test_it_counts_while_its_own_path_cannot_be_driven(taught, cli, tmp_path):
    policy = taught(TO_THE_STORE | {"path": ["dock", "c1", "c2", "c3", "store"]})
    cli("site", "lane", tmp_path, "dock", "c1", "--close")
    assert policy.plan("go to the lab", "kitchen").stops == ["store"]
    cli("site", "lane", tmp_path, "c3", "store", "--close")
    plan = policy.plan("go to the lab", "kitchen")
    assert (plan.stops, plan.reason) == ([], "'store' cannot be reached from 'kitchen'")


def test_a_round_trip_returns_to_the_start_unless_it_names_its_end(taught):
    path = ["reception", "c1", "kitchen", "c1", "reception"]
    fetching, carrying = "tea run to the kitchen", "take tea from the kitchen to reception"
    policy = taught(
        *({"instruction": said, "path": path, "stops": ["kitchen"]} for said in (fetching, carrying))
    )
    assert policy.plan(fetching, "lab").stops == ["kitchen", "lab"]
    assert policy.plan(carrying, "lab").stops == ["kitchen", "reception"]


@pytest.mark.parametrize(
    ("more", "intent", "stops"),
    [({}, "none", []), ({"intent": "stop"}, "stop", []), ({"stops": ["c1"]}, "go", ["c1"])],
)
def test_a_path_of_one_waypoint_means_do_not_move(taught, more, intent, stops):
    plan = taught({"instruction": "go to the lab", "path": ["c1"]} | more).plan("go to the lab", "dock")
    assert (plan.intent, plan.stops, plan.sure) == (intent, stops, True)


def test_it_keeps_off_what_it_lists(taught):
    shown = {"instruction": "the quiet way", "path": ["c3", "c2", "printer"], "avoid": ["loop"]}
    assert taught(shown).plan("the quiet way", "c3", blocked=[("c2", "printer")]).stops == []


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"intent": "fly"}, "line 1, intent: is 'fly', and must be one of go, stop, none"),
        ({"intent": "stop"}, "the path must be its start alone"),
        ({"past": [["c3"], []]}, "needs one list of waypoints for each of the 1 stops"),
        ({"actions": ["pick", "drop"]}, "needs one action for each of the 1 stops"),
    ],
)
def test_a_wrong_key_is_named(taught, more, message):
    with pytest.raises(EdgenaviError, match=message):
        taught(TO_THE_STORE | more)


def test_after_training_its_wording_holds_for_other_places(base_bundle, cli, tmp_path):
    said = "code blue {}, code green {}"
    path = ["dock", "c1", "c2", "lab", "c2", "c1", "kitchen"]
    shown = [{"instruction": said.format("kitchen", "lab"), "path": path, "stops": ["lab", "kitchen"]}]
    data, other = write_office(tmp_path / "data", shown), said.format("printer", "reception")
    assert Policy(base_bundle, data).plan(other, "dock").stops != ["reception", "printer"]
    cli("train", "--data", data, "--out", tmp_path / "bundle", "--set", "options.own_instructions=200")
    policy = Policy(tmp_path / "bundle")
    assert policy.plan(other, "dock").stops == ["reception", "printer"]
    assert policy.plan("go to the printer, then reception", "dock").stops == ["printer", "reception"]
    assert policy.plan("take this to the kitchen", "dock").stops == ["kitchen"]

"""What people say, beside the sites' own sentences."""

import json
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgenavi import EdgenaviError, Policy
from shared.navigation.lexicon import DIRECTIONS
from tests.edge_client.agents.planner.office import write_lines
from tests.edge_client.agents.planner.sites import SITES
from tests.edge_client.agents.planner.sites.notation import cases
from tests.sites import import_map

IN_THE_CLINIC = {
    "padding": """
        door > lab | I need you to go straight to the lab right now, all right?
        door > lab | Anna said you should be in the lab.
        door > lab | Go to the lab to help Maria.
        door > lab | Take me to the lab at once.
        door > lab | Get to the lab as soon as possible, thank you very much.
        door > lab | Drop off the parcel at the lab.
        door > lab | Carry this box over to the laboratory for me.
        door > lab | Head for the lab and wait there for ten minutes.
        door > lab | Make your way down to the lab.
        door > lab | Navigate to lab
        door > lab | Head towards the lab.
        door > lab | Don't forget to go to the lab.
        door > staff | Go to the staff room and turn on the kettle.
        door > staff | Go to the staff room and put this on the counter.
        door > r202 | Go to room two hundred and two.
        door > pharm | Go to the pharmacy and pick up the tablets.
    """,
    "changes of mind": """
        door > xray | Go to the lab, no wait, go to radiology.
        door > xray | Instead of the lab, go to radiology.
        door > xray | Don't take the parcel to the lab, take it to radiology.
        door > pharm | Go to the pharmacy, not reception.
    """,
    "things in sight": """
        door > r104 | Go to the exercise bike.
        door > c2 lab | Fetch a cup from the water cooler to the lab.
        door > r101 | Go to the couch in room 101.
        door > wc0 | Go to the toilets next to the fire extinguisher.
        door > wc1 | Go to the toilets upstairs.
        lab > wc1 | Go to the nearest toilet.
    """,
    "orders of saying": """
        door > pharm lab | Go to the pharmacy before going to the lab.
        door > pharm lab | Go to the lab after picking up the tablets from the pharmacy.
        door > pharm lab | Go to the lab. Before that, visit the pharmacy.
        door > pharm lab | Go to the pharmacy. After that, go to the lab.
        door > pharm lab | On your way to the lab, stop at the pharmacy.
        door > pharm lab | The tablets are in the pharmacy, take them to the lab.
        door > pharm lab | Take the tablets to the lab. They're in the pharmacy.
        door > pharm lab | I'm in the lab, bring me the tablets from the pharmacy.
        door > pharm lab | I left my keys in the pharmacy, please bring them to the lab.
        door > pharm lab | Pick the box up at the pharmacy and leave it in the lab.
        door > pharm lab | Go to the pharmacy, get the tablets and take them to the lab.
        door > pharm lab | Go from the pharmacy to the lab with the tablets.
        door > pharm lab | Stop by the pharmacy on your way to the lab.
        door > pharm lab | Get the tablets out of the pharmacy and into the lab.
        door > pharm lab | Go to the pharmacy first, then the lab.
        door > pharm lab | Go to the pharmacy then the lab
        door > pharm lab xray | Take one from the pharmacy to the lab and then to X-ray.
        door > pharm xray lab | Get the tablets from the pharmacy and the film from X-ray and go to the lab.
        door > r101 r102 r103 | Check rooms 101, 102 and 103.
    """,
    "returns": """
        door > lab door | Go to the lab and then come back to me.
        door > lab door | Go to the lab and back.
        door > lab door | Go to the lab, then return to where you started.
        door > lab door | Go to the lab and fetch me the results.
        door > lab door | Fetch the results from the lab.
        door > lab desk | Go to the lab and come back to reception.
        door > pharm lab door | Take the tablets from the pharmacy to the lab, and come back.
        door > lab | Return this to the lab.
    """,
    "doubts": """
        door > ? | Go to the children's waiting room.
        door > ? | Go to the toilets.
        door > ? | Go to the examination room.
        door > ? | Go to the lab in the waiting room.
        door > ? | Go to the lab and avoid the canteen.
        door > ? | Go to the lab and then to the roof.
        door > ? | Leave the entrance.
        door > ? | Come back.
        door > ? | 12345 !!!
    """,
}


@pytest.fixture(scope="module")
def clinic(policy_for):
    return policy_for("clinic")


def test_it_understands_nearly_all_and_is_sure_of_no_mistake(clinic, misses):
    said = cases("".join(each.rstrip() for each in IN_THE_CLINIC.values()))
    wrong = misses(clinic, said, sure=False)
    assert len(wrong) <= 0.03 * len(said), wrong
    assert all(reason for _, _, reason in wrong), wrong


@pytest.mark.parametrize(
    ("kind", "share"), [("goals", 0.97), ("routes", 0.92), ("errands", 0.9), ("unclear", 1)]
)
def test_sites_with_names_understand_the_sentences_that_guided_the_work(kind, share, share_right):
    assert share_right(kind) >= share


def test_two_equally_good_places_are_both_offered(clinic):
    plan = clinic.plan("go to the toilets", "lab")
    assert (plan.stops, plan.confidence, [each.stops for each in plan.alternatives]) == (
        ["wc1"],
        pytest.approx(0.5, abs=0.05),
        [["wc0"]],
    )


def test_a_way_that_is_told_is_driven_though_another_is_shorter(clinic):
    assert clinic.plan("go through the courtyard to X-ray", "desk").route[1:4] == ["wait", "yard", "pharm"]


def test_doors_are_counted_on_a_site_without_captions(policy_for, misses):
    said = """
        desk > r104 | the second door on the right
        desk > pharm | Take the third left.
        door > r101 | Left at room 101.
        lift1/s > okafor | Go to the last door on the left.
    """
    assert misses(policy_for("clinic", captions=False), said, sure=False) == []


def test_directions_in_a_clause_with_two_stops_keep_both(clinic, misses):
    said = """
        door > wc0 lab | Take the towels from the toilets on the right to the lab.
        door > pharm lab | Take the tablets from the pharmacy on the left to the lab.
    """
    assert misses(clinic, said, sure=False) == []


def test_the_place_of_a_last_turn_is_not_the_goal(clinic, misses):
    said = """
        door > r104 | At the water cooler turn right.
        door > r104 | At the water cooler turn to the right.
        door > r103 | When you reach the water cooler go to your left.
    """
    assert misses(clinic, said, sure=False) == []


def test_other_languages_run_errands(policy_for, misses):
    said = """
        tuer > kueche wohn | Prends le thé dans la cuisine et apporte-le au salon.
        tuer > bad tuer | Ve al Bad y vuelve.
    """
    assert misses(policy_for("house"), said) == []


@pytest.mark.parametrize(
    ("said", "intent"),
    [
        ("Stop!", "stop"),
        ("Cancel the trip to the pharmacy.", "stop"),
        ("Never mind, forget about the lab.", "stop"),
        ("Nobody is allowed in the lab.", "none"),
        ("Do not go to the pharmacy.", "none"),
        ("Where is the staff room?", "none"),
        ("Did you go to room 101?", "none"),
        ("Geh nicht ins Labor.", "none"),
    ],
)
def test_what_asks_for_no_movement_gives_no_route(clinic, said, intent):
    plan = clinic.plan(said, "desk")
    assert (plan.intent, plan.route, plan.stops, plan.actions) == (intent, ["desk"], [], [])
    assert (
        clinic.start(said, drive_unsure=True).step("desk", clinic.graph.candidates("desk")).viewpoint is None
    )


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        ("Go to the lab if it is free.", "condition"),
        ("Go to the lab or the pharmacy.", "choice"),
        ("Be in the lab at 3 pm.", "time"),
        ("Per favore, vai subito al lab e aspettami.", "language"),
        ("Go to the lab, then the canteen.", "'canteen'"),
        ("Go to the lab in the garage.", "'garage'"),
        ("Go to Dr. Lindqvist's office.", "Lindqvist"),
        ("Go to the canteen, then the lab.", "'canteen'"),
        ("Go to the lab through the canteen.", "'canteen'"),
        ("Go to the pharmacy in the staff room.", "no 'pharmacy' is known in 'staff room'"),
        ("Go to the lab. " + "It is a fine day. " * 30, "first 128 words"),
    ],
)
def test_an_unsure_plan_says_why(clinic, said, reason):
    plan = clinic.plan(said, "desk")
    assert (plan.sure, plan.confidence < 0.9, reason in plan.reason) == (False, True, True), plan.reason


@pytest.mark.parametrize(
    ("said", "stops", "actions"),
    [
        ("Take the tablets to room 101 from the pharmacy.", "pharm r101", "pick drop"),
        ("Bring me the results from the lab.", "lab desk", "pick drop"),
        ("Leave leaflets in 201, 202 and 210.", "r201 r202 r210", "drop drop drop"),
        ("Check rooms 101 thru 103.", "r101 r102 r103", "visit visit visit"),
        ("Check all the toilets.", "wc0 wc1", "visit visit"),
        ("Find the nearest loo.", "wc0", "visit"),
        (
            "Take the second door on the right, pick up the towels and bring them to the lab.",
            "r104 lab",
            "pick drop",
        ),
    ],
)
def test_each_stop_has_its_action(clinic, said, stops, actions):
    plan = clinic.plan(said, "desk")
    assert (plan.intent, plan.stops, plan.actions) == ("go", stops.split(), actions.split())


def test_an_instruction_past_the_limit_is_refused(clinic):
    with pytest.raises(EdgenaviError, match="100,000 characters"):
        clinic.plan("go to the lab " * 8000, "desk")


@given(
    st.lists(
        st.sampled_from([*(entry[0] for entry in DIRECTIONS), *["lab", "room", "101", "door", "x", "@"] * 30])
    )
)
def test_any_words_give_a_plan_along_lanes(clinic, words):
    route = clinic.plan(" ".join(["hm", *words]), "desk").route
    assert route[0] == "desk"
    assert all(map(clinic.graph.linked, route, route[1:]))


def test_pieces_of_sentences_run_together_give_a_plan_along_lanes(clinic):
    """As speech recognition gives them, with no marks between the clauses."""
    draw = random.Random(0)
    said = [
        re.findall(r"\w+", case.instruction) for each in SITES["clinic"].tests(0).values() for case in each
    ]
    for _ in range(400):
        pieces = [words[draw.randrange(len(words)) :][:8] for words in draw.sample(said, 4)]
        route = clinic.plan(" ".join(word for piece in pieces for word in piece), "desk").route
        assert all(map(clinic.graph.linked, route, route[1:]))


def test_one_of_ten_thousand_names_is_found(base_bundle, tmp_path):
    (tmp_path / "waypoints").mkdir()
    write_lines(
        tmp_path / "waypoints" / "store.jsonl",
        [
            {
                "id": f"{x}-{y}",
                "position": [x, y],
                "links": [f"{x}-{y - 1}"] if y else [f"{x - 1}-0"] * bool(x),
                "names": [f"aisle {x} bay {y}"],
            }
            for x in range(100)
            for y in range(100)
        ],
    )
    policy = Policy(base_bundle, tmp_path)
    assert policy.plan("take it from asle 7 bay 7 to aisle 99 bay 12", "0-0").stops == ["7-7", "99-12"]
    assert policy.plan("go to aisle 12 bay 99", "0-0").stops == ["12-99"]
    assert not policy.plan("go to aisle 12", "0-0").sure
    assert not policy.plan("aisle bay " * 2000, "0-0").sure


@pytest.mark.parametrize(
    "file",
    [
        *(f"nav2-graphs/{name}_graph.geojson" for name in ("aws", "depot", "sample", "turtlebot3")),
        *(f"nav2-maps/{name}.yaml" for name in ("depot", "tb3_sandbox")),
        *(f"rmf/{name}.yaml" for name in ("campus_0", "hotel_0", "office_nav")),
    ],
)
def test_plans_reach_named_places_on_real_maps(file, base_bundle, real_data, tmp_path):
    import_map(real_data / "maps" / file, tmp_path)
    (waypoints,) = (tmp_path / "waypoints").iterdir()
    records = [json.loads(line) for line in waypoints.read_text().splitlines()]
    named = {f"drop-off {n}": record for n, record in enumerate(records[:: max(1, len(records) // 8)], 1)}
    for name, record in named.items():
        record["names"] = [*record.get("names", []), name]
    write_lines(waypoints, records)
    policy, start = Policy(base_bundle, tmp_path), str(records[0]["id"])
    for name, record in named.items():
        shortest, plan = (
            policy.graph.shortest_path(start, str(record["id"])),
            policy.plan(f"go to {name}", start),
        )
        assert (plan.route, plan.sure) == (shortest or [start], bool(shortest))

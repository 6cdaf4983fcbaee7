"""What people say, beside the sites' own sentences."""

import json
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_client.agents.planner.language.english import FUNCTION_WORDS
from edge_client.agents.planner.language.words import normal_words
from edgenavi import Policy
from tests.edge_client.agents.planner.office import write_lines
from tests.edge_client.agents.planner.sites import SITES
from tests.sites import import_map

IN_THE_CLINIC = {
    "padding": """
        door > lab | I need you to go straight to the lab right now, all right?
        door > lab | Anna said you should be in the lab at 3 pm.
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


@pytest.mark.parametrize("kind", IN_THE_CLINIC)
def test_it_understands(kind, clinic, misses):
    assert misses(clinic, IN_THE_CLINIC[kind]) == []


@pytest.mark.parametrize("name", SITES)
def test_a_site_with_names_understands_the_sentences_that_guided_the_grammar(name, policy_for, misses):
    said = [case for each in SITES[name].tests(0).values() for case in each]
    assert misses(policy_for(name), said, sure=False) == []


def test_two_equally_good_places_are_both_offered(clinic):
    plan = clinic.plan("go to the toilets", "lab")
    assert (plan.stops, plan.confidence, [each.stops for each in plan.alternatives]) == (
        ["wc1"],
        0.5,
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
        tuer > kueche wohn | Apporte le thé de la Küche au Wohnzimmer.
        tuer > bad tuer | Ve al Bad y vuelve.
        tuer > bad kind | Ensin Bad, sitten Kinderzimmer.
    """
    assert misses(policy_for("house"), said) == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Room12, Rm. 012", "room 12 , room 12"),
        ("one twenty-one; one two one; one hundred and twenty one", "121 , 121 , 121"),
        ("one oh three and two ten", "103 and 210"),
        ("Dr. Li's no. 4.", "dr li s no 4 ."),
    ],
)
def test_numbers_are_written_in_one_way(text, words):
    assert normal_words(text) == words.split()


@given(st.lists(st.sampled_from([*sorted(FUNCTION_WORDS), *["lab", "room", "101", "door", "x", "@"] * 30])))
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


def test_one_of_ten_thousand_names_is_found(untrained, tmp_path):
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
    policy = Policy(untrained, tmp_path)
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
def test_plans_reach_named_places_on_real_maps(file, untrained, real_data, tmp_path):
    import_map(real_data / "maps" / file, tmp_path)
    (waypoints,) = (tmp_path / "waypoints").iterdir()
    records = [json.loads(line) for line in waypoints.read_text().splitlines()]
    named = {f"drop-off {n}": record for n, record in enumerate(records[:: max(1, len(records) // 8)], 1)}
    for name, record in named.items():
        record["names"] = [*record.get("names", []), name]
    write_lines(waypoints, records)
    policy, start = Policy(untrained, tmp_path), str(records[0]["id"])
    for name, record in named.items():
        shortest, plan = (
            policy.graph.shortest_path(start, str(record["id"])),
            policy.plan(f"go to {name}", start),
        )
        assert (plan.route, plan.sure) == (shortest or [start], bool(shortest))

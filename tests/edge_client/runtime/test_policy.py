import math
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import edgenavi
from edge_client.runtime.bundle import Bundle, read_bundle
from edge_client.runtime.running import follow
from edgenavi import Candidate, EdgenaviError, Policy
from shared.settings.choices import changed
from sim_bridges.data.folder import DataFolder
from sim_bridges.simulator import GraphSimulator
from tests.edge_client.export.trained import trained_model
from tests.edge_client.runtime.encoders import with_colour_encoder

EXAMPLE = Path(__file__).parents[3] / "examples" / "follow_instruction.py"
AHEAD = [Candidate("hall", 0.1, 0.0, 2.0), Candidate("study", 1.6, 0.0, 3.0)]
BEYOND = [Candidate("door", 3.2, 0.0, 2.0), Candidate("kitchen", 5.0, 0.4, 2.5)]
SEEN = {"captions": ["a hallway", "a desk", "a door", "a wall"]}
TEXT = "Walk down the hallway and stop in the kitchen."


@pytest.fixture
def model(tmp_path_factory):
    return trained_model(tmp_path_factory)


@pytest.fixture
def policy(model):
    return Policy(str(model.bundle))


def test_the_example_walks_linked_waypoints_until_it_stops(model, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["follow_instruction.py", str(model.bundle)])
    links = {name: links for name, (_, links, _) in runpy.run_path(str(EXAMPLE))["MAP"].items()}
    *moves, last = (line.split()[:3:2] for line in capsys.readouterr().out.splitlines())
    assert moves
    assert all(there in links[here] for here, there in moves)
    assert last == [moves[-1][1], "stop"]


def test_importing_edgenavi_loads_nothing_heavy_and_every_public_name_exists():
    code = "import sys, edgenavi; print(*{'numpy', 'onnxruntime', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"
    assert [getattr(edgenavi, name).__name__ for name in edgenavi.__all__] == edgenavi.__all__


def test_captions_give_the_decisions_that_training_features_give(model, policy):
    episode = model.episodes("val_seen")[0]
    captions = {
        name: each.captions for name, each in DataFolder(model.data).captioned(episode.scan).waypoints.items()
    }
    trip = policy.start(episode.instruction, episode.heading)
    for seen, decision in follow(policy, GraphSimulator(model.houses.get), episode):
        assert trip.step(seen.viewpoint, seen.candidates, captions=captions[seen.viewpoint]) == decision
        assert decision.stop_probability + sum(decision.probabilities.values()) == pytest.approx(1)


def test_pictures_are_encoded_by_the_bundles_encoder(model):
    bundle, encode = with_colour_encoder(read_bundle(model.bundle))
    policy = Policy(bundle)
    pictures = np.random.default_rng(0).integers(0, 256, (36, 2, 3, 4), np.uint8)
    assert policy.view_encoder.encode(list(pictures)) == pytest.approx(encode(pictures), abs=1e-5)
    seen, told = (
        policy.start(TEXT).step("door", AHEAD, **sight)
        for sight in ({"pictures": pictures}, {"features": encode(pictures)})
    )
    assert seen.probabilities == pytest.approx(told.probabilities, abs=1e-5)
    for wrong in (pictures[:35], pictures / 255, pictures[..., 0], [pictures[0], pictures[1, :1]]):
        with pytest.raises(EdgenaviError, match="must be uint8 of shape"):
            policy.start(TEXT).step("door", AHEAD, pictures=wrong)
    with pytest.raises(EdgenaviError, match="image features or pictures, not captions"):
        policy.start(TEXT).step("door", AHEAD, **SEEN)


def test_the_order_and_names_of_candidates_do_not_matter(policy):
    ordered, turned = (policy.start(TEXT).step("door", ahead, **SEEN) for ahead in (AHEAD, AHEAD[::-1]))
    assert turned.probabilities == pytest.approx(ordered.probabilities, abs=1e-6)


def test_a_robot_that_stayed_gets_that_step_decided_anew(policy):
    straight, hesitant = policy.start(TEXT), policy.start(TEXT)
    hesitant.step("door", AHEAD[1:], **SEEN)
    assert hesitant.step("door", AHEAD, **SEEN) == straight.step("door", AHEAD, **SEEN)
    assert hesitant.step("hall", BEYOND, **SEEN) == straight.step("hall", BEYOND, **SEEN)


def test_a_robot_may_go_to_any_candidate_but_not_elsewhere(policy):
    decisions = []
    for taken in ("hall", "study"):
        trip = policy.start(TEXT)
        trip.step("door", AHEAD, **SEEN)
        with pytest.raises(EdgenaviError, match="'attic' was not a candidate at 'door'"):
            trip.step("attic", BEYOND, **SEEN)
        decisions.append(trip.step(taken, BEYOND, **SEEN))
    assert decisions[0] != decisions[1]


def test_it_stops_where_there_is_no_way_on_and_when_out_of_steps(model, policy):
    assert policy.start(TEXT).step("door", [], **SEEN) == edgenavi.Decision(None, {}, 1.0, status="blocked")
    bundle = read_bundle(model.bundle)
    trip = Policy(Bundle(changed(bundle.settings, {"model.max_steps": 1}), bundle.graphs)).start(TEXT)
    assert not trip.step("door", AHEAD, **SEEN).out_of_steps
    last = trip.step("hall", BEYOND, **SEEN)
    assert (last.viewpoint, last.out_of_steps, last.status) == (None, True, "unsure")


@pytest.mark.parametrize(
    ("candidates", "sight", "message"),
    [
        (BEYOND, {}, "takes captions, and was given nothing"),
        (BEYOND, {"captions": "a hallway"}, "list of strings"),
        (BEYOND, {"captions": []}, "1 to 360 captions"),
        (BEYOND, {**SEEN, "features": np.zeros((36, 256))}, "only one of"),
        (BEYOND, {"features": np.zeros((36, 7))}, r"\[36, 256\], not \[36, 7\]"),
        (BEYOND, {"features": [[1], [1, 2]]}, "must be numbers"),
        (BEYOND, {"features": np.full((36, 256), np.nan)}, "NaN"),
        (BEYOND, {"pictures": np.zeros((36, 2, 2, 3), np.uint8)}, "takes captions, not pictures"),
        (BEYOND * 2, SEEN, "'door' is given twice"),
        (AHEAD, SEEN, "'hall' is where the robot stands"),
        ([("door", 0, 0, 1)], SEEN, "must be a Candidate"),
        ([Candidate("door", math.nan, 0, 1)], SEEN, "heading in radians"),
        ([Candidate("door", 0, 0, -1)], SEEN, "distance"),
        ([Candidate("door", 0, 30, 1)], SEEN, "elevation must be in radians"),
    ],
)
def test_a_bad_step_is_refused_and_the_trip_goes_on_unharmed(policy, candidates, sight, message):
    harmed, untouched = policy.start(TEXT), policy.start(TEXT)
    assert harmed.step("door", AHEAD, **SEEN) == untouched.step("door", AHEAD, **SEEN)
    with pytest.raises(EdgenaviError, match=message):
        harmed.step("hall", candidates, **sight)
    assert harmed.step("hall", BEYOND, **SEEN) == untouched.step("hall", BEYOND, **SEEN)


@pytest.mark.parametrize(("instruction", "heading"), [("", 0), (" ?! ", 0), (None, 0), (TEXT, math.inf)])
def test_a_start_needs_words_and_a_finite_heading(policy, instruction, heading):
    with pytest.raises(EdgenaviError, match="must be"):
        policy.start(instruction, heading)


def test_threads_can_share_a_policy(model, policy):
    def decisions(episode):
        return [decision for _, decision in follow(policy, GraphSimulator(model.houses.get), episode)]

    episodes = model.episodes("val_seen")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(decisions, episodes)) == list(map(decisions, episodes))

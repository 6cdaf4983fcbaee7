"""What the planner learns from, and what of it leaves a robot."""

import json
from dataclasses import replace

import numpy as np
import pytest

from edge_client.agents import agent_for, choose_settings
from edge_client.export.bundling import make_bundle
from edge_client.export.promotion import BundlePromoter, split_episodes
from edge_client.federation.upload import build_upload
from edge_client.local_trainer import LocalTrainer
from edge_client.runtime.bundle import read_bundle
from edge_client.training_data import TrainingData
from edge_client.turn import PersonalState, Turn
from edgenavi import EdgenaviError, Policy
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.protocol.codec import decode
from shared.settings.choices import changed
from shared.site import edits
from sim_bridges.data.folder import DataFolder
from sim_bridges.features.store import write_store
from sim_bridges.house import House
from tests.edge_client.agents.planner.office import WAYPOINTS, write_office
from tests.sites import edit_site, site_of

SMALL = changed(choose_settings([], "planner"), {"model.hidden": 24, "options.own_instructions": 40})
SHOWN = [
    {"instruction": f"off to the {word}", "path": ["c2", *path]}
    for word, path in [("zebra", ["lab"]), ("yak", ["c3", "store"]), ("xerus", ["c1"]), ("wren", ["printer"])]
]


def trained(source, settings=SMALL, turns=1, **kind):
    first, state, trainer = agent_for(settings).initial_weights(), PersonalState(), LocalTrainer(source)
    for number in range(1, turns + 1):
        state = trainer.take_turn(Turn(settings, "robot", number, first, **kind), state).private
    return first, state


def source_of(folder, **options):
    return TrainingData(DataFolder(folder), ["office"], **options)


@pytest.mark.parametrize("method", ["pfednavi", "fedavg", "local"])
def test_the_site_and_its_demonstrations_are_in_the_state_and_in_no_weights_or_upload(method, tmp_path):
    first, state = trained(source_of(write_office(tmp_path, SHOWN)), changed(SMALL, {"method": method}))
    assert b"off to the zebra" in state.site.text
    assert state.weights.keys() == first.keys()
    sent = decode(build_upload(state, first, {}, (), 32).payload)
    assert sent.keys() == (set() if method == "local" else first.keys())


def test_an_update_is_the_same_whatever_the_places_are_called(tmp_path):
    models = []
    for name in ("Quimby", "Zarathustra"):
        file = write_office(tmp_path / name) / "waypoints" / "office.jsonl"
        file.write_text(file.read_text().replace('"the lab"', f'"{name}"'))
        first, state = trained(source_of(tmp_path / name))
        models.append(np.concatenate([(state.weights[each] - first[each]).ravel() for each in first]))
    assert models[0].any()
    np.testing.assert_array_equal(*models)


def test_a_global_bundle_holds_no_site_and_takes_one_from_a_folder(office):
    bundle = make_bundle(SMALL, agent_for(SMALL).initial_weights(), int8=True)
    assert not bundle.site.text
    with pytest.raises(EdgenaviError, match="holds no site"):
        Policy(bundle).plan("go to the lab", "dock")
    with pytest.raises(EdgenaviError, match="has no site 'attic'"):
        Policy(bundle, office, "attic")
    assert Policy(bundle, office).plan("go to the lab", "dock").stops == ["lab"]


def test_the_bundle_of_a_robot_in_a_fleet_has_even_the_demonstrations_that_are_held_out(tmp_path):
    source = source_of(write_office(tmp_path / "data", SHOWN))
    promoter = BundlePromoter(tmp_path / "bundle", source, needs_score=True)
    _, state = trained(promoter.training_data)
    assert promoter.offer(SMALL, state.weights, "0123456789abcdef", 7)
    (held, *_) = split_episodes(source(SMALL)[0])[1]
    assert held.instruction.encode() not in state.site.text
    assert held.instruction.encode() in read_bundle(tmp_path / "bundle").site.text
    origin = json.loads((tmp_path / "bundle" / "manifest.json").read_text())["origin"]
    assert (origin["run"], origin["round"], origin["site"]) == ("0123456789abcdef", 7, "office")

    write_office(tmp_path / "data", [*SHOWN, {"instruction": held.instruction, "path": ["c1", "kitchen"]}])
    promoter.offer(SMALL, {name: 0 * w for name, w in state.weights.items()})
    (tmp_path / "data").rename(tmp_path / "elsewhere")
    assert Policy(tmp_path / "bundle").plan(held.instruction, "dock").stops == ["kitchen"]


def test_image_features_are_learnt_from_and_kept_in_the_bundle(tmp_path):
    settings = changed(SMALL, {"features.kind": "image", "features.width": 16, "options.memory_weight": 0.0})
    with write_store(tmp_path / "views") as store:
        for number, viewpoint in enumerate(WAYPOINTS):
            store.add("office", viewpoint, np.tile(np.eye(16)[number], (36, 1)))
    folder = write_office(tmp_path / "data", names=False, captions=False)
    house = source_of(folder, feature_file=tmp_path / "views")(settings)[1]["office"]
    goals = {"sofa": "lab", "piano": "printer", "lamp": "reception", "rug": "kitchen"}
    starts = ["dock", "c1", "c3", "store", "loop"]

    def episode(word, start):  # in free directions, so that no name is learnt
        path = tuple(house.graph.shortest_path(start, goals[word]))
        return Episode(word + start, word + start, "office", f"{word} stop by the door", path, 0.0)

    episodes = [episode(word, start) for word in goals for start in starts] * 8
    _, state = trained(
        lambda _: (episodes, {"office": house}), changed(settings, {"training.epochs": 12}), shares_words=True
    )
    bundle = make_bundle(settings, state.weights, site=state.site)
    assert {word: Policy(bundle).plan(f"{word} stop by a door", "c2").stops[-1] for word in goals} == goals
    edit_site(folder, edits.remove_waypoint, "dock")  # The features must stay with their waypoints.
    assert {word: Policy(bundle).plan(f"{word} stop by a door", "c2").stops[-1] for word in goals} == goals
    with pytest.raises(EdgenaviError, match="16-wide image features"):
        Policy(make_bundle(settings, state.weights), folder)


def test_it_learns_routes_that_wander_and_goals_that_are_far():
    """On a line with a landmark at every waypoint: out to one, and back to another."""
    things = [f"thing{letter}" for letter in "abcdefghijklmnopqrstuvwx"]
    ids, random = [str(n) for n in range(len(things))], np.random.default_rng(0)
    graph = Graph("line", ids, [(4 * n, 0, 0) for n in range(24)], [(n, n + 1) for n in range(23)])
    house = House(site_of(graph, [[thing] for thing in things]), [])

    def episode(number):
        start, goal, bend = sorted(random.choice(24, 3, replace=False))
        path = (*ids[start:bend], *ids[bend:goal:-1], ids[goal])
        text = f"walk on to {things[bend]} and halt. afterwards wander back until {things[goal]} by the door"
        return Episode(str(number), str(number), "line", text, path, 0.0)

    settings = changed(SMALL, {"training.epochs": 8, "options.own_instructions": 0})
    _, state = trained(lambda _: ([episode(n) for n in range(200)], {"line": house}), settings)
    tests = [replace(episode(n), instr_id=f"test{n}") for n in range(20)]
    walked = agent_for(settings).navigator({"line": house}, tests, "cpu")(state.weights)
    assert sum(tuple(path) == test.path for path, test in zip(walked, tests, strict=True)) >= 18

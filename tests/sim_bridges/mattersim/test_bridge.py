import gzip
import importlib.util
import json
import math
import shutil
import sys

import pytest

from edge_client.runtime.running import Runner
from edgenavi.doctor.installation import check_in_subprocess
from shared.errors import InputError, MissingError
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.navigation.views import view_index
from shared.settings.schema import FeatureSettings
from sim_bridges.data.folder import DataFolder
from sim_bridges.mattersim.bridge import (
    Agent,
    MatterSimulator,
    file_name,
    import_mattersim,
    write_connectivity,
)
from sim_bridges.mattersim.probe import probe
from sim_bridges.simulator import GraphSimulator, Setup
from tests.edge_client.export.trained import trained_model
from tests.sim_bridges.data.folders import site
from tests.sim_bridges.mattersim.stand_in import stand_in

GENERATIONS = ("v0.1", "current")
needs_mattersim = pytest.mark.skipif(
    not importlib.util.find_spec("MatterSim"), reason="MatterSim does not import"
)


@pytest.fixture
def model(tmp_path_factory):
    return trained_model(tmp_path_factory)


@pytest.fixture(scope="module")
def recording(real_data, tmp_path_factory):
    with gzip.open(real_data / "reference" / "mattersim_walks.jsonl.gz") as lines:
        walks = [json.loads(line) for line in lines]
    folder, graphs = DataFolder(real_data / "r2r"), tmp_path_factory.mktemp("graphs")
    write_connectivity(graphs, map(folder.graph, {walk["scan"] for walk in walks}))
    assert len(walks) == 100
    return walks, Setup(folder, FeatureSettings(kind="none")), graphs


@pytest.fixture
def only_on_path(tmp_path, monkeypatch):
    """Python finds no other new module than what the test puts in this folder."""
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    monkeypatch.delitem(sys.modules, "MatterSim", raising=False)
    yield tmp_path
    sys.modules.pop("MatterSim", None)


def assert_replays(agent, walk):
    start = walk["start"]
    agent.start(file_name(walk["scan"]), start["viewpoint"], start["heading"], start["elevation"])
    for step in (start, *walk["steps"]):
        if "action" in step:
            agent.act(**step["action"])
        view, navigable = agent.state()
        assert view == step["state"]["viewIndex"]
        assert [place.viewpoint for place in navigable] == [
            n["viewpoint"] for n in step["state"]["navigable"]
        ]


def assert_offers_what_was_recorded(simulator, walk):
    """At each recorded state: the same candidates ahead, and after each recorded move, the same viewpoint."""
    start = walk["start"]
    seen = simulator.reset(Episode("0", "0", walk["scan"], "go", (start["viewpoint"],), start["heading"]))
    assert seen.heading == pytest.approx(start["state"]["heading"], abs=1e-4)
    for state in (step["state"] for step in (start, *walk["steps"])):
        if state["viewpoint"] != seen.viewpoint:
            (taken,) = (each for each in seen.candidates if each.viewpoint == state["viewpoint"])
            seen = simulator.move(taken.viewpoint)
            assert seen.viewpoint == state["viewpoint"]
            assert view_index(seen.heading, seen.elevation) == view_index(taken.heading, taken.elevation)
        ahead = {
            each.viewpoint: (turn, each.elevation - state["elevation"], each.distance)
            for each in seen.candidates
            if abs(turn := math.remainder(each.heading - state["heading"], math.tau)) <= math.radians(40)
        }
        assert ahead == {
            n["viewpoint"]: pytest.approx((n["rel_heading"], n["rel_elevation"], n["rel_distance"]), abs=1e-3)
            for n in state["navigable"][1:]
        }


# The real one keeps the first graphs that it loads, so no other test may use it in this process.
@pytest.mark.parametrize("generation", [*GENERATIONS, pytest.param("real", marks=needs_mattersim)])
def test_the_bridge_agrees_with_walks_recorded_from_mattersim(recording, generation):
    walks, setup, graphs = recording
    agent = Agent(import_mattersim() if generation == "real" else stand_in(generation), graphs)
    for walk in walks:
        assert_replays(agent, walk)
        assert_offers_what_was_recorded(MatterSimulator(agent, setup.house), walk)


def test_the_graph_simulator_agrees_with_walks_recorded_from_mattersim(recording):
    walks, setup, _ = recording
    for walk in walks:
        assert_offers_what_was_recorded(GraphSimulator(setup.house), walk)


@pytest.mark.parametrize("generation", GENERATIONS)
def test_both_apis_give_the_graph_simulators_trajectories(model, monkeypatch, generation):
    monkeypatch.setitem(sys.modules, "MatterSim", stand_in(generation))
    episodes = model.episodes("val_seen")[::3] + model.episodes("val_unseen")[::6]
    ours, theirs = (Runner(model.bundle, model.data, name).run(episodes) for name in ("graph", "mattersim"))
    assert theirs == ours
    assert generation in probe()


@needs_mattersim
def test_real_mattersim_gives_the_graph_simulators_trajectories_on_val_seen(cli, model, real_data, tmp_path):
    for name in ("graph", "mattersim"):
        split = ("--data", real_data / "r2r", "--split", "val_seen")
        cli("run", model.bundle, *split, "--sim", name, "--out", tmp_path / name)
    ours, theirs = (json.loads((tmp_path / name).read_text()) for name in ("graph", "mattersim"))
    assert theirs == ours
    assert len(ours) == 1021
    assert sum(len(entry["trajectory"]) for entry in ours) > 3 * 1021


@needs_mattersim
def test_real_mattersim_walks_a_folder_that_it_could_not_read_itself(cli, model, tmp_path):
    data = shutil.copytree(model.data, tmp_path / "mes données")
    (data / "connectivity" / "scans.txt").write_text("a_house_that_is_gone\n")
    for file in list(data.glob("connectivity/*.json")):
        file.write_bytes(gzip.compress(file.read_bytes()))
    command = ("run", model.bundle, "--data", data, "--split", "val_seen", "--json")
    assert cli(*command, "--sim", "mattersim").stdout == cli(*command).stdout


@needs_mattersim
def test_doctor_finds_the_real_mattersim():
    assert "API" in str(check_in_subprocess("mattersim", "sim_bridges.mattersim.probe"))


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("other.py", "", "is not installed"),
        ("mattersim/__init__.py", "", "installed `mattersim` is an unrelated materials-science package"),
        ("MatterSim/README", "", "is named MatterSim, but is not the simulator"),
        ("MatterSim.so", "built for another machine", "is there but does not load"),
        ("MatterSim.py", "import a_library_that_it_needs", "does not load .*a_library_that_it_needs"),
    ],
)
def test_a_missing_or_wrong_mattersim_says_what_to_do(only_on_path, file, content, message):
    (only_on_path / file).parent.mkdir(exist_ok=True)
    (only_on_path / file).write_text(content)
    with pytest.raises(MissingError, match=f"{message}.*PYTHONPATH, or use --sim graph"):
        probe()


@pytest.mark.parametrize("generation", GENERATIONS)
def test_no_way_back_along_a_one_way_lane_is_offered(tmp_path, generation):
    setup = Setup(site(tmp_path, a={"one_way": ["b"]}), FeatureSettings(kind="none"))
    write_connectivity(tmp_path, [setup.folder.graph("lab")])
    for simulator in (
        MatterSimulator(Agent(stand_in(generation), tmp_path), setup.house),
        GraphSimulator(setup.house),
    ):
        simulator.reset(Episode("", "", "lab", "", ("a",), 0.0))
        assert [each.viewpoint for each in simulator.move("b").candidates] == ["c"]


def test_a_graph_too_large_for_mattersims_format_is_refused(tmp_path):
    graph = Graph("vast", list(map(str, range(10_001))), [(0, 0, 0)] * 10_001, [])
    with pytest.raises(InputError, match="takes up to 10,000; use --sim graph"):
        write_connectivity(tmp_path, [graph])

import dataclasses

import numpy as np
import onnx
import pytest
import torch

from edge_client.agents.envdrop import export
from edge_client.agents.envdrop.config import ENCODE, PRESETS, STEP, initial_weights
from edge_client.agents.envdrop.export import example_text, largest_difference
from edge_client.agents.envdrop.features import read_instruction
from edge_client.agents.envdrop.model import Model
from edge_client.agents.envdrop.runtime import Network
from edge_client.agents.envdrop.training import Rollout, navigate
from edge_client.export.bundling import export_bundle, make_bundle
from edge_client.learning.tensors import as_tensors
from edge_client.runtime.bundle import read_bundle
from edge_client.runtime.policy import Policy
from edge_client.runtime.running import follow, run_episodes
from shared.errors import EdgenaviError, InputError
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.settings.choices import changed
from shared.versions import installed_versions
from sim_bridges.data.folder import DataFolder
from sim_bridges.graph_sim import World
from sim_bridges.house import House
from sim_bridges.simulator import GraphSimulator
from tests.edge_client.export.trained import SMALL, load_houses, train, trained_model
from tests.sites import site_of


@pytest.fixture
def model(tmp_path_factory):
    return trained_model(tmp_path_factory)


def walks(policy, houses, episodes):
    outcome = run_episodes(policy, GraphSimulator(houses.__getitem__), episodes)
    return [[pose[0] for pose in poses] for poses in outcome.trajectories.values()], outcome.metrics


def share_equal(ours, theirs):
    return np.mean([a == b for a, b in zip(ours, theirs, strict=True)])


def star(arms):
    """A hub with `arms` neighbours."""
    random = np.random.default_rng(arms)
    positions = [(0, 0, 0), *random.uniform(-3, 3, (arms, 3))]
    graph = Graph(
        f"star{arms}", ["hub", *map(str, range(arms))], positions, [(0, n + 1) for n in range(arms)]
    )
    return House(site_of(graph), random.random((arms + 1, 36, SMALL.features.width), np.float32) ** 8)


@torch.no_grad()
def torch_logits(agent, houses, episodes):
    """The first episode's logits in its first three steps, while everyone takes the first candidate."""
    texts = [read_instruction(episode.instruction, agent.settings) for episode in episodes]
    rollout, logits = Rollout(agent, World(houses), episodes, texts), []
    for _ in range(3):
        logits.append(
            rollout.decide(recalling=True).logits[0, : 1 + (rollout.around.candidates[0] >= 0).sum()]
        )
        rollout.act(np.ones(len(episodes), np.int64))
    return torch.cat(logits).numpy()


def test_a_bundle_walks_as_torch_does_in_generated_houses(model):
    episodes = model.episodes("val_seen") + model.episodes("val_unseen")
    ours, _ = walks(Policy(model.bundle), model.houses, episodes)
    theirs = navigate(Model(model.settings, as_tensors(model.weights)), World(model.houses), episodes)
    assert ours == theirs
    assert len(set(map(len, ours))) > 3


def test_a_bundle_walks_as_torch_does_on_real_val_seen(real_data):
    folder = DataFolder(real_data / "r2r")
    scans = sorted({episode.scan for episode in folder.episodes("val_seen")})[::9]
    episodes = folder.episodes("val_seen", scans)
    houses = load_houses(folder, episodes, SMALL)
    weights = train(SMALL, folder.episodes("train", scans)[::2], houses)
    ours, _ = walks(Policy(make_bundle(SMALL, weights)), houses, episodes)
    assert share_equal(ours, navigate(Model(SMALL, as_tensors(weights)), World(houses), episodes)) >= 0.995
    assert len(ours) == 96
    assert np.median([len(walk) for walk in ours]) > 3


@pytest.mark.parametrize("words", [1, 7, 161, 900])
@pytest.mark.parametrize("arms", [0, 1, 3, 40])
def test_probabilities_equal_torchs_for_any_instruction_length_and_candidate_count(model, words, arms):
    house = star(arms)
    text = " ".join(["left", "sofa", "दरवाज़ा", "qwerty", "stop"][n % 5] for n in range(words))
    episode = Episode("0", "0", house.graph.scan, text, ("hub",), 1.0)
    _, decision = next(follow(Policy(model.bundle), GraphSimulator(lambda _: house), episode))
    agent, texts = Model(model.settings, as_tensors(model.weights)), [read_instruction(text, model.settings)]
    with torch.no_grad():
        logits = (
            Rollout(agent, World({episode.scan: house}), [episode], texts).decide(recalling=True).logits[0]
        )
    ours = [decision.stop_probability, *decision.probabilities.values()]
    assert ours == pytest.approx(logits.softmax(0)[: arms + 1].tolist(), abs=1e-5)


def test_padding_and_batch_company_do_not_change_an_episodes_logits(model):
    agent, crowded = Model(model.settings, as_tensors(model.weights)), star(40)
    houses = {**model.houses, "star40": crowded}
    company = [Episode("1", "1", "star40", "turn left " * 70, ("hub",), 0.0), *model.episodes("train")[:5]]
    for episode in model.episodes("val_seen")[::10]:
        alone = torch_logits(agent, houses, [episode])
        assert torch_logits(agent, houses, [episode, *company]) == pytest.approx(alone, abs=1e-4)


@pytest.mark.parametrize(
    "changes",
    [
        {**PRESETS["paper"], "model.hidden": 16, "model.word_width": 8, "features.kind": "image"},
        {"features.kind": "none", "features.width": 1, "model.max_words": 1},
    ],
)
def test_other_settings_export_and_walk_as_torch_does(model, changes):
    settings = changed(SMALL, {**changes, "model.max_steps": 6})
    weights = {name: 3 * values for name, values in initial_weights(settings).items()}
    folder, episodes = DataFolder(model.data), model.episodes("val_seen")
    houses = load_houses(folder, episodes, settings) if settings.features.kind == "none" else model.houses
    ours, _ = walks(Policy(make_bundle(settings, weights)), houses, episodes)
    assert ours == navigate(Model(settings, as_tensors(weights)), World(houses), episodes)
    assert max(map(len, ours)) > 2


def test_unbatching_takes_out_nodes_and_changes_no_probability(model, monkeypatch):
    def reshapes(graphs):
        nodes = onnx.load_from_string(graphs[STEP]).graph.node
        return sum(node.op_type in ("Unsqueeze", "Shape", "ReduceMean") for node in nodes)

    agent, slim = Model(model.settings, as_tensors(model.weights)), read_bundle(model.bundle).graphs
    monkeypatch.setattr(export, "unbatch", lambda graph: graph)
    assert reshapes(slim) < reshapes(export.trace_graphs(agent)) / 2
    assert largest_difference(agent, Network(slim)) < 1e-5


def test_int8_is_under_half_the_size_mostly_walks_alike_and_exports_quietly(model, capfd, caplog, recwarn):
    exact, small = read_bundle(model.bundle), make_bundle(model.settings, model.weights, int8=True)
    assert sum(map(len, small.graphs.values())) < sum(map(len, exact.graphs.values())) / 2
    both = [walks(Policy(bundle), model.houses, model.episodes("train"))[0] for bundle in (exact, small)]
    assert share_equal(*both) > 0.8
    assert (*capfd.readouterr(), caplog.text, recwarn.list) == ("", "", "", [])


def test_int8_reads_an_instruction_almost_as_float32_does(model):
    graphs = read_bundle(model.bundle).graphs
    text = example_text(model.settings, 30, np.random.default_rng(0))
    exact, rounded = (
        Network(each).encode(text)["instruction.context"]
        for each in (
            graphs,
            {**graphs, ENCODE: make_bundle(model.settings, model.weights, int8=True).graphs[ENCODE]},
        )
    )
    assert np.linalg.norm(rounded - exact) < 0.03 * np.linalg.norm(exact)


def test_graphs_that_differ_from_torch_are_not_written(model, monkeypatch, tmp_path):
    monkeypatch.setattr(export, "trace_graphs", lambda _: dict(read_bundle(model.bundle).graphs))
    name = "decoder_lstm.bias"
    with pytest.raises(EdgenaviError, match="differs from the torch model"):
        export_bundle(model.settings, {**model.weights, name: model.weights[name] + 0.1}, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_weights_that_are_broken_or_of_another_model_are_refused(model):
    broken = {**model.weights, "projection.bias": model.weights["projection.bias"] * np.nan}
    with pytest.raises(InputError, match=r"projection\.bias holds NaN"):
        make_bundle(model.settings, broken)
    with pytest.raises(InputError, match="shapes"):
        make_bundle(changed(model.settings, {"model.hidden": 8}), model.weights)


def test_the_policy_is_not_told_the_goal(model):
    episodes = model.episodes("val_seen")
    blind = [dataclasses.replace(episode, path=episode.path[:1]) for episode in episodes]
    told, _ = walks(Policy(model.bundle), model.houses, episodes)
    assert walks(Policy(model.bundle), model.houses, blind) == (told, {"episodes": len(episodes)})


def test_a_bundle_records_the_versions_that_exported_it(model):
    assert read_bundle(model.bundle).origin.versions == installed_versions()

"""Training's fast paths give the outputs and gradients of a plain EnvDrop."""

import math
from itertools import combinations

import numpy as np
import pytest
import torch

from edge_client.agents.dataset import Dataset
from edge_client.agents.envdrop import gradients as fast_gradients
from edge_client.agents.envdrop import training
from edge_client.agents.envdrop.config import EnvDropSettings, EnvDropTraining, ModelSettings, initial_weights
from edge_client.agents.envdrop.model import Model, in_one_buffer
from edge_client.agents.envdrop.training import EnvDropDataset, navigate
from edge_client.learning.device import open_device
from edge_client.learning.dropout import dropout
from edge_client.learning.tensors import as_tensors
from edge_client.learning.training import Optimizer
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.navigation.words import split_words
from shared.settings.schema import FeatureSettings, TrainingSettings
from sim_bridges.graph_sim import World
from sim_bridges.house import House
from tests.edge_client.agents.envdrop import plain_losses
from tests.edge_client.agents.envdrop.plain_envdrop import PlainEnvDrop
from tests.sites import site_of

WIDTH, LIMIT = 24, 5
WORDS = split_words("walk past the sofa turn left at stairs kitchen and stop by bed door lamp table")
RECIPES = {
    "teacher": {"student_weight": 0},
    "student": {"teacher_weight": 0, "student_slack": 1},
    "teacher and student": {"teacher_weight": 0.7},
    "a2c": {"teacher_weight": 0, "student_weight": 0, "a2c_weight": 1},
    "all three": {"teacher_weight": 0.2, "student_weight": 0.3, "a2c_weight": 0.9, "entropy_weight": 0.1},
}
MODELS = {
    "edge": {},
    "no odometry": {"odometry": False},
    "no grounding": {"grounding": False},
    "paper": {"odometry": False, "grounding": False, "angle_gain": 32},
}
DENSITIES = {"sparse": 0.004, "dense": 1.0, "blank": 0.0}


@pytest.fixture(autouse=True)
def one_thread():
    open_device("cpu")


def small_settings(model="edge", **recipe):
    sizes = {"vocabulary": 1024, "word_width": 6, "action_width": 5, "hidden": 8, "max_steps": LIMIT}
    return EnvDropSettings(
        features=FeatureSettings(width=WIDTH),
        model=ModelSettings(**sizes, word_scale=1, **MODELS[model]),
        training=EnvDropTraining(**{"dropout": 0} | recipe),
    )


def random_house(scan, size, density, random):
    """Returns a crooked corridor with short cuts."""
    positions = np.cumsum(random.normal((0.8, 0, 0), (1, 1.5, 0.5), (size, 3)), 0)
    links = [
        (a, b) for a, b in combinations(range(size), 2) if b == a + 1 or (b < a + 4 and random.random() < 0.3)
    ]
    views = random.random((size, 36, WIDTH), np.float32) * (random.random((size, 36, WIDTH)) < density)
    return House(site_of(Graph(scan, [f"{scan}{n}" for n in range(size)], positions, links)), list(views))


def random_episode(number, graph, random):
    """Returns a random walk, so some paths are shortest ones, and some double back or outlast the limit."""
    path = [int(random.integers(len(graph.viewpoints)))]
    for _ in range(1 + number % (LIMIT + 1)):
        path.append(int(random.choice(graph.neighbours[path[-1]])))
    return Episode(
        instr_id=str(number),
        path_id=str(number),
        scan=graph.scan,
        path=tuple(graph.viewpoints[n] for n in path),
        heading=random.uniform(0, math.tau),
        instruction=" ".join(random.choice(WORDS, random.integers(1, 12))),
    )


def two_houses(views="sparse"):
    random = np.random.default_rng(0)
    houses = {
        scan: random_house(scan, size, DENSITIES[views], random) for scan, size in (("a", 9), ("b", 70))
    }
    return houses, [random_episode(n, houses["ab"[n % 5 % 2]].graph, random) for n in range(14)]


def fast_loss(settings, weights, houses, episodes):
    """Returns the loss and the gradients, with the same dropout and draws at each call."""
    dataset = EnvDropDataset(settings, houses, episodes)
    loss, gradients = dataset.gradients(as_tensors(weights), dataset.examples, np.random.default_rng(1))
    return loss.item(), gradients


@pytest.fixture
def walks(monkeypatch):
    """Collects the steps of each rollout, which the loss does not return."""
    seen, walk = [], training._walk
    monkeypatch.setattr(training, "_walk", lambda *arguments: seen.append(walk(*arguments)) or seen[-1])
    return seen


def assert_same_gradients(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name, gradient in theirs.items():
        assert (ours[name] - gradient).abs().max() <= 2e-4 * gradient.abs().max() + 1e-8, name


@pytest.mark.parametrize(
    ("recipe", "model", "views"),
    [(recipe, model, "sparse") for recipe in RECIPES for model in MODELS]
    + [("all three", model, views) for model in ("edge", "paper") for views in ("dense", "blank")],
)
def test_logits_loss_and_gradients_are_those_of_a_plain_envdrop(recipe, model, views, walks, monkeypatch):
    if model == "paper":  # at its real width it has another encoder
        monkeypatch.setattr(fast_gradients, "_PACKED_FROM", 0)
    settings, (houses, episodes) = small_settings(model, **RECIPES[recipe]), two_houses(views)
    weights = initial_weights(settings)
    loss, gradients = fast_loss(settings, weights, houses, episodes)
    [steps] = walks
    rows = [np.flatnonzero(steps.agents == agent) for agent in range(steps.agents.max() + 1)]
    drawn = [steps.taken[each] for each in rows[-len(episodes) :]]

    plain = PlainEnvDrop(settings, weights)
    plain_loss, plain_walks = plain_losses.rollout_loss(plain, settings, houses, episodes, drawn)

    for agent_rows, plain_steps in zip(rows, plain_walks, strict=True):
        for row, step in zip(agent_rows, plain_steps, strict=True):
            real, padding = steps.log_probabilities[row].tensor_split([len(step.policy.logits)])
            assert real.tolist() == pytest.approx(step.policy.logits.tolist(), abs=2e-4)
            assert not padding.exp().any()
            assert (steps.advised[row], steps.taken[row]) == (step.advised, step.taken)
    assert loss == pytest.approx(plain_loss.item(), rel=1e-4)
    assert_same_gradients(gradients, plain.gradients(plain_loss))


def test_the_fixtures_reach_every_fast_path(walks):
    settings, (houses, episodes) = small_settings(**RECIPES["all three"]), two_houses()
    fast_loss(settings, initial_weights(settings), houses, episodes)
    [steps] = walks
    sampled = steps.agents >= len(episodes)
    later_lstm_outputs = steps.lstm_outputs[steps.times > 0]
    assert len(later_lstm_outputs.unique(dim=0)) < len(later_lstm_outputs), "copies that share a row"
    assert (steps.times[sampled] == LIMIT).any(), "a walk that is cut off"
    assert (steps.taken[sampled & (steps.times < LIMIT)] == 0).any(), "a walk that stops"
    assert {
        len(example.route.waypoints) > 1 for example in EnvDropDataset(settings, houses, episodes).examples
    } == {
        True,
        False,
    }
    assert World(houses).panoramas.columns.shape[1] < WIDTH / 2
    assert World(two_houses("dense")[0]).panoramas.columns is None


@pytest.mark.parametrize("views", ["sparse", "dense"])
def test_the_fast_gradients_are_autograds_under_dropout(views):
    settings = small_settings(**RECIPES["all three"], dropout=0.3, feature_dropout=0.2)
    weights, (houses, episodes) = initial_weights(settings), two_houses(views)
    loss, gradients = fast_loss(settings, weights, houses, episodes)

    random = np.random.default_rng(1)
    plain = Model(settings, {name: w.requires_grad_() for name, w in as_tensors(weights).items()})
    plain.drop = lambda values: dropout(values, 0.3, random)
    plain.join_features = lambda views, geometry: torch.cat([dropout(views, 0.2, random), geometry], 2)
    examples = EnvDropDataset(settings, houses, episodes).examples
    plain_loss = training.rollout_loss(plain, World(houses), examples, settings.training, random)
    plain_loss.backward()

    assert loss == pytest.approx(plain_loss.item())
    assert_same_gradients(gradients, {name: weight.grad for name, weight in plain.weights.items()})


def test_the_fast_gradients_are_what_a_dataset_gets_from_autograd_by_default():
    settings = small_settings(dropout=0.3)
    dataset, weights = EnvDropDataset(settings, *two_houses()), as_tensors(initial_weights(settings))
    fast, plain = (
        kind.gradients(dataset, weights, dataset.examples, np.random.default_rng(1))[1]
        for kind in (EnvDropDataset, Dataset)
    )
    assert_same_gradients(fast, plain)


@pytest.mark.parametrize("name", ["added.gain", "projection.bias", "decoder_lstm.bias"])
def test_a_weight_that_a_step_uses_without_linear_is_named(name, monkeypatch):
    score = Model._score
    monkeypatch.setattr(Model, "_score", lambda model, *rest: score(model, *rest) + model.weights[name][0])
    weights = initial_weights(small_settings()) | {"added.gain": np.ones(1, np.float32)}
    with pytest.raises(RuntimeError, match=f"the fast gradients miss a use of {name}:"):
        fast_loss(small_settings(), weights, *two_houses())


def test_a_layer_that_is_added_to_the_encoder_is_trained(monkeypatch):
    read = Model.read
    monkeypatch.setattr(
        Model, "read", lambda model, way, words: read(model, way, model.linear("added", words))
    )
    weights = initial_weights(small_settings()) | {"added.weight": np.eye(7, dtype=np.float32)}
    assert fast_loss(small_settings(), weights, *two_houses())[1]["added.weight"].any()


def test_an_lstms_tensors_are_laid_out_as_cudnn_wants_them():
    weights = [torch.rand(shape) for shape in ((8, 3), (8, 2), (8,), (8,))]
    laid = in_one_buffer(weights)
    torch.testing.assert_close(laid, weights, rtol=0, atol=0)
    assert [each.data_ptr() - laid[0].untyped_storage().data_ptr() for each in laid] == [0, 96, 160, 192]


@pytest.mark.parametrize("model", MODELS)
def test_navigation_takes_a_plain_envdrops_best_actions(model):
    settings, (houses, episodes) = small_settings(model), two_houses()
    weights = initial_weights(settings)
    paths = navigate(Model(settings, as_tensors(weights)), World(houses), episodes)

    def best(agent, time, advised, logits):
        return int(logits.argmax())

    plain = PlainEnvDrop(settings, weights)
    _, simulator = plain_losses.walk(plain, settings, houses, episodes, best, [LIMIT] * len(episodes))
    assert paths == [walker.visited for walker in simulator]
    assert max(map(len, paths)) > 2


def test_actions_are_drawn_from_the_softmax():
    logits = np.tile(np.float32([0, 1.5, -1, -1e9]), (40_000, 1))
    counts = np.bincount(training.sample_actions(logits, np.random.default_rng(0)), minlength=4)
    assert counts / len(logits) == pytest.approx(torch.tensor(logits[0]).softmax(0).numpy(), abs=0.01)
    assert counts[3] == 0


def test_an_epoch_has_each_example_once_in_batches_of_like_length():
    settings, (houses, _) = small_settings(batch=8), two_houses()
    random = np.random.default_rng(0)
    dataset = EnvDropDataset(
        settings, houses, [random_episode(n, houses["a"].graph, random) for n in range(150)]
    )
    batches = list(dataset.batches(dataset.examples, random))
    assert sorted(int(example.episode.instr_id) for batch in batches for example in batch) == list(range(150))
    assert {len(batch) for batch in batches} == {7, 8}
    lengths = [[example.text.shape[1] for example in batch] for batch in batches]
    assert sum(max(each) * len(each) for each in lengths) < 1.25 * sum(map(sum, lengths))


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_keeps_each_value_independently_and_preserves_the_mean(rate):
    random = np.random.default_rng(0)
    masks = np.array([dropout(torch.ones(8, 16), rate, random).flatten().numpy() for _ in range(4000)])
    assert np.unique(masks) == pytest.approx([0, 1 / (1 - rate)])
    assert masks.mean(0) == pytest.approx(1, abs=0.07)
    assert masks.mean() == pytest.approx(1, abs=0.01)
    this_call_and_the_next = np.hstack([masks[:-1], masks[1:]])
    assert np.abs(np.corrcoef(this_call_and_the_next.T) - np.eye(256)).max() < 0.09


def test_a_large_tensor_is_dropped_evenly_and_does_not_change_later_masks():
    def mask(*shape):
        return dropout(torch.ones(shape), 0.35, np.random.default_rng(0))

    before = mask(1000)
    assert (mask(30, 50_000) == 0).float().mean(1).numpy() == pytest.approx(0.35, abs=0.01)
    assert torch.equal(mask(1000), before)


@pytest.mark.parametrize("kind", ["adam", "rmsprop"])
def test_the_optimizer_steps_like_torchs_after_clipping(kind):
    torch.manual_seed(0)
    recipe = TrainingSettings(optimizer=kind, max_gradient_norm=5)
    theirs = {"matrix": torch.randn(7, 5), "vector": torch.randn(3), "seldom": torch.randn(4)}
    ours = Optimizer({name: weight.clone() for name, weight in theirs.items()}, {}, recipe, 0.01)
    torchs = {
        "adam": torch.optim.Adam(theirs.values(), 0.01, betas=(recipe.momentum, 0.99)),
        "rmsprop": torch.optim.RMSprop(theirs.values(), 0.01),
    }[kind]
    for step, scale in enumerate([0.1, 10, 1, 0.01, 3, 0.5]):
        gradients = {"matrix": scale * torch.randn(5, 7).T, "vector": scale * torch.randn(3)}
        if step % 2:
            gradients["seldom"] = scale * torch.randn(4)
        for name, weight in theirs.items():
            weight.grad = gradients[name].clone() if name in gradients else None
        torch.nn.utils.clip_grad_norm_(theirs.values(), recipe.max_gradient_norm)
        torchs.step()
        ours.step(gradients)
        torch.testing.assert_close(ours.weights, theirs)

import copy
from dataclasses import replace

import numpy as np
import pytest

from edge_client.agents.envdrop.config import LAYERS, EnvDropSettings, initial_weights
from edge_client.agents.envdrop.model import Model
from edge_client.agents.envdrop.training import EnvDropDataset, navigate
from edge_client.learning.tensors import as_tensors
from edge_client.local_trainer import LocalTrainer
from edge_client.methods import pfednavi
from edge_client.methods.pfednavi import hold_out
from edge_client.training_data import TrainingData
from edge_client.turn import PersonalState, Turn
from edgenavi.experiments.simulation.methods import central
from shared.errors import InputError
from shared.settings.choices import changed
from shared.weights import layer_of, layers_of
from sim_bridges.data.folder import DataFolder
from sim_bridges.graph_sim import World

SETTINGS = changed(
    EnvDropSettings(),
    {"model.hidden": 16, "model.word_width": 8, "personal.warmup_share": 0, "personal.plain_share": 0},
)


@pytest.fixture(scope="module")
def source(small_houses):
    return TrainingData(DataFolder(small_houses), ["house01"])


def turn(number, settings=SETTINGS, pinned=()):
    return Turn(
        settings,
        "robot",
        number,
        initial_weights(settings),
        frozenset(pinned),
        number > settings.federation.rounds,
    )


def keeping(*layers):
    return lambda now: pfednavi.personalize(now, lambda _: (frozenset(layers), {}))


def same(a, b):
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)


def test_the_model_has_the_named_layers_and_the_edge_preset_is_small():
    weights = initial_weights(EnvDropSettings())
    assert tuple(layers_of(weights)) == LAYERS
    assert sum(tensor.size for tensor in weights.values()) < 1_000_000


def test_a_turn_depends_on_its_arguments_alone_and_leaves_them_unchanged(source):
    learner = LocalTrainer(source)
    private, second = learner.take_turn(turn(1), PersonalState()).private, turn(2)
    before = copy.deepcopy((private, second))
    once, again = learner.take_turn(second, private), LocalTrainer(source).take_turn(second, private)
    assert same(once.private.weights, again.private.weights) and once.private.mixing == again.private.mixing
    assert same(private.weights, before[0].weights) and same(private.moments, before[0].moments)
    assert same(second.global_weights, before[1].global_weights)
    assert not same(once.private.weights, learner.take_turn(turn(3), private).private.weights)


def test_a_layer_that_turns_shared_forgets_its_personal_values_but_keeps_its_fusion_weights(source):
    private = LocalTrainer(source).take_turn(turn(1), PersonalState()).private
    private = (
        LocalTrainer(source, method=keeping("decoder_lstm", "projection")).take_turn(turn(2), private).private
    )

    def altered(layer):
        parts = {part: getattr(private, part) for part in ("weights", "moments", "fusion")}
        return replace(
            private,
            **{
                p: {n: t * 0.5 if layer_of(n) == layer else t for n, t in ts.items()}
                for p, ts in parts.items()
            },
        )

    learner = LocalTrainer(source, method=keeping("projection"))
    after = learner.take_turn(turn(3), private).private
    assert same(after.weights, learner.take_turn(turn(3), altered("decoder_lstm")).private.weights)
    assert not same(after.weights, learner.take_turn(turn(3), altered("projection")).private.weights)
    assert np.array_equal(after.fusion["decoder_lstm.weight"], private.fusion["decoder_lstm.weight"])


@pytest.mark.parametrize(("pinned", "expected"), [((), False), (("critic",), True)])
def test_the_critic_is_shared_unless_it_is_pinned(source, pinned, expected):
    settings = changed(SETTINGS, {"personal.budget": 9, "training.a2c_weight": 1})
    learner, private = LocalTrainer(source), PersonalState()
    for number in (1, 2):
        private = learner.take_turn(turn(number, settings, pinned), private).private
    assert set(private.personal) - {"critic"}, "against an untrained G a robot prefers its own layers"
    assert ("critic" in private.personal) == expected


def plain_turns(source, changes, rounds):
    """Those in which a robot that would keep a layer keeps none."""
    settings, learner = changed(SETTINGS, changes), LocalTrainer(source, method=keeping("projection"))
    private = learner.take_turn(turn(1, settings), PersonalState()).private
    return [n for n in rounds if not learner.take_turn(turn(n, settings), private).private.personal]


def test_nobody_keeps_a_layer_while_the_global_model_warms_up(source):
    assert plain_turns(source, {"federation.rounds": 10, "personal.warmup_share": 0.4}, range(2, 8)) == [
        2,
        3,
        4,
    ]


def test_a_share_of_the_later_turns_is_plain(source):
    assert 2 <= len(plain_turns(source, {"personal.plain_share": 0.25}, range(2, 26))) <= 10


def test_the_last_turn_is_never_plain(source):
    changes = {"federation.rounds": 3, "personal.warmup_share": 1, "personal.plain_share": 1}
    assert plain_turns(source, changes, [3, 4]) == [3]


def test_a_fold_is_held_out_of_training_only_between_the_warm_up_and_the_last_turn(source):
    settings = changed(SETTINGS, {"federation.rounds": 2, "personal.warmup_share": 0.5})
    counts = [LocalTrainer(source).take_turn(turn(n, settings), PersonalState()).episodes for n in (1, 2, 3)]
    assert counts[1] < counts[0] == counts[2] == len(source.episodes())


def test_a_newcomer_withholds_only_its_pins(source):
    private = LocalTrainer(source).take_turn(turn(9, pinned=["word_embedding"]), PersonalState()).private
    assert private.personal == ("word_embedding",)


@pytest.mark.parametrize("name", ["all-layers", "central", "start", "os"])
def test_settings_cannot_choose_a_method_that_robots_do_not_have(source, name):
    with pytest.raises(InputError, match="does not take part"):
        LocalTrainer(source).take_turn(turn(1, changed(SETTINGS, {"method": name})), PersonalState())


def test_the_agent_walks_the_same_way_whatever_the_goal(source):
    episodes, houses = source(SETTINGS)
    weights = LocalTrainer(source).take_turn(turn(1), PersonalState()).private.weights
    agent, world = Model(SETTINGS, as_tensors(weights)), World(houses)
    walks = navigate(agent, world, episodes)
    assert any(len(walk) > 1 for walk in walks)
    assert walks == navigate(agent, world, [replace(e, path=e.path[:1]) for e in episodes])


@pytest.mark.parametrize("paths", [1, 2, 3, 8])
def test_folds_keep_a_paths_instructions_together_and_leave_neither_side_empty(source, paths):
    episodes, houses = source(SETTINGS)
    examples = EnvDropDataset(SETTINGS, houses, episodes).examples[: 3 * paths]
    for fold in range(-1, 10):
        kept, held = ({each.episode.path_id for each in side} for side in hold_out(examples, fold, 10))
        assert kept and held and len(kept | held) == paths
        assert paths == 1 or not kept & held


@pytest.mark.parametrize("device", ["tpu", "cuda:99"])
def test_a_device_that_is_not_there_is_refused(source, device):
    with pytest.raises(InputError, match=f"--device {device}"):
        LocalTrainer(source, device)


def test_central_learns_at_its_own_share_of_the_rate(source):
    def learnt(rate, share):
        settings = changed(SETTINGS, {"training.rate": rate, "training.central_rate_share": share})
        learner = LocalTrainer(source, method=central.start)
        return learner.take_turn(turn(1, settings), PersonalState()).private.weights

    assert same(learnt(0.004, 0.5), learnt(0.002, 1))
    assert not same(learnt(0.004, 0.5), learnt(0.004, 1))

"""Selection and fusion on quadratic losses, whose answers can be worked out on paper."""

import math

import pytest
import torch

from edge_client.methods.pfednavi import fuse_layers, learn_mixing, select_layers
from shared.settings.schema import PersonalSettings


def tensors(**values):
    return {f"{layer}.weight": torch.tensor(numbers) for layer, numbers in values.items()}


def towards(best):
    """Gradients of half the squared distance to `best`. Other tensors get none, like the critic."""
    return lambda weights: {name: weights[name] - target for name, target in best.items()}


def test_one_step_of_mixing_follows_the_chain_rule():
    shared, own = tensors(x=[0.0, 0.0], y=[1.0], critic=[0.0]), tensors(x=[2.0, 4.0], y=[3.0], critic=[9.0])
    settings = PersonalSettings(select_steps=1, select_rate=2.0)
    mixing = learn_mixing(shared, own, towards(tensors(x=[2.0, 3.0], y=[1.0])), settings)
    # At a = 1/2, x is (1, 2): the slope is (-1, -1).(2, 4) = -6. y is 2: the slope is 1 * 2 = 2.
    # A logit moves by -rate * slope * a(1 - a), which gives 3 and -1.
    assert mixing == pytest.approx({"x": 1 / (1 + math.exp(-3)), "y": 1 / (1 + math.exp(1)), "critic": 0.5})


def test_mixing_settles_where_the_loss_is_least():
    settings = PersonalSettings(select_steps=200, select_rate=10.0)
    best = towards(tensors(x=[0.8], y=[0.25]))
    mixing = learn_mixing(tensors(x=[0.0], y=[0.0]), tensors(x=[1.0], y=[1.0]), best, settings)
    assert mixing == pytest.approx({"x": 0.8, "y": 0.25}, abs=1e-4)


@pytest.mark.parametrize(
    ("budget", "pinned", "expected"),
    [(2, "", "bd"), (9, "", "abd"), (0, "", ""), (2, "c", "bcd"), (2, "d", "abd"), (0, "e", "e")],
)
def test_the_largest_above_the_threshold_fill_the_budget_and_pins_are_outside_it(budget, pinned, expected):
    mixing = {"a": 0.7, "b": 0.8, "c": 0.1, "d": 0.9, "e": 0.6}
    assert select_layers(mixing, set(pinned), PersonalSettings(budget=budget, threshold=0.6)) == set(expected)


def test_one_step_of_fusion_moves_each_element_its_own_way_within_bounds():
    shared, own = tensors(x=[4.0, 4.0, 4.0, 4.0], y=[7.0]), tensors(x=[0.0, 0.0, 0.0, 0.0], y=[-7.0])
    best = towards(tensors(x=[3.0, 1.0, 4.5, -0.5], y=[0.0]))
    before = tensors(x=[0.5, 0.5, 0.875, 0.125])
    fused, fusion = fuse_layers(shared, own, before, best, PersonalSettings(fuse_steps=1, fuse_rate=0.25))
    # x starts at (2, 2, 3.5, 0.5), so its errors are (-1, 1, -1, 1) and each W moves by the rate.
    assert fusion["x.weight"].tolist() == [0.75, 0.25, 1.0, 0.0]
    assert fused["x.weight"].tolist() == [3.0, 1.0, 4.0, 0.0]
    assert fused["y.weight"].tolist() == [7.0]


def test_a_personal_layer_without_a_gradient_keeps_its_fusion_weights():
    before = tensors(critic=[0.25])
    fused, fusion = fuse_layers(
        tensors(critic=[4.0]), tensors(critic=[0.0]), before, towards({}), PersonalSettings()
    )
    assert (fusion["critic.weight"].item(), fused["critic.weight"].item()) == (0.25, 1.0)

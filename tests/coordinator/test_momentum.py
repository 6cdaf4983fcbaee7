"""Whole steps of the server, from updates that agree and from updates that do not."""

import numpy as np
import pytest

from coordinator.aggregation.aggregator import server_step
from coordinator.aggregation.momentum import agreement_of
from coordinator.aggregation.rule import find_rule
from shared.settings.schema import FederationSettings
from tests.coordinator.test_robust_rules import updates

SETTINGS = FederationSettings(server_rate=1, final_server_share=1, max_delta_rms=9)


def lasting_step(rule, deltas, is_hidden=False):
    """Returns each tensor's step over the mean, once the same updates have come for many rounds."""
    means, _, squares = find_rule(rule)(updates(deltas), SETTINGS)
    agreement, velocity = agreement_of(means, {} if is_hidden else squares, len(deltas)), {}
    for number in range(1, 100):
        master = {name: 0 * mean for name, mean in means.items()}
        server_step(master, velocity, means, SETTINGS, number, agreement=agreement)
    return {name: np.linalg.norm(master[name]) / np.linalg.norm(mean) for name, mean in means.items()}


@pytest.mark.parametrize("rule", ["mean", "clipped-mean", "trimmed-mean"])
@pytest.mark.parametrize("robots", [1, 3, 12])
def test_robots_that_agree_are_followed_and_not_overtaken(rule, robots):
    assert lasting_step(rule, [{"a.w": np.ones(5, np.float32)}] * robots) == {
        "a.w": pytest.approx(1, rel=1e-4)
    }


@pytest.mark.parametrize("rule", ["mean", "clipped-mean"])
@pytest.mark.parametrize(("robots", "gain"), [(3, 3), (12, 1 / 0.15)])
def test_a_layer_keeps_the_momentum_that_makes_up_for_averaging_unlike_updates(rule, robots, gain):
    deltas = [{"unlike.w": row, "alike.w": 0 * row + 1} for row in np.eye(robots, dtype=np.float32)]
    assert lasting_step(rule, deltas) == pytest.approx({"unlike.w": gain, "alike.w": 1}, rel=1e-4)


@pytest.mark.parametrize(("robots", "gain"), [(3, 1 / 0.6), (12, 1 / 0.15)])
def test_where_updates_are_hidden_a_small_cohort_has_less_momentum(robots, gain):
    deltas = [{"a.w": np.ones(5, np.float32)}] * robots
    assert lasting_step("mean", deltas, is_hidden=True) == {"a.w": pytest.approx(gain, rel=1e-4)}

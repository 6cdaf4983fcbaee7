import numpy as np
import pytest

from coordinator.aggregation.aggregator import server_step
from coordinator.aggregation.lateness import discount
from shared.settings.schema import FederationSettings

SETTINGS = FederationSettings(final_server_share=1)


def path(mean_from, lateness, rounds=100):
    """Returns the path of one weight that starts at 1. `mean_from` gets the path so far."""
    master, velocity, weights = {"w": np.ones(1, np.float32)}, {}, [1.0]
    for number in range(1, rounds + 1):
        server_step(master, velocity, {"w": np.float32([mean_from(weights)])}, SETTINGS, number, 0, lateness)
        weights.append(float(master["w"][0]))
    return weights


@pytest.mark.parametrize("lateness", [0, 0.5, 2, 500])
def test_an_update_goes_as_far_in_the_end_whatever_the_lateness(lateness):
    weights = path(lambda so_far: 0.1 * (len(so_far) == 1), lateness)
    assert weights[-1] - 1 == pytest.approx(0.1 * 0.9 / (1 - 0.85), rel=1e-4)


def test_a_model_whose_updates_are_half_late_settles_only_with_less_momentum():
    def pull_to_zero(weights):
        return -0.25 * (weights[-1] + discount(5) * weights[max(0, len(weights) - 6)]) / 2

    unaware, aware = (max(map(abs, path(pull_to_zero, lateness, 45)[-10:])) for lateness in (0, 2.5))
    assert aware < 0.2 and unaware > 0.6

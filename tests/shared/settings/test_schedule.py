import itertools

import numpy as np
import pytest

from shared.settings.choices import changed
from shared.settings.schedule import learning_rate, server_rate
from shared.settings.schema import FederationSettings, Settings


def test_both_rates_fall_over_their_own_length_and_then_stay():
    choices = {"training.rate": 1, "training.final_rate_share": 0.2, "federation.decay_rounds": 4}
    settings = changed(
        Settings(), choices | {"federation.server_rate": 2, "federation.final_server_share": 0.5}
    )
    rounds = (1, 2, 5, 40, 400)
    assert [learning_rate(settings, number) for number in rounds] == pytest.approx([1, 0.8, 0.2, 0.2, 0.2])
    assert [server_rate(settings.federation, number) for number in rounds] == [2, 1.75, 1, 1, 1]


def test_the_server_rate_falls_by_turns_only_where_they_are_ahead_of_the_rounds():
    choices = {"rounds": 40, "server_rate": 1, "final_server_share": 0.2, "decay_turns": 10}
    federation, continuous = FederationSettings(**choices), FederationSettings(**choices, continuous=True)
    assert [server_rate(federation, n + 1, n) for n in (0, 5, 10, 20)] == pytest.approx([1, 0.8, 0.2, 0.05])
    assert [server_rate(continuous, n + 1, n) for n in (0, 5, 10, 20)] == pytest.approx([1, 0.8, 0.2, 0.2])
    for n in range(40):
        assert server_rate(federation, n + 1, n // 4) == server_rate(federation, n + 1)


def test_the_server_rate_rounds_to_the_float32_that_stored_runs_were_trained_with():
    shares = [share / 20 for share in range(21)]
    for rounds, share, rate in itertools.product((3, 7, 15, 50, 365), shares, (0.5, 0.9, 1, 1.3, 2)):
        federation = FederationSettings(rounds=rounds, final_server_share=share, server_rate=rate)
        first = np.float32(rate * (1 - (1 - share) * np.arange(rounds) / rounds))
        assert np.array_equal(np.float32([server_rate(federation, n + 1) for n in range(rounds)]), first)

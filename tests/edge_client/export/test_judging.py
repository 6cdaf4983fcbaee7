import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from edge_client.export.judging import Successes, is_clearly_worse, judge


@given(st.integers(0, 40), st.integers(0, 15), st.integers(1, 500))
def test_clearly_worse_is_the_sign_test_on_the_episodes_that_differ(lost, won, both):
    old, new = [True] * lost + [False] * won, [False] * lost + [True] * won
    expected = lost > 0 and binomtest(won, lost + won, alternative="less").pvalue < 0.05
    assert is_clearly_worse(old + [True] * both, new + [True] * both) == expected


def test_on_a_small_site_a_model_that_fails_everywhere_stays_out():
    assert is_clearly_worse([True] * 3, [False] * 3)
    assert not is_clearly_worse([True], [False])
    assert not is_clearly_worse([], [])


@pytest.mark.parametrize("episodes", [3, 6, 12])
def test_the_luckiest_of_twenty_equal_models_does_not_keep_the_others_out(episodes):
    rng = np.random.default_rng(0)
    admitted = []
    for models in rng.random((200, 21, episodes)) < 0.6:
        luckiest = max(models[:-1].tolist(), key=sum)
        admitted.append(not is_clearly_worse(luckiest, models[-1].tolist()))
    assert np.mean(admitted) > 0.75


def scoring(demonstrations, made_up):
    """Returns the successes of a bundle that gets so many right, of 20 and of 150."""
    return Successes((np.arange(20) < demonstrations).tolist(), (np.arange(150) < made_up).tolist())


@pytest.mark.parametrize(
    ("new", "is_held_out", "is_worse"),
    [
        ((10, 134), False, False),
        ((10, 133), False, True),
        ((10, 133), True, False),
        ((10, 110), True, True),
        ((5, 150), False, True),
        ((15, 70), False, False),
    ],
)
def test_either_kind_of_trial_can_keep_a_model_out_but_a_clear_gain_at_home_lets_it_in(
    new, is_held_out, is_worse
):
    assert judge(scoring(10, 140), scoring(*new), {}, is_held_out=is_held_out).is_worse == is_worse


@pytest.mark.parametrize(("step", "last"), [((1, 0), (16, 150)), ((0, 1), (20, 144))])
def test_a_slow_decay_is_stopped_and_a_recovery_is_let_in(step, last):
    in_use, shortfall = (20, 150), {}
    for count in range(1, 20):
        new = 20 - count * step[0], 150 - count * step[1]
        if not (judgement := judge(scoring(*in_use), scoring(*new), shortfall, is_held_out=False)).is_worse:
            in_use, shortfall = new, judgement.shortfall
    assert in_use == last
    recovered = judge(scoring(*in_use), scoring(20, 150), shortfall, is_held_out=False)
    assert not recovered.is_worse and not any(recovered.shortfall.values())

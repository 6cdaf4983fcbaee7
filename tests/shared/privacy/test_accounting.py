import pytest
from dp_accounting import GaussianDpEvent, NeighboringRelation
from dp_accounting.pld import PLDAccountant

from shared.privacy.accounting import DELTA, epsilon_after, epsilon_of, rho_of_turn


def test_one_turn_costs_what_balle_and_wangs_calibration_says():
    """diPLSlib's manual gives 3.7306 times the sensitivity for (1, 1e-5). Ours is twice the clip."""
    assert epsilon_of(rho_of_turn(2 * 3.730631634944469), 1e-5) == pytest.approx(1, abs=1e-6)


def test_turns_compose_as_a_numerical_accountant_finds_for_replacing_one_site():
    accountant = PLDAccountant(NeighboringRelation.REPLACE_ONE, value_discretization_interval=1e-3)
    expected = accountant.compose(GaussianDpEvent(4.0), 10).get_epsilon(DELTA)
    assert epsilon_after(4.0, 10) == pytest.approx(expected, rel=1e-3)


def test_no_turn_costs_nothing_and_no_noise_has_no_epsilon():
    assert (epsilon_after(1.0, 0), epsilon_after(0.0, 5)) == (0, None)

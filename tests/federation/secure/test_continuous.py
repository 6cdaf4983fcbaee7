"""Secure runs without a last round."""

from edge_client.federation.store import read_client
from shared.privacy.accounting import epsilon_after
from tests.federation.secure.fleet import admit, secure_settings

ROBOTS = ("a", "b", "c", "d")


def test_one_robots_new_data_is_summed_with_other_robots_updates(secure_fleet):
    fleet = secure_fleet(secure_settings(continuous=True, rounds=2), ROBOTS)
    fleet.start_all()
    fleet.run_until_idle()
    before = fleet.progress.closed
    fleet.observe("a", revision="new")
    fleet.run_for(2)
    fleet.run_until_idle()
    assert [record.included for record in fleet.history()[before:]] == [ROBOTS] * 3


def test_a_late_update_is_refused_since_its_masks_fit_no_other_sum(secure_fleet):
    fleet = secure_fleet(
        secure_settings(continuous=True, rounds=2, min_clients=4, deadline_seconds=10), ROBOTS
    )
    fleet.training_seconds = lambda name, number: 100 if (name, number) == ("d", 1) else 1
    fleet.start_all()
    fleet.run_until_idle()
    assert not any(record.late for record in fleet.history())
    assert '"round": 1, "event": "refused"' in (fleet.folder / "d/sent.jsonl").read_text()


def test_robots_that_have_spent_their_budget_still_learn_their_own_new_data(secure_fleet):
    fleet = secure_fleet(secure_settings({"noise": 2}, continuous=True, rounds=9, min_clients=4), ROBOTS)
    for name in ROBOTS[1:]:
        admit(fleet.folder / name, name, [], epsilon_after(2, 2) + 0.01)
    fleet.start_all()
    fleet.run_for(300)
    assert fleet.progress.closed == 2 and "no quorum" in fleet.status().reason
    turns = [read_client(fleet.folder / name).private.turns for name in "ab"]
    for name in "ab":
        fleet.observe(name, revision="new")
    fleet.run_for(1000)
    assert [read_client(fleet.folder / name).private.turns - 1 for name in "ab"] == turns

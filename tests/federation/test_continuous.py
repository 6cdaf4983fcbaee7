"""A run without a last round, on a virtual clock."""

import pytest
from msgspec.structs import replace

from coordinator.records import Client, Progress
from coordinator.rounds.cohort import TURNS_FOR_NEW_DATA, next_schedule
from coordinator.run import extend_run, read_settings, stop_run
from coordinator.store import run_store
from edge_client.federation import store
from edge_client.federation.store import read_client
from edge_client.turn import PersonalState, Trained
from shared.errors import InputError
from shared.protocol.messages import Chunk, Health, Report
from shared.settings.schedule import learning_rate, server_rate
from tests.federation.standin import run_settings
from tests.federation.virtual import COORDINATOR

NAMES = ("a", "b", "c", "d")


@pytest.fixture
def idle_fleet(virtual_fleet):
    def make(names=NAMES, **federation):
        fleet = virtual_fleet(run_settings(**{"continuous": True, "rounds": 4} | federation))
        fleet.start(COORDINATOR, *names)
        fleet.run_until_idle()
        return fleet

    return make


def test_the_run_goes_through_its_schedule_and_then_idles_with_every_robots_own_model_current(idle_fleet):
    fleet = idle_fleet(min_clients=4)
    status = fleet.status()
    assert (status.round, status.rounds, status.reason) == (4, None, "")
    for name in NAMES:
        own = read_client(fleet.folder / name)
        assert (own.is_final, own.model_sha256) == (True, status.model_sha256)
    fleet.sent.clear()
    fleet.run_for(600)
    assert (fleet.status().state, fleet.progress.closed, fleet.over) == ("idle", 4, set())
    assert not fleet.messages(Chunk) and len(fleet.messages(Report, "a")) <= 600 / 30


def test_new_data_starts_a_few_rounds_in_which_other_robots_fill_the_cohort(idle_fleet):
    fleet = idle_fleet(per_round=3)
    before = fleet.progress.closed
    fleet.observe("d", revision="new")
    fleet.run_for(2)
    assert fleet.status().state == "running"
    fleet.run_until_idle()
    woken = fleet.history()[before:]
    assert len(woken) == TURNS_FOR_NEW_DATA
    assert all("d" in record.included and len(record.included) == 3 for record in woken)


def test_restarts_on_either_side_start_no_round(idle_fleet):
    fleet = idle_fleet()
    before = fleet.progress.closed, read_client(fleet.folder / "a").private.turns
    for name in ("a", COORDINATOR):
        fleet.kill(name)
        fleet.start(name)
        fleet.run_for(60)
    assert (fleet.progress.closed, read_client(fleet.folder / "a").private.turns) == before
    assert fleet.status().state == "idle"


def test_robots_that_join_late_are_learnt_at_higher_rates_again(idle_fleet):
    fleet = idle_fleet(names="a", rounds=10)
    first, last = (learning_rate(fleet.progress.settings, number) for number in (1, 11))
    fleet.start("b", "c", "d")
    fleet.run_until(lambda: fleet.client_status("d").included if len(fleet.status().clients) == 4 else False)
    fleet.run_until(lambda: fleet.progress.closed >= 12)
    assert learning_rate(read_settings(fleet.run_folder), 13) > (first + last) / 2 * 0.9
    fleet.run_until_idle()
    assert fleet.progress.closed > 10 + TURNS_FOR_NEW_DATA + 1


def test_small_additions_to_the_data_add_up_to_move_the_schedule():
    progress = Progress(run="", settings=run_settings(continuous=True, rounds=50), model=None, closed=999)
    starts = []
    for episodes in range(10_000, 10_200, 20):
        schedule = next_schedule(progress, [Client(name="a", episodes=episodes)])
        progress = replace(progress, scheduled_episodes=schedule.episodes)
        starts.append(schedule.start)
    assert starts == [0] * 6 + [951] + [0] * 3  # a round back from the end, at 1% of 50 rounds and more


def test_the_same_data_moves_the_model_only_so_far_however_often_it_is_edited():
    federation = run_settings(continuous=True, rounds=50).federation
    rates = [server_rate(federation, number) for number in range(1, 100_000)]
    assert 0 < sum(rates[50:]) < 50 * rates[49]


def test_new_data_reaches_a_robots_own_model_even_where_no_round_can_open(idle_fleet):
    fleet = idle_fleet(min_clients=4)
    fleet.kill("d")
    turns = read_client(fleet.folder / "a").private.turns
    fleet.observe("a", revision="new")
    fleet.run_for(120)
    assert read_client(fleet.folder / "a").private.turns == turns + 1
    assert fleet.status().reason == "3 of the 4 clients needed are present"


def test_a_robot_whose_updates_are_all_refused_lets_the_run_go_idle(idle_fleet):
    fleet = idle_fleet()
    fleet.learners["a"] = Diverging()
    fleet.observe("a", revision="new")
    fleet.run_for(2)
    fleet.run_until_idle()
    assert "diverged" in fleet.history()[-1].refused["a"] and not fleet.over


class Diverging:
    def take_turn(self, turn, private):
        return Trained(
            PersonalState({name: w * float("nan") for name, w in turn.global_weights.items()}), 1, 1.0
        )


@pytest.mark.parametrize("continuous", [False, True])
def test_a_robot_that_may_not_train_is_not_drawn_until_it_may(virtual_fleet, continuous):
    fleet = virtual_fleet(run_settings(continuous=continuous, rounds=20))
    fleet.observe("b", may_train=False)
    fleet.start(COORDINATOR, "a", "b")
    fleet.run_until(lambda: fleet.progress.closed == 3)
    assert (fleet.client_status("b").activity, fleet.client_status("b").included) == ("unavailable", 0)
    assert not fleet.messages(Chunk, COORDINATOR, "b")
    assert {report.activity for report in fleet.messages(Report, "b")} == {"unavailable"}
    fleet.observe("b", may_train=True)
    fleet.run_until(lambda: fleet.client_status("b").included)


def test_new_data_waits_for_its_robots_hours(idle_fleet):
    fleet = idle_fleet()
    before = fleet.progress.closed
    fleet.observe("a", may_train=False)
    fleet.observe("a", revision="new")
    fleet.run_for(300)
    assert (fleet.progress.closed, fleet.status().state) == (before, "waiting")
    assert "may not train now" in fleet.status().reason
    fleet.observe("a", may_train=True)
    fleet.run_for(3)
    fleet.run_until_idle()
    assert fleet.progress.closed == before + TURNS_FOR_NEW_DATA


def test_stop_ends_the_run_and_extend_makes_it_go_on(idle_fleet):
    fleet = idle_fleet()
    with pytest.raises(InputError, match="is continuous"):
        extend_run(fleet.run_folder, 5)
    stop_run(fleet.run_folder)
    fleet.finish()
    extend_run(fleet.run_folder, 5)
    fleet.start("e")
    fleet.run_until_idle()
    assert fleet.client_status("e").included >= TURNS_FOR_NEW_DATA


def test_only_a_continuous_run_is_told_when_a_robots_data_changes(virtual_fleet):
    fleet = virtual_fleet(run_settings(rounds=2))
    fleet.observe("a", revision="private")
    fleet.start(COORDINATOR, "a")
    fleet.finish()
    assert {report.revision for report in fleet.messages(Report)} == {""}


def test_status_pools_the_scores_that_robots_share(idle_fleet):
    fleet = idle_fleet()
    fleet.observe("a", health=Health(3600, 9, 10))
    fleet.observe("b", health=Health(0, 15, 30))
    fleet.observe("c", health=Health(0))
    fleet.run_for(40)
    status = fleet.status()
    a, b, c, d = status.clients
    assert (status.sr, a.sr, b.sr, b.held_out, c.sr) == (60, 90, 50, 30, None)
    fleet.kill("a")
    fleet.run_for(60)
    fleet.revoked.add("a")
    fleet.run_for(2)
    assert fleet.status().sr == 50
    assert a.seen_at - a.bundle_at == pytest.approx(3600, abs=1) and c.bundle_at and d.bundle_at is None


@pytest.mark.parametrize("seed", range(3))
def test_with_crashes_and_a_bad_link_the_run_goes_idle_and_its_folders_stop_growing(
    virtual_fleet, monkeypatch, seed
):
    monkeypatch.setattr(run_store, "_KEPT_RECORDS", 10)
    monkeypatch.setattr(store, "_LOG_BYTES", 2000)
    fleet = virtual_fleet(
        run_settings(seed, continuous=True, rounds=30, per_round=3, deadline_seconds=20), seed
    )
    fleet.loss = fleet.duplication = fleet.disorder = 0.05
    fleet.crash_rate = 0.002
    fleet.training_seconds = lambda *_: fleet.random.choice([1, 1, 1, 60])
    fleet.start(COORDINATOR, *NAMES)
    fleet.run_until(lambda: COORDINATOR in fleet.processes and fleet.progress.closed >= 25, 20_000)
    fleet.loss = fleet.duplication = fleet.disorder = fleet.crash_rate = 0
    fleet.run_for(15)
    fleet.run_until_idle()
    assert fleet.crashes and len(fleet.history()) == 10
    assert len(list((fleet.run_folder / "models").iterdir())) <= 13
    assert not list((fleet.run_folder / "spool").iterdir())
    assert all(sum(f.stat().st_size for f in (fleet.folder / name).glob("sent*")) < 5000 for name in NAMES)
    assert all(record.bytes_up < fleet.status().bytes_up / 5 for record in fleet.history())

"""Runs that ask more than version 1 can do, on the virtual clock."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
import pytest
import safetensors

from edge_client.federation.problems import problem_of
from edge_client.federation.store import read_client
from shared.errors import MissingError
from shared.protocol.capabilities import capabilities_with, format_of, needs_of
from shared.protocol.messages import Chunk, Invite, Message
from shared.settings.choices import changed, flatten
from shared.settings.schema import Settings
from tests.federation.standin import StandIn, run_settings
from tests.federation.virtual import COORDINATOR

# For each setting that version 1 does not have: a value, and what a robot then needs.
NEW_SETTINGS = {
    "federation.continuous": (True, ("continuous",)),
    "federation.schedule_start": (5, ("continuous",)),
    "agent": ("toy", ("agent:toy",)),
    "personal.warmup_rounds": (0, ("schedules",)),
    "federation.decay_rounds": (9, ("schedules",)),
    "federation.compress": (True, ("compress",)),
    "federation.aggregation": ("other", ()),
    "federation.decay_turns": (12, ()),
    "success_radius": (1, ()),
    "privacy.keyholders": (["0" * 64], ("secure",)),
    "privacy.min_senders": (4, ("secure",)),
    "privacy.clip_rms": (1, ("secure",)),
    "privacy.word_clip": (1, ("secure",)),
    "privacy.word_noise": (0, ("secure",)),
    "privacy.noise": (1, ("dp", "secure")),
}


def run_until_refusal(fleet, name):
    """As `join` does, the robot tells the coordinator why it ends."""
    with pytest.raises(MissingError) as caught:
        fleet.run_for(60)
    fleet.processes.pop(name).leave(problem_of(caught.value))
    fleet.run_for(2)
    return str(caught.value)


def test_every_new_setting_raises_the_stored_version():
    sample = Path(__file__).parents[1] / "samples/run-v1/run.sqlite"
    with closing(sqlite3.connect(f"{sample.as_uri()}?immutable=1", uri=True)) as database:
        (record,) = database.execute("SELECT record FROM run WHERE key = 'progress'").fetchone()
    first = json.loads(record)["settings"]
    old = {
        *first,
        *(f"{name}.{key}" for name, part in first.items() if isinstance(part, dict) for key in part),
    }
    later_in_version_1 = {"personal.place_memory", "training.central_rate_share"}
    assert flatten(Settings()).keys() - old - later_in_version_1 == NEW_SETTINGS.keys()
    assert (needs_of(Settings()), format_of(Settings())) == ((), 1)
    for key, (value, needs) in [*NEW_SETTINGS.items(), ("federation.download_bits", (6, ("bits:6",)))]:
        settings = changed(Settings(), {key: value})
        assert (needs_of(settings), format_of(settings)) == (needs, 2)


@pytest.mark.parametrize(("bits", "version"), [(4, 1), (5, 2)])
def test_only_a_run_that_needs_it_speaks_and_stores_version_2(virtual_fleet, bits, version):
    fleet = virtual_fleet(run_settings(rounds=1, upload_bits=bits))
    fleet.start(COORDINATOR, "a")
    fleet.finish()
    assert {message.protocol for message in fleet.messages(Message, COORDINATOR)} == {version}
    assert {message.protocol for message in fleet.messages(Message, "a")} == {1}
    with closing(sqlite3.connect(fleet.run_folder / "run.sqlite")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (version,)
    with safetensors.safe_open(fleet.folder / "a/state.safetensors", "numpy") as state:
        assert state.metadata()["version"] == str(version)


def test_a_robot_that_lacks_the_agent_refuses_by_name_and_takes_part_once_upgraded(virtual_fleet):
    fleet = virtual_fleet(msgspec.structs.replace(run_settings(rounds=1, min_clients=2), agent="toy"))
    fleet.capabilities["a"] = capabilities_with(["toy"])
    fleet.start(COORDINATOR, "a", "b")
    assert "lacks 'agent:toy'" in run_until_refusal(fleet, "b")
    status = fleet.client_status("b")
    assert status.activity == "incompatible" and "lacks 'agent:toy'" in status.reason
    assert fleet.status().reason == "1 of the 2 clients needed are present"
    assert not fleet.messages(Invite | Chunk, COORDINATOR)
    fleet.capabilities["b"] = fleet.capabilities["a"]
    fleet.start("b")
    fleet.finish()
    assert (fleet.history()[0].included, fleet.client_status("b").reason) == (("a", "b"), "")


def test_a_robot_downgraded_in_its_turn_does_not_hold_the_round_up(virtual_fleet):
    fleet = virtual_fleet(run_settings(rounds=1, min_clients=2, compress=True))
    fleet.training_seconds = lambda *_: 10
    fleet.start(COORDINATOR, "a", "b")
    fleet.run_until(lambda: fleet.progress.cohort)
    fleet.kill("b")
    fleet.capabilities["b"] = ()
    fleet.start("b")
    run_until_refusal(fleet, "b")
    fleet.run_for(15)
    assert "lacks 'compress'" in fleet.history()[0].refused["b"]


@pytest.mark.parametrize(
    ("known", "future", "name"),
    [
        (b'"upload_bits":4', b'"upload_bits":3', "settings.federation.upload_bits"),
        (b'"optimizer":"adam"', b'"optimizer":"muon"', "settings.training.optimizer"),
        (b'"options":{}', b'"options":{"depth":"x"}', "settings.options"),
        (b'"agent":"envdrop"', b'"agent":"later"', "agent:later"),
    ],
)
def test_a_setting_from_a_later_release_ends_in_a_refusal_by_name(virtual_fleet, known, future, name):
    fleet = virtual_fleet(run_settings(rounds=1, min_clients=2))
    fleet.tamper = lambda _, to, payload: payload.replace(known, future) if to == "b" else payload
    fleet.start(COORDINATOR, "a", "b")
    assert f"lacks '{name}'" in run_until_refusal(fleet, "b")
    fleet.run_for(15)
    assert name in fleet.client_status("b").reason and name in fleet.history()[0].refused["b"]


def test_the_coordinator_says_which_turn_is_the_last(virtual_fleet):
    fleet, turns = virtual_fleet(run_settings(rounds=2)), []
    fleet.learners["a"] = StandIn(lambda turn: turns.append((turn.round, turn.is_last)))
    fleet.tamper = lambda _, __, payload: payload.replace(b'"rounds":2', b'"rounds":1')
    fleet.start(COORDINATOR, "a")
    fleet.finish()
    assert turns == [(1, False), (2, False), (3, True)]


class Hoarding(StandIn):
    KEPT = {"site.names": np.arange(256, dtype=np.uint8), "site.views": np.array([0.1, 65504], np.float16)}  # noqa: RUF012

    def take_turn(self, turn, private):
        trained = super().take_turn(turn, private)
        trained.private.weights.update(self.KEPT | {"site.hashes": np.array([2**62])})
        return trained


@pytest.mark.filterwarnings("error")
def test_a_robot_keeps_tensors_of_other_types_as_they_are(virtual_fleet):
    fleet = virtual_fleet(run_settings(rounds=1))
    fleet.learners["a"] = Hoarding()
    fleet.start(COORDINATOR, "a")
    fleet.finish()
    for name, tensor in Hoarding.KEPT.items():
        np.testing.assert_array_equal(
            read_client(fleet.folder / "a").private.weights[name], tensor, strict=True
        )

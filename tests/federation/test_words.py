"""A layer with a row for each word leaves a robot only if its owner says so."""

import json

import numpy as np
import pytest

from coordinator.run import read_weights
from edge_client.federation.store import ClientStore
from shared.protocol.messages import Chunk
from tests.federation.secure.fleet import WEIGHTS
from tests.federation.standin import run_settings
from tests.federation.virtual import COORDINATOR

TABLE = "word_embedding.table"


def offered_layers(fleet, name):
    entries = map(json.loads, (fleet.folder / name / "sent.jsonl").read_text().splitlines())
    return [entry["layers"] for entry in entries if entry["event"] == "offered"]


@pytest.mark.parametrize("rule", ["clipped-mean", "trimmed-mean"])
@pytest.mark.parametrize("sharing", ["", "a"])
def test_only_robots_that_share_their_words_move_the_table(virtual_fleet, rule, sharing):
    fleet = virtual_fleet(run_settings(rounds=2, min_clients=3, aggregation=rule), weights=WEIGHTS)
    fleet.sharing_words = set(sharing)
    fleet.start(COORDINATOR, *"abc")
    fleet.run_until(lambda: fleet.progress.closed == 1)
    for name in "abc":
        stored = ClientStore(fleet.folder / name).load(fleet.progress.run)
        assert (
            (TABLE.encode() in stored.payload) == (TABLE in stored.residual_if_included) == (name in sharing)
        )
    fleet.finish()
    assert [record.included for record in fleet.history()] == [tuple("abc")] * 2
    assert np.any(read_weights(fleet.run_folder)[TABLE]) == bool(sharing)


def test_a_stored_update_with_words_is_not_sent_once_the_flag_is_gone(virtual_fleet):
    fleet = virtual_fleet(run_settings(rounds=1), weights=WEIGHTS)
    fleet.sharing_words = {"a"}
    fleet.start(COORDINATOR, "a")
    fleet.run_until((fleet.folder / "a/sent.jsonl").exists)
    fleet.kill("a")
    fleet.sharing_words = set()
    fleet.start("a")
    fleet.finish()
    assert ["word_embedding" in layers for layers in offered_layers(fleet, "a")] == [True, False]
    assert not any(TABLE.encode() in chunk.data for chunk in fleet.messages(Chunk, "a"))

"""A large model travels in larger chunks, but only where both the broker and the link bear them."""

import logging

import pytest

from coordinator.rounds import machine
from coordinator.run import create_run
from edge_client.federation import join
from shared.protocol.messages import Chunk
from shared.protocol.transfer import CHUNK_BYTES, Peer
from tests.brokers import Mosquitto
from tests.federation.reference import reference_run
from tests.federation.standin import first_weights, run_settings
from tests.federation.threads import Threads
from tests.shared.protocol.channel import Channel

NAMES = ["a", "b"]
WEIGHTS = first_weights(width=800)  # 2.6 MB each way
SETTINGS = run_settings(rounds=2, min_clients=len(NAMES), upload_bits=32, download_bits=32)


def note_sizes(monkeypatch, module, parser):
    parse, sizes = getattr(module, parser), []

    def noting(payload):
        if isinstance(message := parse(payload), Chunk):
            sizes.append(len(message.data))
        return message

    monkeypatch.setattr(module, parser, noting)
    return sizes


@pytest.mark.parametrize(
    ("limit", "chunks"), [("", 4), ("max_packet_size 131072", 1), ("message_size_limit 131072", 1)]
)
def test_chunks_are_joined_if_the_broker_takes_them_and_no_connection_breaks_to_find_out(
    tmp_path, monkeypatch, caplog, limit, chunks
):
    # Every link counts as quick, whatever the load on this machine.
    monkeypatch.setattr(Peer, "wants_joined", property(lambda self: self.may_join))
    up = note_sizes(monkeypatch, machine, "parse_from_client")
    down = note_sizes(monkeypatch, join, "parse_from_coordinator")
    with Mosquitto(tmp_path, limit) as broker, Threads(tmp_path, broker.url) as fleet:
        create_run(fleet.run, SETTINGS, WEIGHTS)
        for future in (fleet.serve(), *map(fleet.join, NAMES)):
            future.result(240)
    assert fleet.status().model_sha256 == reference_run(SETTINGS, WEIGHTS, NAMES).sha256
    assert max(up) == max(down) == chunks * CHUNK_BYTES
    assert not [each for each in caplog.records if each.levelno > logging.INFO and "link" in each.name]


def channel(**faults):
    made = Channel(**faults)
    made.peer.may_join = True
    return made


def test_a_quick_link_needs_a_third_of_the_messages_and_no_more_bytes():
    quick = channel()
    quick.fetch(100 * CHUNK_BYTES)
    assert len(quick.arrived) <= 34 and quick.overhead < 1.01


def test_a_slow_link_gets_no_joined_chunks():
    link = channel(rate=500_000)
    link.fetch(100 * CHUNK_BYTES)
    assert max(link.arrived) == CHUNK_BYTES


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "fault",
    [{"limit": 131_072}, {"limit": 131_072, "hangs_up": True}, {"loss": 0.05}, {"cut_every": 3e6}],
    ids=str,
)
def test_a_link_that_has_lost_a_chunk_gets_no_more_joined_ones(fault, seed):
    link = channel(seed=seed, **fault)
    link.fetch(100 * CHUNK_BYTES)
    link.arrived.clear()
    link.fetch(100 * CHUNK_BYTES)
    assert max(link.arrived) == CHUNK_BYTES and link.overhead < 1.3


def test_a_link_that_becomes_slow_goes_back_to_single_chunks():
    link = channel()
    link.fetch(50 * CHUNK_BYTES)
    link.rate = 50_000
    link.arrived.clear()
    link.fetch(50 * CHUNK_BYTES)
    assert sum(size > CHUNK_BYTES for size in link.arrived) <= 2 and link.overhead < 1.1

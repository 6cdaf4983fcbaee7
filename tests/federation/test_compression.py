import tracemalloc
import zlib

import numpy as np
import pytest

from edge_client.federation.store import read_client
from shared.protocol.codec import deflate, inflate, max_deflated_size
from shared.protocol.messages import Chunk, MalformedError
from tests.federation.reference import assert_same_private, reference_run
from tests.federation.standin import first_weights, run_settings
from tests.federation.virtual import COORDINATOR

NAMES = ("a", "b")


@pytest.mark.parametrize("size", [0, 1, 1000, 300_000])
def test_any_zlib_reads_a_stream_and_noise_stays_within_the_bound(size):
    noise = np.random.default_rng(0).bytes(size)
    assert zlib.decompress(deflate(noise)) == inflate(deflate(noise), size) == noise
    assert len(deflate(noise)) <= max_deflated_size(size)


def test_a_stream_is_never_inflated_beyond_its_limit():
    stream = zlib.compress(bytes(20_000_000))
    tracemalloc.start()
    with pytest.raises(MalformedError, match="more than the 1000 bytes"):
        inflate(stream, 1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000


@pytest.mark.parametrize(("up", "down"), [(5, 6), (4, 8), (32, 32)])
def test_compression_changes_the_bytes_sent_and_no_result(virtual_fleet, up, down):
    sent = {}
    for compress in (False, True):
        settings = run_settings(
            rounds=2, min_clients=2, upload_bits=up, download_bits=down, compress=compress
        )
        fleet, expected = virtual_fleet(settings), reference_run(settings, first_weights(), NAMES)
        fleet.start(COORDINATOR, *NAMES)
        fleet.finish()
        state = read_client(fleet.folder / "a")
        assert fleet.status().model_sha256 == state.model_sha256 == expected.sha256
        assert_same_private(state.private, expected.privates["a"])
        assert not list((fleet.run_folder / "spool").iterdir())
        sent[compress] = [sum(len(c.data) for c in fleet.messages(Chunk, by)) for by in ("a", COORDINATOR)]
    assert all(np.less(sent[True], sent[False]))


def test_a_restart_under_another_zlib_changes_no_result(virtual_fleet, monkeypatch):
    settings = run_settings(rounds=2, min_clients=2, compress=True)
    fleet = virtual_fleet(settings)
    fleet.start(COORDINATOR, *NAMES)
    fleet.run_until(lambda: fleet.progress.closed == 1)
    fleet.run_until(lambda: fleet.processes["a"].participant.activity == "fetching")
    fleet.kill(COORDINATOR)
    monkeypatch.setattr(zlib, "Z_RLE", zlib.Z_FIXED)
    fleet.start(COORDINATOR)
    fleet.finish()
    assert fleet.status().model_sha256 == reference_run(settings, first_weights(), NAMES).sha256


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (zlib.decompress, "cannot be inflated"),
        (lambda stream: stream[:-5], "not one whole zlib stream"),
        (lambda stream: stream + b"x", "not one whole zlib stream"),
        (lambda _: zlib.compress(bytes(500_000)), "inflates to more than"),
    ],
)
def test_a_bad_stream_is_refused_with_its_reason(virtual_fleet, damage, reason):
    fleet = virtual_fleet(run_settings(rounds=1, min_clients=2, compress=True))
    fleet.start(COORDINATOR, *NAMES)
    participant = fleet.processes["b"].participant
    offer = participant.offer
    participant.offer = lambda payload, *rest: offer(damage(payload), *rest)
    fleet.finish()
    assert reason in fleet.history()[0].refused["b"]

"""Whole transfers over links with limits, cuts, disorder and loss."""

from statistics import mean

import pytest

from tests.shared.protocol.channel import Channel

MB = 1_000_000
DISORDERS = {
    "slight jitter": {"delay": lambda rng: rng.uniform(0.01, 0.05)},
    "seconds of jitter": {"delay": lambda rng: rng.uniform(0, 8)},
    "two paths": {"delay": lambda rng: rng.choice([0.01, 0.5])},
    "a long tail": {"delay": lambda rng: rng.expovariate(5)},
    "swaps": {"shuffled": 2},
    "a shuffled window": {"shuffled": 16},
}
either_broker = pytest.mark.parametrize("hangs_up", [False, True])


@either_broker
@pytest.mark.parametrize(("limit", "chunk"), [(40_000, 30_000), (8_000, 7_500), (4_000, 3_750)])
def test_chunks_shrink_to_a_limit_within_seconds_and_the_next_blob_starts_there(limit, chunk, hangs_up):
    channel = Channel(limit=limit, hangs_up=hangs_up)
    first, second = channel.fetch(MB // 2), channel.fetch(MB // 2)
    assert max(channel.arrived) == chunk
    assert first < 8 and second < first / 2


@either_broker
def test_a_hard_limit_is_tried_ever_more_rarely_and_chunks_grow_back_once_it_is_lifted(hangs_up):
    channel = Channel(limit=8_000, hangs_up=hangs_up)
    channel.fetch(MB // 4)
    channel.sent = channel.needed = channel.breaks = 0
    for _ in range(60):
        channel.now += 60
        channel.fetch(MB // 4)
    assert channel.overhead < 1.06 and channel.breaks <= 8
    channel.limit, channel.now = MB, channel.now + 900
    channel.fetch(3 * MB)
    assert channel.arrived[-10:].count(120_000) >= 9


@pytest.mark.parametrize("cut_every", [100_000, 20_000, 5_000])
def test_a_link_that_is_cut_before_a_chunk_is_through_still_delivers_with_each_connection(cut_every):
    channel = Channel(cut_every=cut_every)
    channel.fetch(MB)
    assert channel.breaks < 3 * MB / cut_every


@pytest.mark.parametrize("disorder", DISORDERS)
@pytest.mark.parametrize("sizes", [[450_000] * 10, [5 * MB]])
def test_disorder_costs_at_most_1_3_times_the_bytes(disorder, sizes):
    channels = [Channel(seed, **DISORDERS[disorder]) for seed in range(5)]
    for channel in channels:
        for size in sizes:
            channel.fetch(size)
    assert max(channel.overhead for channel in channels) < 1.3


@pytest.mark.parametrize("loss", [0.02, 0.1, 0.3])
def test_loss_costs_little_more_than_what_was_lost_and_leaves_chunks_whole(loss):
    channels = [Channel(seed, loss=loss) for seed in range(10)]
    for channel in channels:
        channel.fetch(5 * MB)
    assert mean(channel.overhead for channel in channels) < 1.05 / (1 - loss)
    assert sum(size for each in channels for size in each.arrived if size > 100_000) > 0.7 * 50 * MB


def test_a_slow_link_carries_next_to_nothing_spare():
    channel = Channel(rate=12_000)
    channel.fetch(2 * MB)
    assert channel.overhead < 1.02

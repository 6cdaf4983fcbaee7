"""What a run must give: a plain loop with no messages, chunks, files or restarts."""

import hashlib
from typing import NamedTuple

import numpy as np

from coordinator.aggregation.aggregator import server_step
from coordinator.aggregation.momentum import agreement_of
from coordinator.aggregation.rules.mean import LayerMeans
from coordinator.rounds.cohort import draw
from edge_client.turn import PersonalState, Turn
from shared.protocol.codec import decode, encode
from shared.weights import layer_of
from tests.federation.standin import StandIn


class Expected(NamedTuple):
    sha256: str
    privates: dict


def reference_run(settings, weights, names, left_out=()):
    """`left_out` holds the (round, name) of each update that is made but not included."""
    federation, learner = settings.federation, StandIn()
    master, velocity = {name: tensor.copy() for name, tensor in weights.items()}, {}
    privates, residuals = dict.fromkeys(names, PersonalState()), {name: {} for name in names}
    for number in range(1, federation.rounds + 1):
        shared, means = decode(encode(master, federation.download_bits)), LayerMeans(federation)
        for name in draw(settings, number, names):
            trained = learner.take_turn(Turn(settings, name, number, shared), privates[name])
            own = privates[name] = trained.private
            carried = residuals[name] = {
                k: r for k, r in residuals[name].items() if layer_of(k) not in own.personal
            }
            delta = {
                key: own.weights[key] - shared[key] + carried.get(key, np.float32(0))
                for key in shared
                if layer_of(key) not in own.personal
            }
            if (number, name) not in left_out:
                sent = decode(encode(delta, federation.upload_bits))
                residuals[name] = {key: delta[key] - sent[key] for key in delta}
                means.add(sent, trained.episodes)
        delta = means.take()
        agreement = agreement_of(delta, means.squares(), federation.per_round)
        server_step(master, velocity, delta, federation, number, agreement=agreement)
    snapshot = encode(master, federation.download_bits)
    for name in names:
        last = Turn(settings, name, federation.rounds + 1, decode(snapshot), is_last=True)
        privates[name] = learner.take_turn(last, privates[name]).private
    return Expected(hashlib.sha256(snapshot).hexdigest(), privates)


def assert_same_private(found, expected):
    assert (found.mixing, found.personal, found.turns) == (expected.mixing, expected.personal, expected.turns)
    for group in ("weights", "fusion", "moments"):
        ours, theirs = getattr(found, group), getattr(expected, group)
        assert ours.keys() == theirs.keys()
        assert all(np.array_equal(ours[name], theirs[name]) for name in ours)

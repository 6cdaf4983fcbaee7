"""EnvDrop without back-translation: one learner with everyone's data.

Its rounds are slices of one long series of epochs. Together they hold as many episodes as the federated
methods train on, last turns included. Its own model is the global one plus a place memory of every house.
"""

from dataclasses import replace

import numpy as np

from edge_client.methods.start import Situation, Start
from shared.seeds import stable_hash

POOLED = True
SETTINGS = {  # The coordinator passes the model on unchanged.
    "federation.server_rate": 1.0,
    "federation.final_server_share": 1.0,
    "federation.server_momentum": 0.0,
    "federation.upload_bits": 32,
    "federation.download_bits": 32,
    "federation.max_delta_rms": 1e6,
}


def start(now: Situation) -> Start:
    course, federation = now.course, now.turn.settings.federation
    count = len(course.lessons)
    share = min(1, federation.per_round / len(course.world.houses)) + 1 / federation.rounds
    first, last = (round(count * share * rounds) for rounds in (now.turn.round - 1, now.turn.round))
    places = np.arange(first, first if now.turn.is_last else max(last, first + 1))
    orders = {
        epoch: np.random.default_rng(stable_hash(course.settings.seed, "epoch", epoch)).permutation(count)
        for epoch in set((places // count).tolist())
    }
    lessons = [course.lessons[orders[place // count][place % count]] for place in places.tolist()]
    rate_share = course.settings.training.central_rate_share
    return Start(now.shared, replace(course, lessons=lessons), personal=frozenset(), rate_share=rate_share)

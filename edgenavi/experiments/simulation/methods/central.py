"""Central training, in which one learner has all the houses' data.

Its rounds are slices of one long series of epochs. Together they hold as many episodes as the federated
methods train on, last turns included. Its own model is the global one plus private layers for all houses.
"""

import numpy as np

from edge_client.methods.interface import ClientContext, LocalInit
from shared.seeds import stable_hash

POOLED = True
SETTINGS = {  # The coordinator passes the model on unchanged.
    "federation.aggregation": "mean",
    "federation.server_rate": 1.0,
    "federation.final_server_share": 1.0,
    "federation.server_momentum": 0.0,
    "federation.upload_bits": 32,
    "federation.download_bits": 32,
    "federation.max_delta_rms": 1e6,
}


def start(context: ClientContext) -> LocalInit:
    dataset, settings = context.dataset, context.turn.settings
    federation = settings.federation
    count = len(dataset.examples)
    share = min(1, federation.per_round / len(dataset.houses)) + 1 / federation.rounds
    first, last = (round(count * share * rounds) for rounds in (context.turn.round - 1, context.turn.round))
    places = np.arange(first, first if context.turn.is_last else max(last, first + 1))
    orders = {
        epoch: np.random.default_rng(stable_hash(settings.seed, "epoch", epoch)).permutation(count)
        for epoch in set((places // count).tolist())
    }
    examples = [dataset.examples[orders[place // count][place % count]] for place in places.tolist()]
    rate_share = settings.training.central_rate_share
    return LocalInit(context.shared, examples, personal=frozenset(), rate_share=rate_share)

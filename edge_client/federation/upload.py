"""Builds the update that leaves a robot. `shared_delta` alone decides which layers are in it."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from edge_client.turn import PersonalState
from shared.protocol.codec import Encoded, encode
from shared.settings.schema import Bits
from shared.weights import Weights, layer_of


class Upload(NamedTuple):
    payload: bytes
    residual_if_included: Weights  # what quantization lost, to be added to the next upload
    residual_otherwise: Weights  # what is added instead, if the round leaves this upload out


def shared_delta(private: PersonalState, global_weights: Weights, pinned: Collection[str]) -> Weights:
    """Returns the robot's weights minus the global ones, for layers that are neither personal nor pinned.

    A pinned layer is left out even if the learner does not list it as personal.
    """
    withheld = {*private.personal, *pinned}
    shared = [name for name in global_weights if layer_of(name) not in withheld]
    return {name: np.asarray(private.weights[name] - global_weights[name], np.float32) for name in shared}


def build_upload(
    private: PersonalState, global_weights: Weights, residual: Weights, pinned: Collection[str], bits: Bits
) -> Upload:
    """Returns the shared delta plus the carried residual, quantized to `bits`.

    A withheld layer loses its residual, which would otherwise be sent once the layer is shared again.
    """
    delta = shared_delta(private, global_weights, pinned)
    carried = {name: residual[name] for name in delta if name in residual}
    for name, error in carried.items():
        delta[name] += error
    payload = encode(delta, bits)
    if bits == 32:
        return Upload(payload, {}, carried)
    for name, sent in Encoded(payload).items():
        delta[name] -= sent
    return Upload(payload, delta, carried)

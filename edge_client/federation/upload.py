"""Builds the update that leaves a robot. `shared_delta` alone decides which layers are in it."""

import math
import secrets
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from edge_client.turn import PersonalState
from shared.privacy.keyholder_file import KeyHolderFile
from shared.privacy.seals import SEED_BYTES, Contents, seal
from shared.privacy.terms import Integers, Terms, bounds_of, layer_mask, tensor_order
from shared.protocol.codec import Encoded, Shapes, encode
from shared.protocol.messages import Seal
from shared.settings.schema import Bits, Settings
from shared.weights import WORD_LAYER, Weights, layer_of

_SHORT_OF_ONE = 1 - 1e-9  # This factor keeps a norm within its bound although floats round.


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


def clipped_integers(delta: Weights, shapes: Shapes, settings: Settings, terms: Terms) -> Integers:
    """Returns the delta of a secure run, clipped to the run's bounds, as one vector of integers.

    Layers that the robot keeps are zeros, so all updates look alike. Rounding is towards zero, which can only
    shrink a norm, so the bounds hold for what is really summed.
    """
    parts = []
    for name in tensor_order(shapes):
        values = delta[name].astype(np.float64) if name in delta else np.zeros(shapes[name])
        if layer_of(name) == WORD_LAYER and settings.privacy.word_noise:
            rows, limit = np.sqrt(np.square(values).sum(-1, keepdims=True)), settings.privacy.word_clip
            values *= _SHORT_OF_ONE * limit / np.maximum(rows, limit)
        parts.append(values.ravel())
    norm, peak = bounds_of(settings, terms.size)
    whole = np.concatenate(parts)
    whole *= _SHORT_OF_ONE * norm / max(math.sqrt(np.square(whole).sum()), norm)
    integers: Integers = np.trunc(whole.clip(-peak, peak) / terms.step).astype(terms.dtype)
    return integers


def mask(
    integers: Integers, shared: Collection[str], terms: Terms, admissions: Sequence[KeyHolderFile]
) -> tuple[bytes, tuple[Seal, ...]]:
    """Returns the integers with a mask added for each key holder, and the sealed seed of each mask."""
    masked, seals = integers.copy(), []
    for admission in admissions:
        assert admission.signing_key
        seed = secrets.token_bytes(SEED_BYTES)
        for layer, place in terms.slices().items():
            masked[place] += layer_mask(seed, layer, terms)
        seals.append(seal(Contents(seed, shared), terms, admission.key, admission.signing_key))
    return masked.tobytes(), tuple(seals)

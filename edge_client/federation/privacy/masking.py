"""Clips and masks a robot's update in a secure run."""

import math
import secrets
from collections.abc import Collection, Sequence

import numpy as np

from shared.privacy.accounting import LEAST_NOISE
from shared.privacy.keyholder_file import KeyHolderFile
from shared.privacy.masks import Integers, layer_mask
from shared.privacy.seals import SEED_BYTES, Contents, seal
from shared.privacy.terms import WORD_LAYER, Terms, bounds_of, tensor_order
from shared.protocol.codec import Shapes
from shared.protocol.messages import Seal
from shared.settings.schema import Settings
from shared.weights import Weights, layer_of

_SHORT_OF_ONE = 1 - 1e-9  # This factor keeps a norm within its bound although floats round.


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
    if terms.protection.noise >= LEAST_NOISE:
        # Which layers a robot shares depends on its data, and no noise covers the counts of senders, so it
        # claims them all. With less noise the counts must be true, to hold back a layer that few share.
        shared = [layer.name for layer in terms.layers]
    masked, seals = integers.copy(), []
    for admission in admissions:
        assert admission.signing_key
        seed = secrets.token_bytes(SEED_BYTES)
        for layer, place in terms.places().items():
            masked[place] += layer_mask(seed, layer, terms)
        seals.append(seal(Contents(seed, shared), terms, admission.key, admission.signing_key))
    return masked.tobytes(), tuple(seals)

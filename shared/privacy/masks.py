"""Masks and noise, as integers that wrap around. Neither depends on the run's seed, which is public."""

import secrets
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.privacy.terms import Layer, Terms

Integers = NDArray[np.signedinteger[Any]]


def layer_mask(seed: bytes, layer: Layer, terms: Terms) -> Integers:
    """Returns a layer's mask, from AES-256 in counter mode. Each layer has its own key from the seed."""
    # These are imported late, because a coordinator makes no masks and can save their memory.
    from cryptography.hazmat.primitives import ciphers, hashes
    from cryptography.hazmat.primitives.kdf.hkdf import HKDF

    key = HKDF(hashes.SHA256(), 32, None, layer.name.encode()).derive(seed)
    stream = ciphers.Cipher(ciphers.algorithms.AES256(key), ciphers.modes.CTR(bytes(16))).encryptor()
    return np.frombuffer(stream.update(bytes(layer.size * terms.bits // 8)), terms.dtype)


def layer_noise(layer: Layer, terms: Terms) -> Integers:
    """Returns rounded Gaussian noise for a layer, drawn from the system's randomness.

    Added to a sum of integers, it gives the Gaussian mechanism's output, rounded. That mechanism's guarantee
    therefore holds, and no low bits of a float are left to give the sum away. The noise must also be able
    to take every integer, so each draw has 128 bits, and both tails come from draws near zero, where floats
    are dense.
    """
    if not layer.sigma:
        return np.zeros(layer.size, terms.dtype)
    from scipy.special import ndtri

    draws = np.frombuffer(secrets.token_bytes(16 * layer.size), [("low", "<u8"), ("high", "<i8")])
    uniform = (draws["high"] + (draws["low"] + 0.5) / 2.0**64) / 2.0**64  # between -1/2 and 1/2
    normal = np.copysign(ndtri(np.abs(uniform)), uniform)
    noise: Integers = np.rint(layer.sigma * normal).astype(np.int64).astype(terms.dtype)
    return noise

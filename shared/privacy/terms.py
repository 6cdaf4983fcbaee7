"""The terms of one secure sum, and the masks and noise that follow from them.

Each robot works out the terms for itself and signs them, and a key holder sums only robots that signed the
same. So a coordinator that tells robots different things (a model, a learning rate, a scale) gets no sum, and
it cannot ask for less noise than the robots were told.

Masks and noise are integers that wrap around. Neither depends on the run's seed, which is public.
"""

import hashlib
import math
import secrets
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from shared.protocol.codec import Shapes
from shared.protocol.messages import RunId, Sha256, Whole
from shared.settings.choices import flatten
from shared.settings.schema import Senders, Settings
from shared.weights import WORD_LAYER, layer_of

_MAX_VALUE_OVER_CLIP = 32  # No value of a delta may exceed this many times `privacy.clip_rms`.
_NOISE_SIGMAS = 8  # A sum has room for this many standard deviations of noise.
_MIN_STEPS_PER_CLIP = 8  # 16 bits are enough if `privacy.clip_rms` is at least this many integer steps.
# No robot's masked turn depends on these. Every other setting is signed, and so is any that is added.
_UNSIGNED = (
    "federation.min_clients",
    "federation.quorum",
    "federation.deadline_seconds",
    "federation.decay_turns",
    "federation.aggregation",
    "federation.server_rate",
    "federation.final_server_share",
    "federation.server_momentum",
    "federation.limit_momentum",
    "federation.upload_bits",
    "federation.download_bits",
    "federation.compress",
    "federation.max_episodes",
    "federation.max_delta_rms",
)
Integers = NDArray[np.signedinteger[Any]]


class Protection(Struct, frozen=True, kw_only=True):
    """The privacy settings for which a key holder sets a minimum. For each of them, more is safer."""

    min_senders: Senders
    word_noise: Annotated[float, Meta(ge=0)]
    noise: Annotated[float, Meta(ge=0)]

    @classmethod
    def of(cls, settings: Settings) -> "Protection":
        return msgspec.convert(settings.privacy, cls, from_attributes=True)

    def shortfall(self, floor: "Protection") -> str:
        """Returns in words which settings are below the floor, or an empty string if none is."""
        return ", ".join(
            f"privacy.{name} is {value:g}, not {getattr(floor, name):g} or more"
            for name, value in msgspec.structs.asdict(self).items()
            if value < getattr(floor, name)
        )


class Layer(Struct, frozen=True):
    name: str
    size: Annotated[int, Meta(ge=1, le=2**31)]
    sigma: Annotated[float, Meta(ge=0, le=2**31)]  # of the noise that each party adds, in integer steps


class Terms(Struct, frozen=True, kw_only=True):
    """Everything that the parties to one secure sum must agree on."""

    run: RunId
    round: Whole
    model_sha256: Sha256
    settings_sha256: Sha256
    protection: Protection
    bits: Literal[16, 32]  # integers wrap at this width
    step: float  # what the integer 1 stands for
    layers: tuple[Layer, ...]  # in order of name, which is their order in a masked update

    @property
    def dtype(self) -> str:
        return f"<i{self.bits // 8}"

    @property
    def size(self) -> int:
        return sum(layer.size for layer in self.layers)

    def slices(self) -> dict[Layer, slice]:
        """Returns the slice of a masked update that each layer takes."""
        places, start = {}, 0
        for layer in self.layers:
            places[layer], start = slice(start, start + layer.size), start + layer.size
        return places

    def digest(self) -> bytes:
        return hashlib.sha256(b"edgenavi secure sum 1" + msgspec.json.encode(self)).digest()


class Bounds(NamedTuple):
    """The limits on a robot's delta: its norm, and the magnitude of any one value."""

    norm: float
    peak: float


def bounds_of(settings: Settings, size: int) -> Bounds:
    rms = settings.privacy.clip_rms
    return Bounds(rms * math.sqrt(size), rms * _MAX_VALUE_OVER_CLIP)


def noise_adders(settings: Settings) -> int:
    """Returns how many parties add the whole noise. With one key holder, the coordinator is the second."""
    return max(2, len(settings.privacy.keyholders))


def terms_of(settings: Settings, run: str, round_number: int, model_sha256: str, shapes: Shapes) -> Terms:
    """Returns the terms of a round's sum.

    The integer step leaves room for a whole cohort's largest values and all the noise, so a sum does not wrap
    around. Only operations that IEEE 754 rounds exactly are used, as every machine must get the same bits.
    """
    privacy, adders = settings.privacy, noise_adders(settings)
    sizes: dict[str, int] = {}
    for name in tensor_order(shapes):
        sizes[layer_of(name)] = sizes.get(layer_of(name), 0) + math.prod(shapes[name])
    norm, peak = bounds_of(settings, sum(sizes.values()))
    sigma = privacy.noise * norm
    word_sigma = max(sigma, privacy.word_noise * privacy.word_clip)
    largest_sum = settings.federation.per_round * peak + _NOISE_SIGMAS * math.sqrt(adders) * word_sigma
    bits: Literal[16, 32] = 16 if largest_sum / 2**15 <= privacy.clip_rms / _MIN_STEPS_PER_CLIP else 32
    step = largest_sum / (2 ** (bits - 1) - 1 - adders)  # Rounding moves each party's noise by under 1.
    return Terms(
        run=run,
        round=round_number,
        model_sha256=model_sha256,
        settings_sha256=_settings_sha256(settings),
        protection=Protection.of(settings),
        bits=bits,
        step=step,
        layers=tuple(
            Layer(name, size, (word_sigma if name == WORD_LAYER else sigma) / step)
            for name, size in sizes.items()
        ),
    )


def tensor_order(shapes: Shapes) -> list[str]:
    return sorted(shapes, key=lambda name: (layer_of(name), name))


def _settings_sha256(settings: Settings) -> str:
    """Returns a hash of every setting that steers a robot's turn."""
    steering = {key: value for key, value in flatten(settings).items() if key not in _UNSIGNED}
    return hashlib.sha256(msgspec.json.encode(steering, order="sorted")).hexdigest()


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

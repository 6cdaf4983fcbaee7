"""Seals a mask's seed for a key holder, with HPKE (RFC 9180) and an Ed25519 signature, and unseals it."""

from collections.abc import Collection
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from shared.privacy.terms import Terms
from shared.protocol.messages import MalformedError, Seal

SEED_BYTES = 32
_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)


class Contents(NamedTuple):
    seed: bytes
    layers: Collection[str]  # those that the robot shares. It masks zeros for the others.


def seal(contents: Contents, terms: Terms, keyholder: str, signing_key: bytes) -> Seal:
    """Returns a seal that only this key holder can open. Its length does not show which layers are shared."""
    robot = robot_key(signing_key)
    plain = contents.seed + bytes(layer.name in contents.layers for layer in terms.layers)
    context = terms.digest() + robot
    box = _SUITE.encrypt(plain, X25519PublicKey.from_public_bytes(bytes.fromhex(keyholder)), context)
    return Seal(robot, box, Ed25519PrivateKey.from_private_bytes(signing_key).sign(context + box))


def unseal(sealed: Seal, terms: Terms, private_key: bytes) -> Contents:
    context = terms.digest() + sealed.robot
    try:
        Ed25519PublicKey.from_public_bytes(sealed.robot).verify(sealed.signature, context + sealed.box)
        plain = _SUITE.decrypt(sealed.box, X25519PrivateKey.from_private_bytes(private_key), context)
    except (InvalidSignature, InvalidTag, ValueError):
        raise MalformedError("its seed was not sealed for this round, model and settings") from None
    if len(plain) != SEED_BYTES + len(terms.layers):
        raise MalformedError("its seal holds no seed")
    flags = zip(terms.layers, plain[SEED_BYTES:], strict=True)
    return Contents(plain[:SEED_BYTES], [layer.name for layer, is_shared in flags if is_shared])


def robot_key(signing_key: bytes) -> bytes:
    return Ed25519PrivateKey.from_private_bytes(signing_key).public_key().public_bytes_raw()


def keyholder_key(private_key: bytes) -> str:
    return X25519PrivateKey.from_private_bytes(private_key).public_key().public_bytes_raw().hex()

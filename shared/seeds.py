"""Randomness that is the same in every process and on every machine."""

import hashlib
import json


def stable_hash(*parts: str | int) -> int:
    """Returns 63 bits that depend on the parts alone, for seeds and for holding data out."""
    digest = hashlib.blake2b(json.dumps(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "big") >> 1

"""The reader's inputs and outputs, alike for training and for robots.

Stored models depend on every column.
"""

import zlib
from collections.abc import Hashable, Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from edge_client.agents.planner.reader import encoder
from shared.weights import Floats

MOST_TOKENS = 128  # that are read
_HASH_WIDTH, _FLAGS, _ORDER_WIDTH = 96, 6, 16
INPUT_WIDTH = encoder.WIDTH + _HASH_WIDTH + _FLAGS

Intent = IntEnum("Intent", "go stop none", start=0)
Caveat = IntEnum(
    "Caveat", "none condition time language", start=0
)  # why a request cannot simply be carried out
Tag = IntEnum("Tag", "outside begins continues", start=0)
# `inside` and `near` tell a place apart: "the desk in the office". The first three are a stop's actions.
Role = IntEnum("Role", "visit pick drop passed avoided inside near mentioned", start=0)
Quantity = IntEnum("Quantity", "one every nearest", start=0)
STOP_ROLES = (Role.visit, Role.pick, Role.drop)


def _columns(*widths: int) -> list[slice]:
    ends = np.cumsum([0, *widths]).tolist()
    return [slice(start, end) for start, end in pairwise(ends)]


# A token's outputs. A place's are the mean over the tokens of all its mentions.
PLACE_TAG, DIRECTIONS_TAG, IS_NEW_VISIT, ROLE, QUANTITY, RETURNS, _RANK, _BEFORE, _AFTER = _columns(
    len(Tag), len(Tag), 2, len(Role), len(Quantity), 2, 1, _ORDER_WIDTH, _ORDER_WIDTH
)
INTENT, CAVEAT, IS_ROUTE = _columns(len(Intent), len(Caveat), 2)  # a sentence's outputs
TOKEN_OUTPUTS, SENTENCE_OUTPUTS = _AFTER.stop, IS_ROUTE.stop


class Token(NamedTuple):
    """One word as the reader sees it, or one mention of a known name."""

    text: str
    place: Hashable | None = None  # of a mention: the same for all mentions of one place
    is_in_a_name: bool = False  # of a word: some name of the site has it

    @classmethod
    def mention(cls, place: Hashable, is_plural: bool) -> "Token":
        return cls("areas" if is_plural else "area", place)


class Sentence(NamedTuple):
    vectors: Any  # [tokens, INPUT_WIDTH]
    same: Any  # [tokens, tokens]: each row averages over the other mentions of its token's place


def encode(tokens: Sequence[Token], encode_words: encoder.Encoder) -> Sentence:
    numbers: dict[Hashable, int] = {}
    places = np.array([-1 if t.place is None else numbers.setdefault(t.place, len(numbers)) for t in tokens])
    same = (places[:, None] == places) & (places >= 0) & ~np.eye(len(tokens), dtype=bool)
    flags = [
        places >= 0,
        np.tril(same).any(1),
        np.triu(same).any(1),
        [token.is_in_a_name for token in tokens],
        [token.text[0].isdecimal() for token in tokens],
        [len(token.text) == 1 for token in tokens],
    ]
    texts = [token.text for token in tokens]
    vectors = np.hstack(
        [encode_words(texts), list(map(_hashed, texts)), 4 * np.array(flags).T], dtype=np.float32
    )
    return Sentence(vectors, (same / np.maximum(same.sum(1, keepdims=True), 1)).astype(np.float32))


def precedence(places: Any) -> Any:
    """Returns [..., places, places] logits that the row's place is reached before the column's.

    It takes numpy's arrays or torch's, whose last axis has the places' outputs.
    """
    before = places[..., _BEFORE] @ places[..., _AFTER].swapaxes(-1, -2) / 4 - places[..., _RANK]
    return before - before.swapaxes(-1, -2)


@lru_cache(maxsize=2**14)
def _hashed(word: str) -> Floats:
    """Returns fixed random signs for a word.

    They tell apart words of scripts that the encoder hardly knows.
    """
    data = word.encode(errors="replace")
    bits = np.array([zlib.crc32(bytes([salt]) + data * salt) for salt in (1, 2, 3)], "<u4").view(np.uint8)
    return np.unpackbits(bits).astype(np.float32) - 0.5

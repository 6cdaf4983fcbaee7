"""The coordinator's request to a key holder, and the response. Each is a frame, transferred as a blob."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from shared.privacy.terms import Terms
from shared.protocol.messages import Seal, parse_header, split_frame

MAX_REQUEST_BYTES = 2**26  # the seals of over 200,000 robots


class Request(Struct, frozen=True, kw_only=True):
    """A request for the sum of the masks whose seeds are in `seals`.

    A trial is checked in the same way but gets no masks, so it does not use up the round's one sum.
    """

    terms: Terms
    seals: tuple[Seal, ...]
    is_trial: bool = False


class Response(Struct, frozen=True, kw_only=True):
    """The header of a key holder's response. If it gives a sum, the masks follow, laid out like an update.

    They are the sum of the robots' masks minus noise, or zeros for a layer that too few robots sent.
    """

    refusal: Annotated[str, Meta(max_length=300)] = ""
    is_spent: bool = False  # the refusal is that this round has had its sum
    rejected: dict[int, Annotated[str, Meta(max_length=100)]] = {}  # the reason, by index among the seals
    senders: dict[str, Annotated[int, Meta(ge=1, le=2**31)]] = {}  # by layer, if it has enough senders


_REQUEST, _RESPONSE = msgspec.json.Decoder(Request), msgspec.json.Decoder(Response)


def parse_request(blob: bytes) -> Request:
    return parse_header(_REQUEST, blob)


def parse_response(blob: bytes) -> tuple[Response, memoryview]:
    line, masks = split_frame(blob, MAX_REQUEST_BYTES)
    return parse_header(_RESPONSE, line), masks

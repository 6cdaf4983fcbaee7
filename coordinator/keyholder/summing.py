"""A key holder's rules: whose masks it sums, and what it gives out. Nothing here does I/O."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from shared.privacy.masks import layer_mask, layer_noise
from shared.privacy.requests import Request, Response, encode_response
from shared.privacy.seals import Contents, unseal
from shared.privacy.terms import Protection, Terms
from shared.protocol.framing import MalformedError


def examine(
    request: Request, private_key: bytes, admitted: Collection[bytes], floor: Protection
) -> list[Contents] | Response:
    """What the seals hold, or else the objection."""
    if shortfall := request.terms.protection.shortfall(floor):
        return Response(refusal=shortfall)
    opened: dict[bytes, Contents] = {}
    rejected = {}
    for place, sealed in enumerate(request.seals):
        if sealed.robot not in admitted:
            rejected[place] = "it is not admitted"
        elif sealed.robot in opened:
            rejected[place] = "another robot has the same admission"
        else:
            try:
                opened[sealed.robot] = unseal(sealed, request.terms, private_key)
            except MalformedError as error:
                rejected[place] = str(error)
    if rejected:
        return Response(rejected=rejected)
    if len(opened) < request.terms.protection.min_senders:
        return Response(refusal=f"{len(opened)} robots are too few")
    return list(opened.values())


def sum_masks(robots: Sequence[Contents], terms: Terms) -> bytes:
    """The response. Noise is taken off the masks, so whoever takes these off the sum is left with it."""
    counts = Counter(layer for robot in robots for layer in robot.layers)
    senders = {layer: count for layer, count in counts.items() if count >= terms.protection.min_senders}
    masks = np.zeros(terms.size, terms.dtype)
    for layer, place in terms.places().items():
        if layer.name in senders:
            for robot in robots:
                masks[place] += layer_mask(robot.seed, layer, terms)
            masks[place] -= layer_noise(layer, terms)
    # In the order of the terms: the counter's own would show which layers the first robot shares.
    return encode_response(Response(senders=dict(sorted(senders.items()))), masks.tobytes())

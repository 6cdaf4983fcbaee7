"""A key holder's rules: whose masks it sums, and what it gives out. Nothing here does I/O."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from shared.privacy.masks import layer_mask, layer_noise
from shared.privacy.requests import Request, Response, encode_response
from shared.privacy.seals import Contents, unseal
from shared.privacy.terms import Protection, Terms
from shared.protocol.framing import MalformedError


def check_request(
    request: Request, private_key: bytes, admitted: Collection[bytes], floor: Protection
) -> list[Contents] | Response:
    """Returns the contents of the request's seals, or else a response that turns it down."""
    if shortfall := request.terms.protection.shortfall(floor):
        return Response(refusal=shortfall)
    opened: dict[bytes, Contents] = {}
    rejected = {}
    for index, sealed in enumerate(request.seals):
        if sealed.robot not in admitted:
            rejected[index] = "it is not admitted"
        elif sealed.robot in opened:
            rejected[index] = "another robot has the same admission"
        else:
            try:
                opened[sealed.robot] = unseal(sealed, request.terms, private_key)
            except MalformedError as error:
                rejected[index] = str(error)
    if rejected:
        return Response(rejected=rejected)
    if len(opened) < request.terms.protection.min_senders:
        return Response(refusal=f"{len(opened)} robots are too few")
    return list(opened.values())


def sum_masks(robots: Sequence[Contents], terms: Terms) -> bytes:
    """Returns the encoded response, with the sum of the robots' masks minus noise.

    The coordinator subtracts that from the sum of the masked updates, which leaves their sum plus the noise.
    """
    counts = Counter(layer for robot in robots for layer in robot.layers)
    senders = {layer: count for layer, count in counts.items() if count >= terms.protection.min_senders}
    masks = np.zeros(terms.size, terms.dtype)
    for layer, place in terms.slices().items():
        if layer.name in senders:
            for robot in robots:
                masks[place] += layer_mask(robot.seed, layer, terms)
            masks[place] -= layer_noise(layer, terms)
    # The layers are sorted, since the counter's order would show which ones the first robot shares.
    return encode_response(Response(senders=dict(sorted(senders.items()))), masks.tobytes())

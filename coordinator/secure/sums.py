"""Works out the mean delta from masked updates and the key holders' responses.

Every robot weighs the same and clips its own delta. That is the tightest cap on weight, and it lets the
episode count stay on the robot. No rule can look at a single update here.
"""

import logging
import math
from collections.abc import Iterable, Sequence

import numpy as np

from coordinator.aggregation.aggregator import Aggregator, NextModel
from coordinator.records import Progress, Verdict
from coordinator.store.run_store import RunStore
from shared.privacy.masks import Integers, layer_noise
from shared.privacy.requests import parse_response
from shared.privacy.terms import Terms, bounds_of, noise_adders, tensor_order, terms_of
from shared.protocol.codec import Shapes
from shared.protocol.messages import Offer
from shared.settings.schema import Settings
from shared.stored_files import damaged
from shared.weights import Weights, layer_of

_NOISE_MARGIN = 8.0  # standard deviations by which the noise's norm may exceed its mean

_log = logging.getLogger(__name__)


class MaskedAggregator(Aggregator):
    def __init__(self, store: RunStore, progress: Progress) -> None:
        super().__init__(store, progress)
        terms = self._terms(progress)
        self._size, self._seals = terms.size * terms.bits // 8, len(progress.settings.privacy.keyholders)

    @property
    def max_update_bytes(self) -> int:
        return self._size

    def inspect(self, client: str, offer: Offer) -> Verdict:
        if (offer.update.size, len(offer.seals)) != (self._size, self._seals):
            return Verdict(refusal="its update is not masked for the run's key holders")
        if self._spool.read(client, offer.update) is None:
            return Verdict(refusal="its update does not match the hash that it gave")
        self._spool.make_durable(client)
        return Verdict(offer)

    def unmask(self, progress: Progress, offers: dict[str, Offer], responses: Sequence[bytes]) -> NextModel:
        terms, settings = self._terms(progress), progress.settings
        total, senders = unmasked_sum((self._masked(*each) for each in offers.items()), responses, terms)
        if len(responses) == 1:
            for layer, place in terms.slices().items():
                total[place] += layer_noise(layer, terms) * (layer.name in senders)
        if not _is_possible(total, len(offers), terms, settings):
            note = "no clipped deltas give this round's sum, so the model stays as it is"
            return NextModel(self.step(progress, {}), dict.fromkeys(offers, note))
        return NextModel(self.step(progress, mean_delta(total, senders, terms, self._shapes)), {})

    def _terms(self, progress: Progress) -> Terms:
        model = progress.model.sha256
        return terms_of(progress.settings, progress.run, progress.closed + 1, model, self._shapes)

    def _masked(self, client: str, offer: Offer) -> bytes:
        if (payload := self._spool.read(client, offer.update)) is None:
            remedy = f"serve the run again, and {client!r} will be asked to send it once more"
            raise damaged(self._spool.path(client), "it does not match its hash", remedy)
        return payload


def unmasked_sum(
    updates: Iterable[bytes], responses: Sequence[bytes], terms: Terms
) -> tuple[Integers, dict[str, int]]:
    """Returns the sum with its noise, and how many sent each layer. A layer with too few is zero."""
    total, counts = np.zeros(terms.size, terms.dtype), []
    for update in updates:
        total += np.frombuffer(update, terms.dtype)
    for response, masks in map(parse_response, responses):
        total -= np.frombuffer(masks, terms.dtype)
        counts.append(response.senders)
    senders = {}
    for layer, place in terms.slices().items():
        if count := min((each.get(layer.name, 0) for each in counts), default=0):
            senders[layer.name] = count
        else:
            total[place] = 0
    return total, senders


def mean_delta(total: Integers, senders: dict[str, int], terms: Terms, shapes: Shapes) -> Weights:
    means, start = {}, 0
    for name in tensor_order(shapes):
        values = total[start : (start := start + math.prod(shapes[name]))].reshape(shapes[name])
        if count := senders.get(layer_of(name)):
            means[name] = (values * (terms.step / count)).astype(np.float32)
    return means


def _is_possible(total: Integers, robots: int, terms: Terms, settings: Settings) -> bool:
    """Returns False if some robot far exceeded the clip or used a wrong mask. Nobody can tell which."""
    noise = sum(
        (layer.sigma + 0.5) * (math.sqrt(layer.size) + _NOISE_MARGIN) for layer in terms.layers if layer.sigma
    )
    clips = robots * bounds_of(settings, terms.size).norm / terms.step
    return (
        math.sqrt(np.square(total, dtype=np.float64).sum())
        <= clips + math.sqrt(noise_adders(settings)) * noise
    )

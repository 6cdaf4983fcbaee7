"""Checks the spooled updates, and makes the next model from them."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from statistics import median_low

import numpy as np

from coordinator.aggregation.concerns import RECENT_ROUNDS, recently_noted
from coordinator.aggregation.lateness import MEASURED_ROUNDS, discount, lowered_momentum, mean_lateness
from coordinator.aggregation.momentum import agreement_of
from coordinator.aggregation.rule import Update, find_rule
from coordinator.records import Progress, RoundRecord, Verdict
from coordinator.store.run_store import RunStore, read_range
from shared.errors import EdgenaviError
from shared.privacy.requests import parse_response
from shared.privacy.terms import Integers, Terms, bounds_of, layer_noise, noise_adders, tensor_order, terms_of
from shared.protocol import codec
from shared.protocol.codec import Encoded, Shapes
from shared.protocol.messages import MalformedError, Offer, quoted
from shared.settings.schedule import server_rate
from shared.settings.schema import FederationSettings, Settings
from shared.weights import Weights, layer_of, layers_of

NextModel = tuple[bytes, dict[str, str]]  # the snapshot, and what the rule did to each robot's update
_NOISE_MARGIN = 8.0  # standard deviations by which the noise's norm may exceed its mean


class Aggregator:
    """The holder of a run's full-precision model and its momentum, which turns updates into new models."""

    def __init__(self, store: RunStore, progress: Progress) -> None:
        federation = progress.settings.federation
        self._database, self._models, self._spool = store.database, store.models, store.spool
        self._rule, self._is_compressed = find_rule(federation.aggregation), federation.compress
        # Damage should show at the start, and not after the fleet has trained.
        self._round = progress.closed
        self._master, self._velocity = self._read(progress.closed)
        self._shapes = {name: tensor.shape for name, tensor in self._master.items()}
        self._whole_size = size = codec.encoded_size(self._shapes, federation.upload_bits)
        self.max_update_bytes = codec.max_deflated_size(size) if federation.compress else size

    def inspect(self, client: str, offer: Offer) -> Verdict:
        """Returns whether a spooled update is usable, and makes it durable if it is."""
        payload = self._spool.read(client, offer.update)
        if payload is None:
            return Verdict(refusal="its update does not match the hash that it gave")
        if refusal := self._objection(offer, payload):
            return Verdict(refusal=refusal)
        self._spool.make_durable(client)
        return Verdict(offer)

    def aggregate(self, progress: Progress, offers: dict[str, Offer], late: Mapping[str, int]) -> NextModel:
        noted = recently_noted(self._database.rounds(RECENT_ROUNDS))
        updates = [
            Update(name, offer.episodes, self._open(name, offer), name in noted, discount(late.get(name, 0)))
            for name, offer in sorted(offers.items())
        ]
        delta, notes, squares = self._rule(updates, progress.settings.federation)
        return self.step(progress, delta, agreement_of(delta, squares, len(updates))), notes

    def step(self, progress: Progress, delta: Weights, agreement: Mapping[str, float]) -> bytes:
        """Writes the next model, and returns its snapshot. It counts once the store commits the round."""
        federation, number = progress.settings.federation, progress.closed + 1
        if self._round != progress.closed:  # A pause or a stop kept the last step from being committed.
            self._master, self._velocity = self._read(progress.closed)
        self._round = number
        history = self._database.rounds(RECENT_ROUNDS) if federation.decay_turns else []
        turns = median_turns(history, progress)
        lateness = mean_lateness(self._database.rounds(MEASURED_ROUNDS))
        server_step(self._master, self._velocity, delta, federation, number, turns, lateness, agreement)
        if not all(map(codec.is_encodable, self._master.values())):
            raise EdgenaviError(
                f"round {number} made the model diverge, so the one before is kept; start a "
                "new run from it with a lower federation.server_rate or federation.max_delta_rms"
            )
        snapshot = codec.encode(self._master, federation.download_bits)
        self._models.write(number, self._master, self._velocity, snapshot)
        return snapshot

    def _objection(self, _offer: Offer, payload: bytes) -> str:
        try:
            check_shapes(Encoded(self._inflated(payload)).shapes, self._shapes)
        except MalformedError as error:
            return f"its update is unusable: {error}"
        return ""

    def _open(self, client: str, offer: Offer) -> Encoded:
        path, payload = self._spool.path(client), self._spool.read_accepted(client, offer.update)
        if self._is_compressed:
            payload = self._inflated(payload)
            path = self._spool.write_inflated(client, payload)
        return Encoded(payload, partial(read_range, path))

    def _inflated(self, payload: bytes) -> bytes:
        return codec.inflate(payload, self._whole_size) if self._is_compressed else payload

    def _read(self, closed: int) -> tuple[Weights, Weights]:
        return self._models.master(closed), self._models.velocity(closed)


def check_shapes(update: Shapes, model: Shapes) -> None:
    """Raises an error unless the update holds whole layers of the model and nothing else."""
    sent, known = set(layers_of(update)), set(layers_of(model))
    for name, shape in update.items():
        if layer_of(name) not in known:
            raise MalformedError(f"the model has no layer {quoted(layer_of(name))}")
        if name not in model:
            raise MalformedError(f"the model has no tensor {quoted(name)}")
        if shape != model[name]:
            raise MalformedError(f"{name} has shape {shape}, not {model[name]}")
    if lacking := [name for name in model if layer_of(name) in sent and name not in update]:
        raise MalformedError(f"it holds part of a layer, without {lacking[0]}")


def median_turns(history: Sequence[RoundRecord], progress: Progress) -> int:
    """Returns how many updates of the cohort's median robot were included since the schedule started."""
    start = progress.settings.federation.schedule_start
    turns = Counter(name for record in history if record.round > start for name in record.included)
    return median_low([turns[name] for name in progress.cohort] or [0])


def server_step(
    master: Weights,
    velocity: Weights,
    means: Weights,
    settings: FederationSettings,
    round_number: int,
    turns: int = 0,
    lateness: float = 0,
    agreement: Mapping[str, float] = {},
) -> None:
    """Takes Nesterov's step in place: v = momentum * v + mean, then w += rate * (mean + momentum * v).

    Plain momentum would oscillate in the directions that clients solve within one turn. A layer without a
    mean keeps both w and v. If `lateness` lowers the momentum, the means are scaled up, so that the model
    moves as far in the end. If a layer's `agreement` lowers it, the model is meant to move less.
    """
    rate = np.float32(server_rate(settings, round_number, turns))
    for name, given in means.items():
        most = 1 - agreement.get(layer_of(name), 0) if settings.limit_momentum else 1
        limited = min(settings.server_momentum, most)
        lowered = lowered_momentum(limited, lateness)
        momentum, gain = np.float32(lowered), np.float32((1 - lowered) / (1 - limited))
        step = mean = given * gain if lateness else given
        if settings.server_momentum:
            carried = velocity.setdefault(name, np.zeros_like(mean))
            carried *= momentum
            carried += mean
            step = mean + momentum * carried
        master[name] += rate * step


class MaskedAggregator(Aggregator):
    """The aggregator of a secure run, which has masked updates and the key holders' responses.

    Every robot weighs the same and clips its own delta. That is the tightest cap on weight, and it lets the
    episode count stay on the robot. No rule can look at a single update here.
    """

    def __init__(self, store: RunStore, progress: Progress) -> None:
        super().__init__(store, progress)
        terms = self._terms(progress)
        self.max_update_bytes = terms.size * terms.bits // 8
        self._seals = len(progress.settings.privacy.keyholders)

    def unmask(self, progress: Progress, offers: dict[str, Offer], responses: Sequence[bytes]) -> NextModel:
        terms, settings = self._terms(progress), progress.settings
        updates = (self._spool.read_accepted(name, offer.update) for name, offer in offers.items())
        total, senders = unmasked_sum(updates, responses, terms)
        if len(responses) == 1:
            for layer, place in terms.slices().items():
                total[place] += layer_noise(layer, terms) * (layer.name in senders)
        if not _is_possible(total, len(offers), terms, settings):
            note = "no clipped deltas give this round's sum, so the model stays as it is"
            return self.step(progress, {}, {}), dict.fromkeys(offers, note)
        means = mean_delta(total, senders, terms, self._shapes)
        return self.step(progress, means, agreement_of(means, {}, len(offers))), {}

    def _terms(self, progress: Progress) -> Terms:
        model = progress.model.sha256
        return terms_of(progress.settings, progress.run, progress.closed + 1, model, self._shapes)

    def _objection(self, offer: Offer, _payload: bytes) -> str:
        is_masked = (offer.update.size, len(offer.seals)) == (self.max_update_bytes, self._seals)
        return "" if is_masked else "its update is not masked for the run's key holders"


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
    norm = math.sqrt(np.square(total, dtype=np.float64).sum())
    return norm <= clips + math.sqrt(noise_adders(settings)) * noise

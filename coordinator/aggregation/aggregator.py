"""Checks the spooled updates, and makes the next model from them."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from statistics import median_low
from typing import NamedTuple

import numpy as np

from coordinator.aggregation.concerns import RECENT_ROUNDS, recently_noted
from coordinator.aggregation.lateness import MEASURED_ROUNDS, discount, lowered_momentum, mean_lateness
from coordinator.aggregation.rule import Update, find_rule
from coordinator.records import Progress, Verdict
from coordinator.store.run_store import RunStore
from coordinator.store.spool import read_range
from shared.errors import EdgenaviError
from shared.protocol.codec import (
    Encoded,
    Shapes,
    encode,
    encoded_size,
    inflate,
    is_encodable,
    max_deflated_size,
)
from shared.protocol.framing import MalformedError, quoted
from shared.protocol.messages import Offer
from shared.settings.schedule import server_rate
from shared.settings.schema import FederationSettings
from shared.stored_files import damaged
from shared.weights import Weights, layer_of, layers_of


class NextModel(NamedTuple):
    snapshot: bytes
    notes: dict[str, str]  # what the rule did to each client's update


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
        self._whole_size = encoded_size(self._shapes, federation.upload_bits)

    @property
    def max_update_bytes(self) -> int:
        return max_deflated_size(self._whole_size) if self._is_compressed else self._whole_size

    def inspect(self, client: str, offer: Offer) -> Verdict:
        """Returns whether a spooled update is usable, and makes it durable if it is."""
        payload = self._spool.read(client, offer.update)
        if payload is None:
            return Verdict(refusal="its update does not match the hash that it gave")
        try:
            check_shapes(Encoded(self._inflated(payload)).shapes, self._shapes)
        except MalformedError as error:
            return Verdict(refusal=f"its update is unusable: {error}")
        self._spool.make_durable(client)
        return Verdict(offer)

    def aggregate(self, progress: Progress, offers: dict[str, Offer], late: Mapping[str, int]) -> NextModel:
        noted = recently_noted(self._database.rounds(RECENT_ROUNDS))
        updates = [
            Update(name, offer.episodes, self._open(name, offer), name in noted, discount(late.get(name, 0)))
            for name, offer in sorted(offers.items())
        ]
        delta, notes = self._rule(updates, progress.settings.federation)
        return NextModel(self.step(progress, delta), notes)

    def step(self, progress: Progress, delta: Weights) -> bytes:
        """Writes the next model, and returns its snapshot. It counts once the store commits the round."""
        federation, number = progress.settings.federation, progress.closed + 1
        if self._round != progress.closed:  # A pause or a stop kept the last step from being committed.
            self._master, self._velocity = self._read(progress.closed)
        self._round = number
        turns = self._median_turns(progress) if federation.decay_turns else 0
        lateness = mean_lateness(self._database.rounds(MEASURED_ROUNDS))
        server_step(self._master, self._velocity, delta, federation, number, turns, lateness)
        if not all(map(is_encodable, self._master.values())):
            raise EdgenaviError(
                f"round {number} made the model diverge, so the one before is kept; start a "
                "new run from it with a lower federation.server_rate or federation.max_delta_rms"
            )
        snapshot = encode(self._master, federation.download_bits)
        self._models.write(number, self._master, self._velocity, snapshot)
        return snapshot

    def _median_turns(self, progress: Progress) -> int:
        in_schedule = min(RECENT_ROUNDS, progress.closed - progress.settings.federation.schedule_start)
        turns = Counter(
            name for record in self._database.rounds(max(0, in_schedule)) for name in record.included
        )
        return median_low([turns[name] for name in progress.cohort] or [0])

    def _open(self, client: str, offer: Offer) -> Encoded:
        path, payload = self._spool.path(client), self._spool.read(client, offer.update)
        if payload is None:
            remedy = f"serve the run again, and {client!r} will be asked to send it once more"
            raise damaged(path, "it does not match its hash", remedy)
        if self._is_compressed:
            payload = self._inflated(payload)
            path = self._spool.write_inflated(client, payload)
        return Encoded(payload, partial(read_range, path))

    def _inflated(self, payload: bytes) -> bytes:
        return inflate(payload, self._whole_size) if self._is_compressed else payload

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


def server_step(
    master: Weights,
    velocity: Weights,
    means: Weights,
    settings: FederationSettings,
    round_number: int,
    turns: int = 0,
    lateness: float = 0,
) -> None:
    """Takes Nesterov's step in place: v = momentum * v + mean, then w += rate * (mean + momentum * v).

    Plain momentum would oscillate in the directions that clients solve within one turn. A layer without a
    mean keeps both w and v. If `lateness` lowers the momentum, the means are scaled up, so that the model
    moves as far in the end.
    """
    rate = np.float32(server_rate(settings, round_number, turns))
    lowered = lowered_momentum(settings.server_momentum, lateness)
    momentum, gain = np.float32(lowered), np.float32((1 - lowered) / (1 - settings.server_momentum))
    for name, given in means.items():
        step = mean = given * gain if lateness else given
        if momentum:
            carried = velocity.setdefault(name, np.zeros_like(mean))
            carried *= momentum
            carried += mean
            step = mean + momentum * carried
        master[name] += rate * step

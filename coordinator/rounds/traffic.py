"""Paces transfers, so that neither the broker's queues nor our memory grow with the cohort."""

from collections import OrderedDict
from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import takewhile

from coordinator.records import Progress
from coordinator.rounds.peers import Peers
from shared.protocol.compression import deflate
from shared.protocol.messages import MAX_WANTED, Chunk, Offer, Want, encode_message
from shared.protocol.transfer.chunks import (
    CHUNK_BYTES,
    JOINED_CHUNKS,
    LEAST_PATIENCE_SECONDS,
    Span,
    chunk_for,
    describe,
)
from shared.protocol.transfer.windows import Window

MAX_FETCHERS = 16
_MOST_IN_FLIGHT = 64


class Snapshot:
    """The model as clients fetch it. Most get the same whole chunks, so each is encoded once."""

    def __init__(self, snapshot: bytes, progress: Progress) -> None:
        is_compressed = progress.settings.federation.compress
        self._data = deflate(snapshot) if is_compressed else snapshot
        self.deflated = describe(self._data) if is_compressed else None
        self.sha256 = (self.deflated or progress.model).sha256
        self._payloads: dict[tuple[int, Span], bytes] = {}

    def payloads_for(self, want: Want, peers: Peers, now: float) -> Iterator[bytes]:
        for span in peers.spans_for(want, len(self._data), now):
            is_whole = any(
                span.start % size == 0 and span.stop == min(span.start + size, len(self._data))
                for size in (CHUNK_BYTES, JOINED_CHUNKS * CHUNK_BYTES)
            )
            key = want.round, span
            if not (is_whole and (payload := self._payloads.get(key))):
                payload = encode_message(chunk_for(want, span, self._data))
            if is_whole:  # Others could be of any number.
                self._payloads[key] = payload
            yield payload


class Downloads:
    """Lets a few clients at a time fetch the model. A silent or slow one soon gives up its place."""

    def __init__(self) -> None:
        self._queue: OrderedDict[str, None] = OrderedDict()
        self._places: dict[str, float] = {}  # when each lapses

    def enqueue(self, *clients: str) -> None:
        self._queue.update(dict.fromkeys(clients))

    def admit(self, client: str, now: float) -> bool:
        """Give the client a place, or else put it in the queue."""
        if client not in self._places and len(self._places) >= MAX_FETCHERS:
            self.enqueue(client)
            return False
        self.hold(client, now)
        return True

    def hold(self, client: str, now: float) -> None:
        self._queue.pop(client, None)
        self._places[client] = now + LEAST_PATIENCE_SECONDS

    def release(self, client: str) -> None:
        self._queue.pop(client, None)
        self._places.pop(client, None)

    def take_lapsed(self, now: float) -> list[str]:
        lapsed = [client for client, until in self._places.items() if now >= until]
        for client in lapsed:
            del self._places[client]
        return lapsed

    def take_next(self) -> str | None:
        """The first in the queue, if there is a place for it."""
        if self._queue and len(self._places) < MAX_FETCHERS:
            return self._queue.popitem(last=False)[0]
        return None


@dataclass
class _Upload:
    offer: Offer
    window: Window


class Uploads:
    """All uploads share one budget of chunks in flight: it grows with each arrival and halves at a loss."""

    def __init__(self, peers: Peers) -> None:
        self._peers = peers
        self._uploads: dict[str, _Upload] = {}
        self._budget = 2.0 * MAX_WANTED

    def begin(self, client: str, offer: Offer) -> None:
        """An offer that is repeated keeps the chunks it has."""
        if client not in self._uploads or self._uploads[client].offer != offer:
            self.drop(client)
            self._uploads[client] = _Upload(offer, Window(offer.update, self._peers.of(client)))

    def renew(self, client: str) -> None:
        if upload := self._uploads.get(client):
            upload.window.probe_at_once()

    def drop(self, client: str) -> None:
        self._uploads.pop(client, None)

    def clear(self, keep: Container[str] = ()) -> None:
        self._uploads = {client: upload for client, upload in self._uploads.items() if client in keep}

    def accept(self, client: str, chunk: Chunk, now: float) -> bool:
        if client not in self._uploads or not self._uploads[client].window.accept(chunk, now):
            return False
        self._budget = min(self._budget + 0.25, _MOST_IN_FLIGHT)
        return True

    def take_complete(self, client: str) -> Offer | None:
        if not self._uploads[client].window.is_complete:
            return None
        self._peers.learn_from(client)
        return self._uploads.pop(client).offer

    def wants(self, now: float) -> Iterator[tuple[str, Want]]:
        """Uploads begin in order, so the queue behind the budget costs nothing."""
        begun = takewhile(lambda upload: upload.window.has_begun, self._uploads.values())
        room = int(self._budget) - sum(upload.window.in_flight for upload in begun)
        for client, upload in self._uploads.items():
            window = upload.window
            if room <= 0 and not window.has_begun:
                return
            in_flight, losses = window.in_flight, window.losses
            if want := window.ask(now, room):
                yield client, want
            room -= window.in_flight - in_flight
            if window.losses > losses:
                self._budget = max(self._budget / 2, MAX_WANTED)

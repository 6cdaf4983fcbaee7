"""Paces transfers, so that neither the broker's queues nor our memory grow with the cohort."""

import copy
import logging
from collections import OrderedDict
from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import takewhile

from coordinator.records import Progress
from shared.protocol.codec import deflate
from shared.protocol.messages import MAX_WANTED, Chunk, Offer, Want, encode_message
from shared.protocol.transfer import (
    CHUNK_BYTES,
    JOINED_CHUNKS,
    LEAST_PATIENCE_SECONDS,
    ChunkSize,
    Peer,
    Span,
    Window,
    chunk_for,
    describe,
    join_spans,
    spans_for,
    unit_bytes,
    units_in,
)

_MAX_FETCHERS = 16
_MOST_IN_FLIGHT = 64  # chunks of all uploads together
_PROOF_SECONDS = 2.0  # A broker that refuses a packet's size hangs up sooner than this.

_log = logging.getLogger(__name__)


class Peers:
    """What the coordinator has learnt of its links to robots and key holders. It outlasts rounds.

    A broker may hang up on a packet over its limit, and all robots share the coordinator's one connection.
    So that limit is found once and all chunks are cut to it, or each robot would find it at everybody's cost.
    """

    def __init__(self) -> None:
        self._peers: dict[str, Peer] = {}
        self._template = Peer()
        self._chunk_size = ChunkSize()
        self._largest, self._largest_at = 0, 0.0  # in units, sent on this connection
        self._is_proven = True  # The connection has outlasted that chunk.
        self._may_join = False

    def of(self, client: str) -> Peer:
        if client not in self._peers:
            self._peers[client] = peer = copy.deepcopy(self._template)
            peer.may_join, peer.is_quick = self._may_join, False
        return self._peers[client]

    def learn_from(self, client: str) -> None:
        """Starts new links from this one's findings, since limits and disorder are mostly the broker's."""
        self._template = self.of(client)

    def connect(self, now: float, *, may_join: bool = False) -> None:
        """The coordinator's connection was made or renewed. `may_join` allows joined chunks on it."""
        if not self._is_proven and self._largest > 1:
            size = self._largest * unit_bytes()
            _log.warning("the connection broke after chunks of %d bytes, so smaller ones are tried", size)
            self._chunk_size.suspend(self._largest, now)
        self._largest, self._is_proven, self._may_join = 0, True, may_join
        for peer in self._peers.values():
            peer.may_join = may_join
            peer.interrupt()

    def hear_will(self, client: str) -> None:
        if peer := self._peers.get(client):
            peer.interrupt()

    def hear_unasked(self, client: str, chunk: Chunk, now: float) -> None:
        if peer := self._peers.get(client):
            peer.note_unasked(chunk, now)

    def spans_for(self, want: Want, size: int, now: float) -> list[Span]:
        """Returns the span of each chunk with which to answer."""
        if not self._is_proven and now >= self._largest_at + _PROOF_SECONDS:
            self._is_proven = True
            self._chunk_size.allow(self._largest)
        spans = list(spans_for(want, size, self._chunk_size.next_to_try(now)))
        if (largest := max((units_in(stop - start) for start, stop in spans), default=0)) > self._largest:
            self._largest, self._largest_at, self._is_proven = largest, now, False
        return join_spans(spans) if want.joined and self._may_join else spans


class Snapshot:
    """The model as robots fetch it. Most get the same whole chunks, so each is encoded once."""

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
            if is_whole:  # There could be any number of other spans, so they are not kept.
                self._payloads[key] = payload
            yield payload


class Downloads:
    """Lets a few robots at a time fetch the model. A silent or slow one soon gives up its place."""

    def __init__(self) -> None:
        self._queue: OrderedDict[str, None] = OrderedDict()
        self._places: dict[str, float] = {}  # when each lapses

    def enqueue(self, *clients: str) -> None:
        self._queue.update(dict.fromkeys(clients))

    def admit(self, client: str, now: float) -> bool:
        """Gives the robot a place and returns True, or else puts it in the queue."""
        if client not in self._places and len(self._places) >= _MAX_FETCHERS:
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
        """Returns the first robot in the queue, if there is a place for it."""
        if self._queue and len(self._places) < _MAX_FETCHERS:
            return self._queue.popitem(last=False)[0]
        return None


@dataclass
class _Upload:
    offer: Offer
    window: Window


class Uploads:
    """The updates that are arriving. Their one budget of chunks grows with arrivals and halves at a loss."""

    def __init__(self, peers: Peers) -> None:
        self._peers = peers
        self._uploads: dict[str, _Upload] = {}
        self._budget = 2.0 * MAX_WANTED

    def begin(self, client: str, offer: Offer) -> None:
        """Starts to fetch an update. An offer that is repeated keeps the chunks that have come."""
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
        """Yields what to ask of whom. Uploads begin in order, so those that still wait cost nothing."""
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

"""What the coordinator has learnt of the ways to and from its clients. It outlasts rounds."""

import copy
import logging

from shared.protocol.messages import Chunk, Want
from shared.protocol.transfer.chunks import Span, join_spans, spans_for, unit_bytes, units_in
from shared.protocol.transfer.windows import ChunkSize, Peer

_PROOF_SECONDS = 2.0  # A broker that minds a packet hangs up sooner.

_log = logging.getLogger(__name__)


class Peers:
    """A broker may hang up on a packet over its limit, and all clients share our one connection.

    So we find that limit once and cut our chunks to it, or each client would find it at everybody's cost.
    """

    def __init__(self) -> None:
        self._peers: dict[str, Peer] = {}
        self._example = Peer()
        self._chunk_size = ChunkSize()
        self._largest, self._largest_at = 0, 0.0  # in units, sent on this connection
        self._is_proven = True
        self._may_join = False

    def of(self, client: str) -> Peer:
        if client not in self._peers:
            self._peers[client] = peer = copy.deepcopy(self._example)
            peer.may_join, peer.is_quick = self._may_join, False
        return self._peers[client]

    def learn_from(self, client: str) -> None:
        """Limits and disorder are mostly the broker's, so newcomers start from this client's findings."""
        self._example = self.of(client)

    def allow_joined(self, may_join: bool) -> None:
        """Whether the broker is known to take joined chunks."""
        self._may_join = may_join
        for peer in self._peers.values():
            peer.may_join = may_join

    def connect(self, now: float) -> None:
        """Our own connection was made or renewed."""
        if not self._is_proven and self._largest > 1:
            size = self._largest * unit_bytes()
            _log.warning("the connection broke after chunks of %d bytes, so smaller ones are tried", size)
            self._chunk_size.bar(self._largest, now)
        self._largest, self._is_proven = 0, True
        for peer in self._peers.values():
            peer.interrupt()

    def hear_will(self, client: str) -> None:
        if peer := self._peers.get(client):
            peer.interrupt()

    def hear_unasked(self, client: str, chunk: Chunk, now: float) -> None:
        if peer := self._peers.get(client):
            peer.note_unasked(chunk, now)

    def spans_for(self, want: Want, size: int, now: float) -> list[Span]:
        """The chunks with which to answer."""
        if not self._is_proven and now >= self._largest_at + _PROOF_SECONDS:
            self._is_proven = True
            self._chunk_size.allow(self._largest)
        spans = list(spans_for(want, size, self._chunk_size.worth_trying(now)))
        if (largest := max((units_in(stop - start) for start, stop in spans), default=0)) > self._largest:
            self._largest, self._largest_at, self._is_proven = largest, now, False
        return join_spans(spans) if want.joined and self._may_join else spans

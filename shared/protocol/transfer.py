"""Moves a blob in chunks. The receiver drives: a sender only answers, so it keeps no state.

MQTT loses messages but keeps their order. A chunk that arrives therefore shows that any asked for before it
were lost. After a silence the receiver asks again for the last one alone, so a link that is merely slow
carries one spare chunk, not a whole window.
"""

import hashlib
from collections import deque

from shared.protocol.messages import MAX_WANTED, Blob, Chunk, Want
from shared.protocol.peer import Peer

CHUNK_BYTES = 120_000
LEAST_PATIENCE_SECONDS = 2.0
MOST_PATIENCE_SECONDS = 30.0


def describe(data: bytes) -> Blob:
    return Blob(hashlib.sha256(data).hexdigest(), len(data))


def offset_of(chunk: Chunk) -> int:
    return chunk.index * CHUNK_BYTES if chunk.offset is None else chunk.offset


def chunks_for(want: Want, data: bytes, protocol: int = 1) -> list[Chunk]:
    return [
        Chunk(protocol=protocol, run=want.run, round=want.round, sha256=want.sha256, index=index, data=part)
        for index in dict.fromkeys(want.indices)
        if (part := data[index * CHUNK_BYTES : (index + 1) * CHUNK_BYTES])
    ]


class Window:
    """Which chunks of one blob to ask for. Its owner keeps their bytes."""

    def __init__(self, blob: Blob, peer: Peer | None = None) -> None:
        self.blob, self._peer = blob, peer or Peer()
        self._breaks = self._peer.breaks
        self.losses = 0
        self._count = -(-blob.size // CHUNK_BYTES)
        self._next = 0  # the first chunk never asked for
        self._asked: list[int] = []
        self._lost: deque[int] = deque()
        self._stalled = False
        self._patience = LEAST_PATIENCE_SECONDS
        self._waiting_since = self._probe_at = 0.0

    @property
    def is_complete(self) -> bool:
        return self._next == self._count and not self._asked and not self._lost

    @property
    def in_flight(self) -> int:
        """Chunks likely to be on their way. A silent sender must not hold up others who share a budget."""
        return 0 if self._stalled else len(self._asked)

    def ask(self, now: float, room: int = MAX_WANTED) -> tuple[int, ...]:
        """The chunks to ask for now, if any. `room` limits all but the probe after a silence."""
        if self._breaks != self._peer.breaks:
            self._breaks = self._peer.breaks
            self.probe_at_once()
        if self._asked and now >= self._probe_at:
            self._stalled, self._patience = True, min(2 * self._patience, MOST_PATIENCE_SECONDS)
            self._probe_at = now + self._patience
            return (self._asked[-1],)
        if self._stalled or room <= 0 or len(self._asked) > MAX_WANTED // 2:
            return ()
        if not self._asked:
            self._waiting_since, self._probe_at = now, now + self._patience
        wanted = self._take(min(room, MAX_WANTED - len(self._asked)))
        self._asked += wanted
        return tuple(wanted)

    def accept(self, chunk: Chunk, now: float) -> bool:
        """Whether the chunk is one that we lack, so that its bytes are to be kept."""
        expected_size = min(CHUNK_BYTES, self.blob.size - offset_of(chunk))
        if chunk.sha256 != self.blob.sha256 or len(chunk.data) != expected_size:
            return False
        if chunk.index in self._asked:
            position = self._asked.index(chunk.index)
            self._lost += self._asked[:position]
            self.losses += position
            del self._asked[: position + 1]
        elif chunk.index in self._lost:
            self._lost.remove(chunk.index)
        else:
            return False
        self._learn_pace(now)
        return True

    def probe_at_once(self) -> None:
        """A connection was renewed, so waiting for what was under way is pointless."""
        self._patience, self._probe_at = LEAST_PATIENCE_SECONDS / 2, 0.0

    def _take(self, count: int) -> list[int]:
        again = [self._lost.popleft() for _ in range(min(count, len(self._lost)))]
        fresh = range(self._next, min(self._count, self._next + count - len(again)))
        self._next += len(fresh)
        return [*again, *fresh]

    def _learn_pace(self, now: float) -> None:
        waited = now - self._waiting_since
        self._patience = min(max(LEAST_PATIENCE_SECONDS, 1.5 * waited), MOST_PATIENCE_SECONDS)
        self._stalled, self._waiting_since, self._probe_at = False, now, now + self._patience

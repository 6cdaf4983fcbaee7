"""One receiver and one sender on a virtual clock, with a link between them that has some fault."""

import heapq
import itertools
import math
import random
from collections.abc import Callable
from dataclasses import dataclass

from shared.protocol.messages import Chunk
from shared.protocol.transfer import Download, Peer, chunks_for, describe

HEADER_BYTES = 220
TICK_SECONDS = 0.25


@dataclass
class Channel:
    seed: int = 0
    delay: Callable = lambda rng: 0.02  # seconds on the way
    loss: float = 0.0
    rate: float = 1e7  # bytes a second
    limit: float = math.inf  # bytes a packet
    hangs_up: bool = False  # on a packet over the limit
    cut_every: float = math.inf  # bytes
    shuffled: int = 1  # chunks at a time

    def __post_init__(self):
        self.random, self.peer = random.Random(self.seed), Peer()
        self.now, self.sent, self.needed, self.breaks, self.arrived = 0.0, 0, 0, 0, []
        self._events, self._order, self._held = [], itertools.count(), []
        self._free_at = self._up_at = self._carried = 0

    @property
    def overhead(self):
        return self.sent / self.needed

    def fetch(self, size):
        """Returns the seconds that it took."""
        self._data, began = self.random.randbytes(32) * (size // 32) + bytes(size % 32), self.now
        self._download, self._result = Download(describe(self._data), self.peer), None
        self.needed += size
        self._tick()
        while self._result is None:
            self.now, _, event = heapq.heappop(self._events)
            assert self.now < began + 3000, "stuck"
            event()
        assert self._result == self._data
        seconds = self.now - began
        while self._events:  # What is still on its way counts too.
            self.now, _, event = heapq.heappop(self._events)
            event()
        return seconds

    def _tick(self):
        self._release_held()
        if self._result is None:
            self._ask()
            self._at(self.now + TICK_SECONDS, self._tick)

    def _ask(self):
        if want := self._download.ask(self.now):
            self._carry(want, self.now)

    def _deliver(self, message):
        if isinstance(message, Chunk):
            self.arrived.append(len(message.data))
            if self._result is None:
                self._result = self._download.accept(message, self.now)
                self._ask()
            else:
                self.peer.note_unasked(message, self.now)
            return
        for chunk in chunks_for(message, self._data):
            if self.now >= self._up_at:
                self._send(chunk, len(chunk.data) + HEADER_BYTES)

    def _send(self, chunk, size):
        self.sent, self._carried = self.sent + size, self._carried + size
        self._free_at = max(self._free_at, self.now) + size / self.rate
        if self._carried > self.cut_every or (size > self.limit and self.hangs_up):
            self.breaks, self._carried, self._up_at = self.breaks + 1, 0, self._free_at + 0.25
            self._at(self._up_at, self.peer.interrupt)
        elif size <= self.limit:
            self._at(self._free_at, lambda: self._hold(chunk))

    def _hold(self, chunk):
        self._held.append(chunk)
        if len(self._held) >= self.shuffled:
            self._release_held()

    def _release_held(self):
        self.random.shuffle(self._held)
        for place, chunk in enumerate(self._held):
            self._carry(chunk, self.now + place * 1e-3)
        self._held = []

    def _carry(self, message, when):
        if self.random.random() >= self.loss:
            self._at(when + self.delay(self.random), lambda: self._deliver(message))

    def _at(self, when, event):
        heapq.heappush(self._events, (when, next(self._order), event))

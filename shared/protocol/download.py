"""A blob that is fetched into memory."""

from shared.protocol.messages import Blob, Chunk, Want
from shared.protocol.peer import Peer
from shared.protocol.transfer import Window, describe


class Download:
    def __init__(self, blob: Blob, peer: Peer | None = None) -> None:
        self.blob, self._peer = blob, peer
        self.was_damaged = False
        self._window = Window(blob, peer)
        self._chunks: dict[int, bytes] = {}

    def wants(self, now: float) -> list[Want]:
        indices = self._window.ask(now)
        return [Want(sha256=self.blob.sha256, indices=indices)] if indices else []

    def accept(self, chunk: Chunk, now: float) -> bytes | None:
        """The blob, with its last chunk. One that does not match its hash is fetched again."""
        if not self._window.accept(chunk, now):
            return None
        self._chunks[chunk.index] = chunk.data
        if not self._window.is_complete:
            return None
        data = b"".join(self._chunks.pop(index) for index in sorted(self._chunks))
        if describe(data) == self.blob:
            return data
        self._window, self.was_damaged = Window(self.blob, self._peer), True
        return None

"""A blob that is fetched into memory."""

import io

from shared.protocol.messages import Blob, Chunk, Want
from shared.protocol.transfer.chunks import describe
from shared.protocol.transfer.windows import Peer, Window


class Download:
    def __init__(self, blob: Blob, peer: Peer | None = None) -> None:
        self.blob, self._peer = blob, peer or Peer()
        self.was_damaged = False
        self._window, self._data = Window(blob, self._peer), io.BytesIO()

    def wants(self, now: float) -> list[Want]:
        return [want] if (want := self._window.ask(now)) else []

    def accept(self, chunk: Chunk, now: float) -> bytes | None:
        """Returns the blob once its last chunk is here. A blob that fails its hash is fetched again."""
        if not self._window.accept(chunk, now):
            return None
        self._data.seek(chunk.offset)
        self._data.write(chunk.data)
        if not self._window.is_complete:
            return None
        data, self._data = self._data.getvalue(), io.BytesIO()
        if describe(data) == self.blob:
            return data
        self._window, self.was_damaged = Window(self.blob, self._peer), True
        return None

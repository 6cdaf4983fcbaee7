"""Puts one request to one key holder, until its response is whole. It does no I/O."""

from shared.protocol.messages import Ask, Chunk, FromKeyHolder, Message, Reply
from shared.protocol.transfer.chunks import LEAST_PATIENCE_SECONDS, chunks_for, describe
from shared.protocol.transfer.downloads import Download
from shared.protocol.transfer.windows import Peer


class Inquiry:
    def __init__(self, request: bytes, ticket: int, max_response_bytes: int, peer: Peer, now: float) -> None:
        self.response: bytes | None = None
        self._request, self._max_response_bytes, self._peer = request, max_response_bytes, peer
        self._ask, self._ask_at = Ask(ticket=ticket, request=describe(request)), now
        self._download: Download | None = None

    def tick(self, now: float) -> list[Message]:
        """It goes on asking while it fetches, as a key holder that has restarted knows of no request."""
        if self.response is not None:
            return []
        messages: list[Message] = [*self._download.wants(now)] if self._download else []
        if now >= self._ask_at:
            self._ask_at = now + LEAST_PATIENCE_SECONDS
            messages.append(self._ask)
        return messages

    def receive(self, message: FromKeyHolder, now: float) -> list[Chunk]:
        if isinstance(message, Reply):
            is_ours = message.ticket == self._ask.ticket and message.response.size <= self._max_response_bytes
            if is_ours and not (self._download and self._download.blob == message.response):
                self._download = Download(message.response, self._peer)
        elif isinstance(message, Chunk):
            if self._download and self.response is None:
                self.response = self._download.accept(message, now)
        elif message.sha256 == self._ask.request.sha256:
            return chunks_for(message, self._request)
        return []

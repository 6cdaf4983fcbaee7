"""What the coordinator knows of the ways to and from its clients. It outlasts rounds."""

from collections import defaultdict

from shared.protocol.peer import Peer


class Peers:
    def __init__(self) -> None:
        self._peers: defaultdict[str, Peer] = defaultdict(Peer)

    def of(self, client: str) -> Peer:
        return self._peers[client]

    def connect(self, now: float) -> None:
        """Our own connection was made or renewed."""
        for peer in self._peers.values():
            peer.interrupt()

    def hear_will(self, client: str) -> None:
        if peer := self._peers.get(client):
            peer.interrupt()

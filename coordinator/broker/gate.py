"""What the embedded broker asks before it lets a client in or a message through."""


class Gate:
    """Open to all. `coordinator.access` has the one that checks accounts."""

    def admits(self, username: str | None, password: str | None) -> bool:
        return True

    def may_read(self, username: str | None, topic: str) -> bool:
        return True

    def may_write(self, username: str | None, topic: str) -> bool:
        return True

"""What a receiver knows of the way from one sender. It outlasts a blob."""


class Peer:
    def __init__(self) -> None:
        self.breaks = 0

    def interrupt(self) -> None:
        """A connection on the way broke or was renewed, so what was under way is lost."""
        self.breaks += 1

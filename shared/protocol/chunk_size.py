"""How large a chunk may be, in units. MQTT 3.1.1 tells nobody a broker's limit, so it is found by trial."""

from typing import NamedTuple

from shared.protocol.transfer import UNITS_A_CHUNK

_FIRST_BAR_SECONDS = 4.0
_LONGEST_BAR_SECONDS = 900.0


class _Bar(NamedTuple):
    seconds: float
    until: float


class ChunkSize:
    """Sizes are powers of two. One that fails is barred, each time four times as long, until it passes."""

    def __init__(self) -> None:
        self._bars: dict[int, _Bar] = {}

    @property
    def safe(self) -> int:
        return min(self._bars) // 2 if self._bars else UNITS_A_CHUNK

    def worth_trying(self, now: float) -> int:
        """Twice the safe size, once its bar has run out."""
        bar = self._bars.get(2 * self.safe)
        return 2 * self.safe if bar and now >= bar.until else self.safe

    def bar(self, units: int, now: float) -> None:
        if (size := 1 << (units - 1).bit_length()) > 1:
            before = self._bars.get(size)
            seconds = min(4 * before.seconds, _LONGEST_BAR_SECONDS) if before else _FIRST_BAR_SECONDS
            self._bars[size] = _Bar(seconds, now + seconds)

    def allow(self, units: int) -> None:
        if self._bars:
            self._bars = {size: bar for size, bar in self._bars.items() if size > units}

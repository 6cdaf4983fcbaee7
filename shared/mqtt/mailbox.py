"""A queue between two threads whose memory is bounded and whose writer never waits."""

import threading
from collections import deque
from typing import Generic, TypeVar

T = TypeVar("T")

_ITEM_BYTES = 512  # Charged on top of each payload, so that a flood of empty messages is bounded too.


class Mailbox(Generic[T]):
    """When it is full the oldest message goes: the protocol asks again for what it misses."""

    def __init__(self, capacity_bytes: int) -> None:
        self._room = capacity_bytes
        self._items: deque[tuple[T, int]] = deque()
        self._changed = threading.Condition()  # Reentrant, so a signal handler may call `wake`.
        self._woken = False

    def put(self, item: T, size: int | None = None) -> bool:
        """Whether it was empty. An item without a size is a notice, which is never dropped."""
        cost = 0 if size is None else size + _ITEM_BYTES
        with self._changed:
            was_empty = not self._items
            self._items.append((item, cost))
            self._room -= cost
            while self._room < 0:
                oldest = next(index for index, (_, charged) in enumerate(self._items) if charged)
                self._room += self._items[oldest][1]
                del self._items[oldest]
            self._changed.notify()
        return was_empty

    def take(self, timeout: float | None = 0) -> T | None:
        """The oldest item, or None after the timeout or a `wake`."""
        with self._changed:
            self._changed.wait_for(lambda: self._items or self._woken, timeout)
            if not self._items:
                self._woken = False
                return None
            item, cost = self._items.popleft()
            self._room += cost
            return item

    def wake(self) -> None:
        with self._changed:
            self._woken = True
            self._changed.notify()

    def clear(self) -> None:
        with self._changed:
            self._room += sum(cost for _, cost in self._items)
            self._items.clear()
